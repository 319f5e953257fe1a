package sweep

import (
	"context"
	"fmt"

	"github.com/winnow/winnow/internal/batch"
)

// Erasure removes every record below Fence whose key matches. Fence must be
// stable, and not above the active segment's base.
type Erasure struct {
	Fence batch.Offset
	// Match is given keys that are not null, and must not keep them.
	Match func(key []byte) bool
}

// erases also notes, for stampTombstones, the tombstones that it leaves.
func (m *marker) erases(r *rule, record *batch.Record) bool {
	below := record.Offset < m.Erase.Fence
	matches := (below || record.Tombstone()) && record.Key != nil && m.Erase.Match(record.Key)
	switch {
	case matches && below:
		r.seg.erased++
		return true
	case matches:
		r.announcing++
	case record.Tombstone():
		r.unrelated++
	}
	return false
}

// readBack checks, from the files as they are now and without trusting any
// mark, that no record of the erasure is left.
func (s *sweep) readBack(ctx context.Context) error {
	summaries := s.log.Summaries()
	if active := summaries[len(summaries)-1]; active.Bytes > 0 && active.BaseOffset < s.Erase.Fence {
		return fmt.Errorf("the active segment holds offsets below %d", s.Erase.Fence)
	}
	for _, file := range s.log.Segments() {
		if file.Summary().BaseOffset >= s.Erase.Fence {
			break
		}
		err := file.Scan(func(_ int64, b batch.Batch) error {
			if err := s.paid(ctx, len(b)); err != nil || b.Control() {
				return err
			}
			for s.reader.Reset(b); s.reader.Next(); {
				if record := &s.reader.Record; record.Offset < s.Erase.Fence && record.Key != nil && s.Erase.Match(record.Key) {
					return fmt.Errorf("the record at offset %d is still there after its erasure", record.Offset)
				}
			}
			return s.reader.Err()
		})
		if err != nil {
			return err
		}
		for _, damage := range file.Damage() {
			if damage.First < s.Erase.Fence {
				return fmt.Errorf("damaged bytes may hold records to be erased: %w", damage)
			}
		}
	}
	return s.log.Settle()
}
