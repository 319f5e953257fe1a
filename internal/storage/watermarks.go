package storage

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"slices"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/vfs"
)

const watermarksTag = "WHWM"

// partitionKey tells a partition from one of a deleted topic of the same name.
type partitionKey struct {
	topicID   meta.TopicID
	partition int32
}

func encodeWatermarks(marks map[partitionKey]int64) []byte {
	e := newEncoder(watermarksTag)
	e.ints(int64(len(marks)))
	for _, key := range slices.SortedFunc(maps.Keys(marks), func(a, b partitionKey) int {
		return cmp.Or(bytes.Compare(a.topicID[:], b.topicID[:]), cmp.Compare(a.partition, b.partition))
	}) {
		e.bytes(key.topicID[:])
		e.ints(int64(key.partition), marks[key])
	}
	return e.finish()
}

// decodeWatermarks takes a damaged file to mean that nothing is known to be committed.
func decodeWatermarks(data []byte) map[partitionKey]int64 {
	marks := map[partitionKey]int64{}
	d := newDecoder(watermarksTag, data)
	for range d.count(40) {
		var key partitionKey
		copy(key.topicID[:], d.bytes())
		key.partition = int32(d.int())
		marks[key] = d.int()
	}
	if d.finish() != nil {
		clear(marks)
	}
	return marks
}

func (d *dataDir) readWatermarks() error {
	data, err := vfs.ReadFile(d.fs, d.pathOf(watermarksFile))
	d.watermarks = decodeWatermarks(data)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// SaveHighWatermarks stores every log's high watermark for the next start.
// It costs nothing unless one has moved.
func (s *Store) SaveHighWatermarks() error {
	s.saving.Lock()
	defer s.saving.Unlock()
	var errs []error
	for _, d := range s.dirs {
		if !d.watermarksMoved.Swap(false) {
			continue
		}
		if err := vfs.ReplaceFile(s.fs, d.pathOf(watermarksFile), encodeWatermarks(s.watermarksIn(d))); err != nil {
			d.watermarksMoved.Store(true)
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// savedWatermark returns what the last run saved for a log that this one has
// not opened. It is exact after a clean stop, so the log cannot end below it.
func (s *Store) savedWatermark(key partitionKey) (offset batch.Offset, exact bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, d := range s.dirs {
		if saved, ok := d.watermarks[key]; ok {
			return batch.Offset(saved), d.clean
		}
	}
	return 0, false
}

func (s *Store) watermarksIn(d *dataDir) map[partitionKey]int64 {
	marks := map[partitionKey]int64{}
	var open []*Log
	s.mu.Lock()
	for tp, f := range s.folders {
		key := partitionKey{f.topicID, tp.Partition}
		if saved, ok := d.watermarks[key]; ok {
			marks[key] = saved
		} else if f.dir == d && f.log != nil {
			open = append(open, f.log)
		}
	}
	s.mu.Unlock()
	for _, l := range open {
		marks[partitionKey{l.topicID, l.tp.Partition}] = int64(l.Offsets().HighWatermark)
	}
	return marks
}
