package storage

import (
	"math/bits"

	"github.com/winnow/winnow/internal/batch"
)

// goldenRatio spreads neighbouring numbers evenly when they are multiplied by it.
const goldenRatio = 0x9e3779b97f4a7c15

// Roll closes the active segment, unless it is empty, and makes it durable.
func (l *Log) Roll() error {
	l.editing.Lock()
	defer l.editing.Unlock()
	if err := l.finishEdit(); err != nil {
		return err
	}
	return l.rollDurably()
}

// rollDurably is for a caller that holds l.editing.
func (l *Log) rollDurably() error {
	l.writing.Lock()
	var err error
	if active, end := l.tail(); active.summary.Bytes > 0 {
		_, err = l.roll(active, end)
	}
	l.writing.Unlock()
	if err != nil {
		return err
	}
	return l.seal()
}

// makeRoom returns an active segment that can take b. The caller holds l.writing.
func (l *Log) makeRoom(b batch.Batch, nowMs int64) (s *Segment, err error) {
	s, end := l.tail()
	switch {
	case s.file == nil:
		s, err = l.createFirstSegment(min(end, b.BaseOffset()))
	case s.summary.Bytes > 0 && l.mustRoll(b, 0, nowMs):
		s, err = l.roll(s, end)
	}
	if err == nil && !s.holds(b) {
		return l.roll(s, b.BaseOffset())
	}
	return s, err
}

// mustRoll reports whether b, after ahead more bytes, belongs in a new segment.
func (l *Log) mustRoll(b batch.Batch, ahead, nowMs int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	s, settings := l.active(), &l.settings
	if s.summary.Bytes+ahead+int64(b.Size()) > min(settings.rollBytes(), l.dir.maxSegmentBytes.Load()) ||
		!s.holds(b) || s.index.full(settings.IndexBytes) || nowMs > s.summary.arrivalBoundMs {
		return true
	}
	firstMs := s.summary.FirstBatchMs
	if firstMs < 0 || b.MaxTimestampMs() <= firstMs {
		return false
	}
	return b.MaxTimestampMs()-firstMs > settings.RollMs-l.jitterMs(s) || settings.delaysExpiry(b, firstMs, nowMs)
}

// jitterMs is a hash rather than a random draw, so that a restart keeps it.
func (l *Log) jitterMs(s *Segment) int64 {
	if l.settings.JitterMs <= 0 {
		return 0
	}
	mixed := (be.Uint64(l.topicID[:]) + uint64(l.tp.Partition)<<40 + uint64(s.base)) * goldenRatio
	jitter, _ := bits.Mul64(mixed, uint64(l.settings.JitterMs))
	return int64(jitter)
}

// roll closes the active segment and starts one at base. The caller holds l.writing.
func (l *Log) roll(active *Segment, base batch.Offset) (*Segment, error) {
	if err := active.cutOverhang(); err != nil {
		return nil, err
	}
	s, err := l.createSegment(base)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	active.recent, s.startSnapshot = nil, l.producers.encode()
	l.segments = append(l.segments, s)
	l.unsealed++
	l.tidyLater()
	return s, nil
}

func (l *Log) createFirstSegment(base batch.Offset) (*Segment, error) {
	s, err := l.createSegment(base)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.segments = []*Segment{s}
	l.tidyLater()
	return s, nil
}

func (l *Log) createSegment(base batch.Offset) (*Segment, error) {
	file, err := l.store.files.create(l.pathAt(base, pendingExt))
	if err != nil {
		return nil, err
	}
	s := l.newSegment(base, file)
	s.pending = true
	return s, nil
}
