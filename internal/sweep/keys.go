package sweep

import (
	"cmp"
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

// probeAhead is how many entries early a place is fetched, so that it has come by its turn.
const probeAhead = 24

// offer takes entries newest first, all older than those offered before. It
// reports whether they have all been judged; the others are by finish.
func (k *keys) offer(entries []entry) (judged bool, err error) {
	t, misses, judged := k.table, 0, true
	for _, e := range entries[:min(len(entries), probeAhead)] {
		t.prefetch(e.digest, !k.missing)
	}
	for i, e := range entries {
		if i+probeAhead < len(entries) {
			t.prefetch(entries[i+probeAhead].digest, !k.missing)
		}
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
			k.overflowed, judged = true, false
			misses++
			if err := k.spill.add(e); err != nil {
				return true, errors.Join(errOverflow, err)
			}
		}
	}
	k.missing = 4*misses > 3*len(entries)
	return judged, nil
}

// restart empties the table for another set of keys.
func (k *keys) restart(expected ordinal) {
	k.table.reset(expected)
	k.overflowed = false
}

// finish judges what was spilled, one bucket at a time. A bucket that overflows
// in its turn spills into further ones.
func (k *keys) finish(ctx context.Context, cores func() int) error {
	var readers [maxWorkers]blockReader
	for k.spill != nil {
		b, ok, err := k.spill.next()
		if err != nil {
			return errors.Join(errOverflow, err)
		}
		if !ok {
			break
		}
		k.restart(b.entries)
		runs, following := slices.Collect(slices.Chunk(b.blocks, runBlocks)), k.spill.following()
		err = inTurns(cores, len(runs), func(worker, job int, t *turn) error {
			k.spill.prefetch(following[job*len(following)/len(runs) : (job+1)*len(following)/len(runs)])
			entries, err := readers[worker].read(k.spill.file, runs[job])
			if err != nil {
				return errors.Join(errOverflow, err)
			}
			if err = t.wait(); err == nil {
				_, err = k.offer(entries)
			}
			return err
		})
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}
