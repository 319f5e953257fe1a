package storage

import (
	"errors"
	"slices"
	"sort"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/vfs"
)

var errCutting = errcode.New(kerr.KafkaStorageError, "the log is being truncated")

// AdvanceStart durably raises the log start, and removes the segments that lie
// wholly below it. It works on a full disk if it frees a segment.
func (l *Log) AdvanceStart(offset batch.Offset) error {
	l.editing.Lock()
	defer l.editing.Unlock()
	if err := l.finishEdit(); err != nil {
		return err
	}
	now := l.Offsets()
	if offset > now.End {
		return errcode.New(kerr.OffsetOutOfRange, "offset %d is beyond the end of the log, %d", offset, now.End)
	}
	offset = max(offset, now.Start)
	prepare := l.seal
	if offset == now.End {
		prepare = l.rollDurably
	}
	if err := prepare(); err != nil {
		return err
	}
	for {
		start, doomed := l.segmentsBelow(offset)
		if start == offset && len(doomed) == 0 {
			return nil
		}
		if err := l.stepStart(start, offset, doomed); err != nil {
			return err
		}
	}
}

func (l *Log) segmentsBelow(offset batch.Offset) (start batch.Offset, doomed []*Segment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	n := sort.Search(len(l.sealed()), func(i int) bool { return l.segments[i+1].base > offset })
	return l.start, l.segments[:n]
}

// stepStart moves the start toward offset.
//
// The log never starts below its first segment, so unlinking that one moves the
// start without writing anything. Unlinking several is not atomic, and a crash
// could leave a hole unless the state file says where the log starts.
func (l *Log) stepStart(start, offset batch.Offset, doomed []*Segment) error {
	if len(doomed) > 0 {
		l.keepProducersFrom(len(doomed))
	}
	if start < offset && len(doomed) != 1 {
		err := l.writeState(state{start: offset})
		if err == nil {
			return l.removeFront(doomed, offset)
		}
		if !vfs.IsFull(err) || len(doomed) == 0 {
			return err
		}
	}
	return l.removeFront(doomed[:1], start)
}

func (l *Log) removeFront(doomed []*Segment, start batch.Offset) error {
	l.mu.Lock()
	l.segments = slices.Clone(l.segments[len(doomed):])
	l.start = max(start, l.segments[0].base)
	l.epochs = l.epochs.from(l.start)
	l.setHighWatermark(l.highWatermark)
	l.mu.Unlock()
	if len(doomed) == 0 {
		return nil
	}
	afterUnlink := l.retire(doomed)
	for _, s := range doomed {
		l.leftovers.add(l.removal(s.base))
	}
	l.leftovers.add(l.syncDir, afterUnlink)
	return l.finishEdit()
}

// keepProducersFrom syncs the snapshot at segment i, which is about to be the
// only trace of earlier batches. A deadline must not wait for it, so a failure
// is only logged: at worst a producer is forgotten, as if it had expired.
func (l *Log) keepProducersFrom(i int) {
	l.mu.Lock()
	s, none := l.segments[i], len(l.producers.byID) == 0
	unwritten := s.startSnapshot
	l.mu.Unlock()
	var err error
	switch path := l.pathAt(s.base, snapshotExt); {
	case none:
		return
	case unwritten != nil:
		err = vfs.WriteFileSync(l.fs, path, unwritten)
	default:
		err = vfs.SyncFile(l.fs, path)
	}
	if err = errors.Join(err, l.syncDir()); err != nil {
		l.logger.Debug("cannot sync a producer snapshot", "error", err)
	}
}

// TruncateTo durably drops every batch that holds an offset at or above offset.
// The end can land below offset, in a gap or at the start of a batch.
func (l *Log) TruncateTo(offset batch.Offset) error {
	l.editing.Lock()
	defer l.editing.Unlock()
	if err := l.finishEdit(); err != nil {
		return err
	}
	l.mu.Lock()
	start, end := l.start, l.end()
	if offset >= end {
		l.epochs = l.epochs.below(end)
	}
	l.mu.Unlock()
	if offset >= end {
		return nil
	}
	if offset <= start {
		return l.reset(offset)
	}
	segments := l.halt(errCutting)
	kept, size, err := l.findCut(segments, offset)
	if err != nil || len(kept) == 0 {
		l.halt(nil)
		if err != nil {
			return err
		}
		return l.reset(start)
	}

	// Newest first and one by one, so that a crash leaves a prefix.
	afterUnlink := l.retire(segments[len(kept):])
	retireFiles(kept)
	for _, s := range slices.Backward(segments[len(kept):]) {
		l.leftovers.add(l.removal(s.base), l.syncDir)
	}
	if last := kept[len(kept)-1]; size < last.Summary().Bytes {
		l.leftovers.add(last.forgetContent, func() error { return l.resizeFile(l.pathAt(last.base, logExt), size) })
	}
	// A reader may still be sending from the cut file. The roll ensures that it
	// finds nothing there, rather than the batches of another leader.
	l.leftovers.add(afterUnlink, l.load, l.rollDurably, l.resume)
	return l.finishEdit()
}

// halt stops appends, reads and syncs with err, or lets them go on if it is nil.
func (l *Log) halt(err error) []*Segment {
	l.syncing.Lock()
	defer l.syncing.Unlock()
	l.writing.Lock()
	defer l.writing.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	if !errors.Is(l.halted, ErrClosed) {
		l.halted = err
	}
	return l.segments
}

func (l *Log) resume() error {
	l.halt(nil)
	return nil
}

// findCut returns the segments that keep a batch, and the new size of the last.
// It first makes the whole log durable, so that loading it again loses nothing.
func (l *Log) findCut(segments []*Segment, offset batch.Offset) (kept []*Segment, size int64, err error) {
	if err := l.flush(); err != nil {
		return nil, 0, err
	}
	for i, s := range slices.Backward(segments) {
		if s.base >= offset {
			continue
		}
		err := retryStale(func() (err error) {
			size, err = s.bytesBelow(offset)
			return err
		})
		if size > 0 || err != nil {
			return segments[:i+1], size, err
		}
	}
	return nil, 0, nil
}

// flush syncs a halted log, and describes it as far as the disk allows.
func (l *Log) flush() error {
	l.writing.Lock()
	active, _ := l.tail()
	err := active.cutOverhang()
	l.writing.Unlock()
	if err != nil {
		return err
	}
	l.syncing.Lock()
	err = l.syncSegments(true)
	l.syncing.Unlock()
	if err != nil {
		return err
	}
	if err := l.saveDerived(); err != nil {
		l.logger.Warn("cannot write a segment's index or summary, which will be rebuilt", "error", err)
	}
	return nil
}

// bytesBelow returns the size of the part that holds only offsets below offset.
func (s *Segment) bytesBelow(offset batch.Offset) (int64, error) {
	if sum := s.Summary(); sum.NextOffset <= offset || sum.Bytes == 0 {
		return sum.Bytes, nil
	}
	v, err := s.view()
	if err != nil {
		return 0, err
	}
	c := v.cursor()
	defer c.close()
	if err := c.seek(offset); err != nil {
		return 0, err
	}
	// Damage just before the cut would be taken for a torn tail anyway.
	size := c.pos
	for _, d := range slices.Backward(v.damage) {
		if d.end() == size {
			size = d.Position
		}
	}
	return size, nil
}

// forgetContent durably makes recovery scan the segment, before its file changes.
func (s *Segment) forgetContent() error {
	v, _ := s.lockedView()
	return s.log.writeProvisional(&v.summary)
}

func (l *Log) writeProvisional(sum *summary) error {
	provisional := sum.arrivalsOnly()
	path := l.pathAt(sum.BaseOffset, summaryExt)
	err := vfs.WriteFileSync(l.fs, path, provisional.encode())
	if vfs.IsFull(err) {
		err = errors.Join(vfs.RemoveIfExists(l.fs, path), l.syncDir())
	}
	return err
}

func (l *Log) resizeFile(path string, size int64) error {
	file, err := l.fs.OpenReadWrite(path)
	if err != nil {
		return err
	}
	if err = file.Truncate(size); err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// ResetTo durably discards every batch, producer and epoch, and makes the log
// start and end at offset. A crash leaves the old log or the empty one.
func (l *Log) ResetTo(offset batch.Offset) error {
	l.editing.Lock()
	defer l.editing.Unlock()
	if err := l.finishEdit(); err != nil {
		return err
	}
	return l.reset(offset)
}

func (l *Log) reset(offset batch.Offset) error {
	if offset < 0 {
		return errcode.New(kerr.OffsetOutOfRange, "a log cannot start at offset %d", offset)
	}
	s := state{start: offset, discarding: true}
	afterUnlink := l.retire(l.halt(errCutting))
	l.mu.Lock()
	l.highWatermark, l.lostData, l.unreadable = min(l.highWatermark, offset), false, false
	l.dir.watermarksMoved.Store(true)
	l.mu.Unlock()
	l.leftovers.add(func() error { return l.writeState(s) }, l.load, afterUnlink, l.resume)
	return l.finishEdit()
}
