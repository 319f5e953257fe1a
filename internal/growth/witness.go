package growth

import (
	"context"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/storage"
)

// maxWitnessedBytes bounds the keys that one partition remembers.
const maxWitnessedBytes = 4 << 20

// witness remembers which keys were in a partition before a growth could have
// brought them. That shows them to be placed on purpose, and their own tombstones
// compact the evidence away if forwarding has to wait.
type witness struct {
	// next is the offset of the first tombstone that it has not looked at.
	next batch.Offset
	// early gives the offset of such a value for each key.
	early map[string]batch.Offset
	bytes int
}

// keepEvidence looks at the tombstones from one offset up to another. It needs no
// other partition.
func (r *round) keepEvidence(ctx context.Context, from, to batch.Offset) error {
	w := r.witness
	if w.early == nil {
		w.early = map[string]batch.Offset{}
	}
	for w.next = max(w.next, from); w.next < to && w.bytes < maxWitnessedBytes; {
		tombstones, next, err := r.collect(ctx, w.next, to)
		if err != nil {
			return err
		}
		for _, t := range tombstones {
			for _, route := range t.routes {
				offset, early, err := r.valueBeforeArrival(ctx, t.key, route)
				if err != nil {
					return err
				}
				if early {
					w.early[string(t.key)] = offset
					w.bytes += len(t.key)
				}
			}
		}
		w.next = next
	}
	return nil
}

// valueBeforeArrival finds a value that a key had here before a route brought it.
func (r *round) valueBeforeArrival(ctx context.Context, key []byte, route route) (offset batch.Offset, found bool, err error) {
	if route.arrived == nil {
		return 0, false, nil
	}
	arrival := r.endAt(r.from.Name().Partition, *route.arrived)
	if offset, ok := r.witness.early[string(key)]; ok && offset < arrival {
		return offset, true, nil
	}
	err = r.from.Log().History(ctx, key, arrival, func(record storage.Found) error {
		// Only a value counts: the tombstone itself may have beaten the news of the growth.
		if record.Value != nil {
			offset, found = record.Offset, true
		}
		return nil
	})
	return offset, found, err
}
