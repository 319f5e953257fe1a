package storage

import (
	"container/list"
	"errors"
	"io/fs"
	"math"
	"sync"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/policy"
	"github.com/winnow/winnow/internal/vfs"
)

// Segment is one file of a log. Outside this package it is always closed and
// durable, so its bytes never change. It holds no descriptor and needs no
// release; once it is replaced or removed, reading it fails with ErrStale.
type Segment struct {
	log  *Log
	base batch.Offset
	// surveying lets one goroutine at a time load the index or look for damage.
	surveying sync.Mutex

	// suspect is set from a failed sync until the unsynced bytes are written
	// again. It is guarded by log.syncing, which changes to pending and synced also hold.
	suspect bool
	// cached is its place in the store's index cache, whose lock guards it.
	cached *list.Element

	// overhang is set if a failed write may have left bytes after the end. It is
	// guarded by log.writing.
	overhang bool

	// Guarded by log.mu. The size, offsets and arrivals in summary change only
	// under log.writing too.
	file     *handle // nil until the first segment of a log is first written
	summary  summary
	index    index
	indexed  bool  // index is in memory
	saved    bool  // the derived files on the disk are current
	pending  bool  // the file's final name is not yet durable
	changes  int64 // counts writes and truncations
	synced   syncPoint
	unproven []span // not checked since the log was opened
	recent   recentBatches
	keys     *keyIndex // nil until a key is looked up
	// startSnapshot is the producer state at base, until it is written.
	startSnapshot []byte
}

// syncPoint is the state of a segment that a sync made durable.
type syncPoint struct{ changes, bytes int64 }

// span is a range of byte positions.
type span struct{ from, to int64 }

func (l *Log) newSegment(base batch.Offset, file *handle) *Segment {
	return &Segment{log: l, base: base, file: file, summary: newSummary(base), index: index{base: base}, indexed: true}
}

// Summary describes the segment.
func (s *Segment) Summary() policy.Summary {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	return s.summary.Summary
}

// ReadAt reads the segment's bytes as they are, unchecked.
func (s *Segment) ReadAt(p []byte, pos int64) (int, error) { return s.file.ReadAt(p, pos) }

// Prefetch says that a part of the segment is about to be read.
func (s *Segment) Prefetch(pos, n int64) {
	_ = s.file.use(func(file vfs.File) error { // the read itself will meet any error
		vfs.Prefetch(file, pos, n)
		return nil
	})
}

// CachedBytes returns how much of the segment is in the page cache, if that is known.
func (s *Segment) CachedBytes() (n int64, known bool) {
	_ = s.file.use(func(file vfs.File) error { // after an error it is not
		n, known = vfs.CachedBytes(file)
		return nil
	})
	return n, known
}

// Evict says that the segment will not be read again soon.
func (s *Segment) Evict() {
	_ = s.file.use(func(file vfs.File) error { // only speed depends on it
		vfs.Evict(file)
		return nil
	})
}

// add counts and indexes a batch that now ends the file.
func (s *Segment) add(b batch.Batch, stats batch.Stats, intervalBytes int64) {
	pos := s.summary.Bytes
	s.summary.count(b, stats)
	s.index.add(b.LastOffset(), pos, s.summary.newest, intervalBytes)
	s.saved = false
}

func (s *Segment) durable() bool { return !s.pending && s.synced.changes == s.changes }

// holds reports whether b's offsets fit the 32 bits that the indexes have for them.
func (s *Segment) holds(b batch.Batch) bool { return b.LastOffset()-s.base <= math.MaxInt32 }

func (s *Segment) dropIndex() {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	if growing := s.log.appending && s == s.log.active(); s.saved && !growing {
		s.index, s.indexed = index{base: s.base}, false
	}
}

// loadIndex brings the index into memory, and rebuilds it if its files are
// missing or wrong. The segment cannot grow meanwhile, since an append needs it.
func (s *Segment) loadIndex() error {
	s.surveying.Lock()
	defer s.surveying.Unlock()
	l := s.log
	v, indexed := s.lockedView()
	if indexed {
		return nil
	}
	offsets, offsetsOK, err := s.readIndexFile(offsetIndexExt, v.offsetIndexSum)
	if err != nil {
		return err
	}
	times, timesOK, err := s.readIndexFile(timeIndexExt, v.timeIndexSum)
	if err != nil {
		return err
	}
	loaded, intact := index{s.base, offsets, times}, offsetsOK && timesOK
	if !intact {
		if loaded, err = s.rebuildIndex(v); err != nil {
			return err
		}
		l.logger.Warn("rebuilt a missing or wrong index", "segment", s.base)
	}
	l.mu.Lock()
	s.index, s.indexed, s.saved = loaded, true, s.saved && intact
	if !intact {
		l.tidyLater()
	}
	l.mu.Unlock()
	l.store.indexes.admit(s, loaded)
	return nil
}

func (s *Segment) readIndexFile(ext string, sum int64) (data []byte, ok bool, err error) {
	data, err = vfs.ReadFile(s.log.fs, s.log.pathAt(s.base, ext))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, false, nil
	}
	if err != nil && s.file.isRetired() {
		err = ErrStale
	}
	return data, int64(checksum(data)) == sum, err
}

func (s *Segment) rebuildIndex(v view) (index, error) {
	interval := s.log.currentSettings().IndexIntervalBytes
	rebuilt, newest := index{base: s.base}, timeMark{ms: batch.NoTimestamp}
	err := s.survey(v, func(pos int64, b batch.Batch) error {
		newest.raise(b)
		rebuilt.add(b.LastOffset(), pos, newest, interval)
		return nil
	})
	return rebuilt, err
}

// save writes the files that are derived from a segment, unless the segment
// is not yet durable. The caller holds log.editing.
func (s *Segment) save() error {
	l := s.log
	l.mu.Lock()
	if !s.durable() {
		l.mu.Unlock()
		return nil
	}
	files := map[string][]byte{}
	if s.indexed {
		s.index.addTime(s.summary.newest)
		s.summary.offsetIndexSum = int64(checksum(s.index.offsets))
		s.summary.timeIndexSum = int64(checksum(s.index.times))
		files[offsetIndexExt], files[timeIndexExt] = s.index.offsets, s.index.times
	}
	sum, x := s.summary, s.index
	l.mu.Unlock()

	files[summaryExt] = sum.encode()
	if len(sum.aborted) > 0 {
		files[txnIndexExt] = encodeTxnIndex(sum.aborted)
	}
	for _, ext := range derivedExts {
		if data, ok := files[ext]; ok {
			if err := s.writeDerived(ext, data, sum.Bytes); err != nil {
				return err
			}
		}
	}
	l.mu.Lock()
	s.saved = s.summary.Summary == sum.Summary && len(s.index.offsets) == len(x.offsets)
	l.mu.Unlock()
	l.store.indexes.admit(s, x)
	return nil
}

// writeDerived leaves alone the summary of an active segment that has grown
// past size, because an append may have written earlier arrival times there.
func (s *Segment) writeDerived(ext string, data []byte, size int64) error {
	l := s.log
	if ext == summaryExt {
		l.writing.Lock()
		defer l.writing.Unlock()
		if s.summary.Bytes != size {
			return nil
		}
	}
	return vfs.WriteFile(l.fs, l.pathAt(s.base, ext), data)
}
