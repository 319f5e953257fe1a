package sweep

import (
	"context"
	"errors"
	"math"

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
	// missing is set while few entries are found or put, and so few need the digests.
	missing bool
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

// probeRun is how many places are fetched at once: few enough to stay in the cache.
const probeRun = 256

// offer takes entries newest first, all older than those offered before. It
// reports whether they have all been judged; the others are by finish.
func (k *keys) offer(entries []entry) (judged bool, err error) {
	judged = true
	for len(entries) > 0 && err == nil {
		run := entries[:min(len(entries), probeRun)]
		entries = entries[len(run):]
		k.table.prefetch(run, !k.missing)
		var spilled bool
		spilled, err = k.judge(run)
		judged = judged && !spilled
	}
	return judged, err
}

func (k *keys) judge(run []entry) (spilled bool, err error) {
	t, misses := k.table, 0
	for _, e := range run {
		slot, found := t.find(e.digest)
		switch {
		case found:
			k.dead.set(e.ordinal)
		case e.ordinal < k.firstDirty && !k.overflowed:
			misses++
		case t.room > 0:
			t.put(slot, e.digest)
		case k.spill == nil:
			return true, errOverflow
		default:
			k.overflowed, spilled = true, true
			misses++
			if err := k.spill.add(e); err != nil {
				return true, errors.Join(errOverflow, err)
			}
		}
	}
	k.missing = 4*misses > 3*len(run)
	return spilled, nil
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
			if _, err := k.offer(entries); err != nil {
				return err
			}
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return nil
}
