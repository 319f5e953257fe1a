package sweep

import (
	"context"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/storage"
)

// spareRatio is how many times as large as the dirty segments the clean ones
// must be, for sparing some to be worth a second read of the dirty ones.
const spareRatio = 8

// spare finds the clean segments that hold no dirty key, by their key indexes,
// so that compacting a small change does not read a large log. It only saves
// work: whatever goes wrong, the segments are marked as usual, and marking meets
// the error.
func (s *sweep) spare(ctx context.Context) error {
	var clean, dirty []*segment
	var cleanBytes, dirtyBytes, dirtyRecords int64
	for _, seg := range s.segments {
		switch {
		case !s.compacts(seg):
		case seg.end > s.before.CleanOffset:
			dirty, dirtyBytes, dirtyRecords = append(dirty, seg), dirtyBytes+seg.Bytes, dirtyRecords+seg.Records
		case s.maySpare(seg):
			clean, cleanBytes = append(clean, seg), cleanBytes+seg.Bytes
		}
	}
	if len(clean) == 0 || cleanBytes < spareRatio*dirtyBytes || dirtyRecords*storage.KeySetBytes > s.KeyMemoryBytes {
		return nil
	}
	paid := func(bytes int) error { return s.paid(ctx, bytes) }
	keys := storage.NewKeySet(dirtyRecords)
	for _, seg := range dirty {
		if s.addKeys(keys, seg, paid) != nil {
			return ctx.Err()
		}
	}
	for _, seg := range clean {
		seg.spared = seg.file.HoldsNone(ctx, keys, paid)
	}
	return ctx.Err()
}

// maySpare leaves out the segments that a compaction has other business with:
// small ones, which it may merge, and those with tombstones that lack a horizon.
func (s *sweep) maySpare(seg *segment) bool {
	unstamped := seg.Tombstones > 0 && seg.HorizonMs == 0 && s.Settings.HorizonMs(s.NowMs) != 0
	return seg.Bytes > s.mergeLimitBytes()/crowd && seg.DamagedBytes == 0 && !unstamped && !s.concerns(seg)
}

func (s *sweep) addKeys(keys *storage.KeySet, seg *segment, paid func(bytes int) error) error {
	return seg.file.Scan(func(_ int64, b batch.Batch) error {
		if err := paid(len(b)); err != nil || b.Control() {
			return err
		}
		for s.reader.Reset(b); s.reader.Next(); {
			if key := s.reader.Record.Key; key != nil {
				keys.Add(key)
			}
		}
		return s.reader.Err()
	})
}
