package storage

import (
	"errors"
	"math/bits"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/vfs"
)

// maxUnsealed is how many closed segments may await their sync before appends wait.
const maxUnsealed = 8

// goldenRatio spreads neighbouring numbers evenly when they are multiplied by it.
const goldenRatio = 0x9e3779b97f4a7c15

// Origin says who wrote a batch.
type Origin int

const (
	FromClient Origin = iota
	// FromCoordinator batches have no sequence to check.
	FromCoordinator
)

// Appended says where a batch is in the log.
type Appended struct {
	First, Last    batch.Offset
	MaxTimestampMs int64
	// Duplicate is set if the batch had been written before.
	Duplicate bool
}

// arrival bounds the time at which batches first reached a leader.
type arrival struct{ earliestMs, latestMs int64 }

// Append writes a validated batch as the leader, without syncing it. It sets
// the base offset and the leader epoch in b.
func (l *Log) Append(b batch.Batch, stats batch.Stats, epoch batch.Epoch, origin Origin) (Appended, error) {
	if err := l.lockForAppend(); err != nil {
		return Appended{}, err
	}
	defer l.mu.Unlock()
	if origin == FromClient {
		if int64(len(b)) > l.settings.SegmentBytes {
			return Appended{}, errcode.New(kerr.RecordListTooLarge,
				"the batch has %d bytes, and segment.bytes is %d", len(b), l.settings.SegmentBytes)
		}
		if earlier, ok := l.producers.duplicateOf(b); ok {
			return earlier, nil
		}
	}
	if err := l.producers.check(b, origin); err != nil {
		return Appended{}, err
	}
	if epoch < l.epochs.latest() {
		return Appended{}, errcode.New(kerr.NotLeaderForPartition,
			"leader epoch %d has been replaced by %d", epoch, l.epochs.latest())
	}
	// Markers and tombstones let the cleaner free space, so they may use the reserve.
	essential := l.settings.Essential || origin == FromCoordinator || stats.Tombstones == stats.Records
	if err := l.dir.admit(int64(len(b)), essential); err != nil {
		return Appended{}, err
	}
	b.SetBaseOffset(l.end())
	b.SetLeaderEpoch(epoch)
	now := l.store.clock.NowMs()
	if _, err := l.write(b, []batch.Stats{stats}, arrival{now, now}); err != nil {
		return Appended{}, err
	}
	return Appended{First: b.BaseOffset(), Last: b.LastOffset(), MaxTimestampMs: b.MaxTimestampMs()}, nil
}

// Replicate writes a leader's batches as they are, without syncing them, and
// ignores a last one that is cut short. arrivedAfterMs is the earliest time at
// which they can have reached the leader, or 0 if that is unknown.
func (l *Log) Replicate(batches []byte, arrivedAfterMs int64) error {
	batches, stats, err := checkCopied(batches)
	for err == nil && len(stats) > 0 {
		var written int
		if written, err = l.replicateSome(batches, stats, arrivedAfterMs); err == nil {
			for range written {
				batches = batches[batch.Batch(batches).Size():]
			}
			stats = stats[written:]
		}
	}
	return err
}

func checkCopied(data []byte) (whole []byte, all []batch.Stats, err error) {
	var next batch.Offset
	for rest := data; ; {
		b, err := batch.Parse(rest)
		if errors.Is(err, batch.ErrTruncated) {
			return data[:len(data)-len(rest)], all, nil
		}
		if err == nil {
			err = b.Verify()
		}
		var stats batch.Stats
		if err == nil {
			stats, err = batch.Scan(b)
		}
		if err != nil {
			return nil, nil, errcode.New(kerr.CorruptMessage, "the leader sent a bad batch: %w", err)
		}
		if b.BaseOffset() < next {
			return nil, nil, errcode.New(kerr.CorruptMessage, "the leader sent offset %d after %d", b.BaseOffset(), next-1)
		}
		all, next, rest = append(all, stats), b.NextOffset(), rest[len(b):]
	}
}

func (l *Log) replicateSome(batches []byte, stats []batch.Stats, arrivedAfterMs int64) (int, error) {
	if err := l.lockForAppend(); err != nil {
		return 0, err
	}
	defer l.mu.Unlock()
	first := batch.Batch(batches)
	if first.BaseOffset() < l.end() && !l.startsInside(first) {
		return 0, errcode.New(kerr.OffsetOutOfRange,
			"the leader sent offset %d, but this copy ends at %d", first.BaseOffset(), l.end())
	}
	if err := l.dir.admit(int64(len(batches)), l.settings.Essential); err != nil {
		return 0, err
	}
	now := l.store.clock.NowMs()
	return l.write(batches, stats, arrival{min(arrivedAfterMs, now), now})
}

// startsInside reports whether the log is empty and starts within b, as it does
// after a reset to a leader's log start that lies in the middle of a batch.
func (l *Log) startsInside(b batch.Batch) bool {
	s := l.segments[0]
	return len(l.segments) == 1 && s.summary.Bytes == 0 && b.LastOffset() >= l.start &&
		(s.file == nil || s.base <= b.BaseOffset())
}

// lockForAppend takes l.mu, unless it fails, once nothing stands in the way.
func (l *Log) lockForAppend() error {
	for {
		l.mu.Lock()
		var prepare func() error
		switch s := l.active(); {
		case l.halted != nil:
			prepare = l.Settle
		case l.syncFailure != nil || l.unsealed > maxUnsealed:
			prepare = l.syncAll
		case !s.indexed:
			prepare = s.loadIndex
		default:
			return nil
		}
		l.mu.Unlock()
		if err := prepare(); err != nil && !errors.Is(err, ErrStale) {
			return err
		}
	}
}

// write appends as many of the batches as belong in one segment, in one call.
func (l *Log) write(batches []byte, stats []batch.Stats, arrived arrival) (written int, err error) {
	first := batch.Batch(batches)
	if err := l.makeRoom(first, arrived.latestMs); err != nil {
		return 0, err
	}
	s := l.active()
	if err := s.noteArrival(arrived); err != nil {
		return 0, err
	}
	size := first.Size()
	for written = 1; written < len(stats) && s.summary.Bytes > 0; written++ {
		b := batch.Batch(batches[size:])
		if l.mustRoll(b, int64(size), arrived.latestMs) {
			break
		}
		size += b.Size()
	}
	if err := s.writeAtEnd(batches[:size]); err != nil {
		l.dir.writeFailed(err)
		return 0, err
	}
	for i := range written {
		b := batch.Batch(batches)
		b, batches = b[:b.Size()], batches[b.Size():]
		l.apply(s, b, stats[i])
	}
	s.summary.LastArrivalMs = max(s.summary.LastArrivalMs, arrived.latestMs)
	l.dir.noteSegmentSize(s.summary.Bytes)
	return written, nil
}

func (l *Log) apply(s *Segment, b batch.Batch, stats batch.Stats) {
	if len(s.recent) == 0 {
		s.recent = s.recent.with(batchEnd{s.summary.NextOffset, s.summary.Bytes})
	}
	s.add(b, stats, l.settings.IndexIntervalBytes)
	s.recent = s.recent.with(batchEnd{b.NextOffset(), s.summary.Bytes})
	l.epochs = l.epochs.with(b.LeaderEpoch(), b.BaseOffset())
	if txn, ended := l.producers.apply(b); ended {
		l.unreplicated = append(l.unreplicated, txn.AbortedTxn)
		if txn.aborted {
			s.summary.aborted = append(s.summary.aborted, txn.AbortedTxn)
		}
	}
}

// makeRoom leaves the log with an active segment that can take b.
func (l *Log) makeRoom(b batch.Batch, nowMs int64) error {
	if l.active().file == nil {
		if err := l.createFirstSegment(min(l.end(), b.BaseOffset())); err != nil {
			return err
		}
	}
	if l.active().summary.Bytes > 0 && l.mustRoll(b, 0, nowMs) {
		if err := l.roll(l.end()); err != nil {
			return err
		}
	}
	if !l.active().holds(b) {
		return l.roll(b.BaseOffset())
	}
	return nil
}

// mustRoll reports whether b, after ahead more bytes, belongs in a new segment.
func (l *Log) mustRoll(b batch.Batch, ahead, nowMs int64) bool {
	s, settings := l.active(), &l.settings
	if s.summary.Bytes+ahead+int64(b.Size()) > min(settings.SegmentBytes, l.dir.maxSegmentBytes.Load()) ||
		!s.holds(b) || s.index.full(settings.IndexBytes) || nowMs > s.summary.arrivalBoundMs {
		return true
	}
	return s.summary.FirstBatchMs >= 0 && b.MaxTimestampMs() > s.summary.FirstBatchMs &&
		b.MaxTimestampMs()-s.summary.FirstBatchMs > settings.RollMs-l.jitterMs(s)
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

// noteArrival puts the bounds of arrival on the disk before the batches.
func (s *Segment) noteArrival(arrived arrival) error {
	if s.summary.Bytes > 0 && arrived.earliestMs >= s.summary.FirstArrivalMs {
		return nil
	}
	// If a power loss took a correction, the batches would seem younger than they
	// are. If it takes the first note, their arrival is unknown, which is safe.
	noted, write := s.summary.arrivalsOnly(), vfs.WriteFileSync
	if s.summary.Bytes == 0 {
		noted.LastArrivalMs, write = arrived.latestMs, vfs.WriteFile
		noted.arrivalBoundMs = saturatingSum(arrived.latestMs, s.log.settings.arrivalRollMs())
	}
	noted.FirstArrivalMs, s.saved = arrived.earliestMs, false
	if err := write(s.log.fs, s.log.pathAt(s.base, summaryExt), noted.encode()); err != nil {
		return err
	}
	s.summary.FirstArrivalMs, s.summary.arrivalBoundMs = noted.FirstArrivalMs, noted.arrivalBoundMs
	return nil
}

func (s *Segment) writeAtEnd(data []byte) error {
	if err := s.cutOverhang(); err != nil {
		return err
	}
	file, err := s.file.acquire()
	if err != nil {
		return err
	}
	defer s.file.release()
	s.changes++
	if _, err := file.WriteAt(data, s.summary.Bytes); err != nil {
		s.overhang = true
		return errors.Join(err, s.cutOverhang())
	}
	return nil
}

// cutOverhang removes what a failed write left behind.
func (s *Segment) cutOverhang() error {
	if !s.overhang {
		return nil
	}
	err := s.file.use(func(file vfs.File) error { return file.Truncate(s.summary.Bytes) })
	s.overhang = err != nil
	s.changes++
	return err
}
