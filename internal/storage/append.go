package storage

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/vfs"
)

// maxUnsealed is how many closed segments may await their sync before appends wait.
const maxUnsealed = 8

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
	defer l.unlockAppend()
	if earlier, err := l.validate(b, epoch, origin); earlier.Duplicate || err != nil {
		return earlier, err
	}
	// Markers and tombstones let the cleaner free space, so they may use the reserve.
	essential := l.currentSettings().Essential || origin == FromCoordinator || stats.Tombstones == stats.Records
	if err := l.dir.admit(int64(len(b)), essential); err != nil {
		return Appended{}, err
	}
	_, end := l.tail()
	b.SetBaseOffset(end)
	b.SetLeaderEpoch(epoch)
	now := l.store.clock.NowMs()
	if _, err := l.write(b, []batch.Stats{stats}, arrival{now, now}); err != nil {
		return Appended{}, err
	}
	return Appended{First: b.BaseOffset(), Last: b.LastOffset(), MaxTimestampMs: b.MaxTimestampMs()}, nil
}

// validate returns the earlier write if b repeats one, and an error if b must
// not come next.
func (l *Log) validate(b batch.Batch, epoch batch.Epoch, origin Origin) (Appended, error) {
	l.mu.Lock()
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
	return Appended{}, nil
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
	defer l.unlockAppend()
	first := batch.Batch(batches)
	if _, end := l.tail(); first.BaseOffset() < end && !l.startsInside(first) {
		return 0, errcode.New(kerr.OffsetOutOfRange,
			"the leader sent offset %d, but this copy ends at %d", first.BaseOffset(), end)
	}
	if err := l.dir.admit(int64(len(batches)), l.currentSettings().Essential); err != nil {
		return 0, err
	}
	now := l.store.clock.NowMs()
	return l.write(batches, stats, arrival{min(arrivedAfterMs, now), now})
}

// startsInside reports whether the log is empty and starts within b, as it does
// after a reset to a leader's log start that lies in the middle of a batch.
func (l *Log) startsInside(b batch.Batch) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.segments[0]
	return len(l.segments) == 1 && s.summary.Bytes == 0 && b.LastOffset() >= l.start &&
		(s.file == nil || s.base <= b.BaseOffset())
}

// lockForAppend takes l.writing, unless it fails, once nothing stands in the way.
func (l *Log) lockForAppend() error {
	for {
		l.writing.Lock()
		prepare := l.beginAppend()
		if prepare == nil {
			return nil
		}
		l.writing.Unlock()
		if err := prepare(); err != nil && !errors.Is(err, ErrStale) {
			return err
		}
	}
}

// beginAppend returns what must be done before an append can begin, if anything.
func (l *Log) beginAppend() (prepare func() error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch s := l.active(); {
	case l.halted != nil:
		return l.Settle
	case l.syncFailure != nil || l.unsealed > maxUnsealed:
		return l.syncAll
	case !s.indexed:
		return s.loadIndex
	}
	l.appending = true
	return nil
}

func (l *Log) unlockAppend() {
	l.mu.Lock()
	l.appending = false
	l.mu.Unlock()
	l.writing.Unlock()
}

// write appends as many of the batches as belong in one segment, in one call.
// The caller holds l.writing.
func (l *Log) write(batches []byte, stats []batch.Stats, arrived arrival) (written int, err error) {
	s, err := l.makeRoom(batch.Batch(batches), arrived.latestMs)
	if err != nil {
		return 0, err
	}
	if err := s.noteArrival(arrived); err != nil {
		return 0, err
	}
	size := batch.Batch(batches).Size()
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

	l.mu.Lock()
	defer l.mu.Unlock()
	s.changes++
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

// noteArrival puts the bounds of arrival on the disk before the batches.
func (s *Segment) noteArrival(arrived arrival) error {
	if s.summary.Bytes > 0 && arrived.earliestMs >= s.summary.FirstArrivalMs {
		return nil
	}
	l := s.log
	l.mu.Lock()
	// If a power loss took a correction, the batches would seem younger than they
	// are. If it takes the first note, their arrival is unknown, which is safe.
	noted, write := s.summary.arrivalsOnly(), vfs.WriteFileSync
	if s.summary.Bytes == 0 {
		noted.LastArrivalMs, write = arrived.latestMs, vfs.WriteFile
		noted.arrivalBoundMs = saturatingSum(arrived.latestMs, l.settings.arrivalRollMs())
	}
	noted.FirstArrivalMs, s.saved = arrived.earliestMs, false
	l.mu.Unlock()

	if err := write(l.fs, l.pathAt(s.base, summaryExt), noted.encode()); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	s.summary.FirstArrivalMs, s.summary.arrivalBoundMs, s.saved = noted.FirstArrivalMs, noted.arrivalBoundMs, false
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
	if _, err := file.WriteAt(data, s.summary.Bytes); err != nil {
		s.overhang = true
		return errors.Join(err, s.cutOverhang())
	}
	return nil
}

// cutOverhang removes what a failed write left behind. The caller holds log.writing.
func (s *Segment) cutOverhang() error {
	if !s.overhang {
		return nil
	}
	err := s.file.use(func(file vfs.File) error { return file.Truncate(s.summary.Bytes) })
	s.overhang = err != nil
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	s.changes++
	return err
}
