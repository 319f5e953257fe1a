package sweep

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/winnow/winnow/internal/vfs"
)

// entry is one occurrence of a key.
type entry struct {
	digest
	ordinal ordinal
}

// errOverflow means that the keys fit neither the table nor a spill. The marks
// made so far are right, but not all have been made.
var errOverflow = errors.New("the keys do not fit the key memory")

// keys marks as dead every occurrence of a key but the newest. Once the table is
// full it takes no new key, so each key is judged wholly in the table or wholly
// in the spill.
type keys struct {
	table *table
	dead  *bitmap
	// Records below firstDirty are already compacted: they can be overwritten,
	// but overwrite nothing, and so take no room.
	firstDirty ordinal
	spill      *spill // nil if there is to be none
	overflowed bool
}

// newKeys expects about all entries, of which dirty are dirty. It spends an eighth
// of memoryBytes on the spill's buffers.
func newKeys(dead *bitmap, dirty, all ordinal, memoryBytes int64, scratch func() (vfs.File, error)) *keys {
	return &keys{
		table: newTable(dirty, memoryBytes-memoryBytes/8), dead: dead, firstDirty: math.MinInt64,
		spill: &spill{open: scratch, bufferBytes: memoryBytes / 8, expected: all},
	}
}

func (k *keys) close() {
	k.table.release()
	k.dropSpill()
}

func (k *keys) dropSpill() {
	if k.spill != nil {
		k.spill.close()
		k.spill = nil
	}
}

// offer takes entries newest first, all older than those offered before. It
// reports whether they have all been judged; the others are by finish.
func (k *keys) offer(entries []entry) (judged bool, err error) {
	judged = true
	t := k.table
	for _, e := range entries {
		slot, found := t.find(e.digest)
		switch {
		case found:
			k.dead.set(e.ordinal)
		case e.ordinal < k.firstDirty && !k.overflowed:
		case t.room > 0:
			t.put(slot, e.digest)
		case k.spill == nil:
			return false, errOverflow
		default:
			k.overflowed, judged = true, false
			if err := k.spill.add(e); err != nil {
				return false, errors.Join(errOverflow, err)
			}
		}
	}
	return judged, nil
}

// probeRun is how many places are fetched at once: few enough to stay in the cache.
const probeRun = 64

func (k *keys) offerSpilled(entries []entry) error {
	for run := range slices.Chunk(entries, probeRun) {
		for i := range run {
			k.table.prefetch(run[i].digest)
		}
		if _, err := k.offer(run); err != nil {
			return err
		}
	}
	return nil
}

// restart empties the table for another set of keys.
func (k *keys) restart(expected ordinal) {
	k.table.reset(expected)
	k.overflowed = false
}

// finish judges what was spilled, one bucket at a time. A bucket that overflows
// in its turn spills into further ones.
func (k *keys) finish(ctx context.Context) error {
	var entries []entry
	for k.spill != nil {
		next, ok, err := k.spill.next()
		if err != nil {
			return errors.Join(errOverflow, err)
		}
		if !ok {
			break
		}
		k.restart(next.entries)
		for _, block := range next.blocks {
			if entries, err = k.spill.read(entries, block); err != nil {
				return errors.Join(errOverflow, err)
			}
			if err := k.offerSpilled(entries); err != nil {
				return err
			}
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return nil
}
