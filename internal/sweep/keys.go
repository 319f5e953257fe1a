package sweep

import (
	"errors"
	"math"
	"sync/atomic"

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
	overflowed atomic.Bool
	// shared is set if others mark dead records at the same time.
	shared bool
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

// offering is entries on their way to be judged, newest first.
type offering struct {
	entries []entry
	// Once it is sifted, entries are those that the table lacks, and found the others.
	sifted bool
	found  []ordinal
}

func (o *offering) reset(entries []entry) { o.entries, o.sifted = entries, false }

// sift needs no turn: an overflowed table no longer changes, so it can be searched
// beside an offer, and in any order. Before that, sift does nothing.
func (k *keys) sift(o *offering) {
	if !k.overflowed.Load() {
		return
	}
	t, entries := k.table, o.entries
	missed, found := entries[:0], o.found[:0]
	t.prefetchFirst(entries, false)
	for i, e := range entries {
		if i+probeAhead < len(entries) {
			t.prefetchMatch(entries[i+probeAhead].digest, entries[i+probeAhead/2].digest)
		}
		if _, ok := t.find(e.digest); ok {
			found = append(found, e.ordinal)
		} else {
			missed = append(missed, e)
		}
	}
	o.entries, o.found, o.sifted = missed, found, true
}

// offer takes entries that are all older than those offered before. It reports
// whether they have all been judged; the others are by finish.
func (k *keys) offer(o *offering) (judged bool, err error) {
	if !k.overflowed.Load() {
		if o.entries = k.fill(o.entries); len(o.entries) == 0 {
			return true, nil
		} else if k.spill == nil {
			return true, errOverflow
		}
		k.overflowed.Store(true)
	}
	if !o.sifted {
		k.sift(o)
	}
	for _, overwritten := range o.found {
		k.dead.set(overwritten)
	}
	if err := k.spill.add(o.entries); err != nil {
		return true, errors.Join(errOverflow, err)
	}
	return len(o.entries) == 0, nil
}

// fill judges entries until one finds no room in the table, and returns those from there on.
func (k *keys) fill(entries []entry) (rest []entry) {
	t, misses := k.table, 0
	t.prefetchFirst(entries, !k.missing)
	for i, e := range entries {
		if i+probeAhead < len(entries) {
			t.prefetch(entries[i+probeAhead].digest, !k.missing)
		}
		slot, found := t.find(e.digest)
		switch {
		case found && k.shared:
			k.dead.setShared(e.ordinal)
		case found:
			k.dead.set(e.ordinal)
		case e.ordinal < k.firstDirty:
			misses++
		case t.room > 0:
			t.put(slot, e.digest)
		default:
			return entries[i:]
		}
	}
	k.missing = 4*misses > 3*len(entries)
	return nil
}

// restart empties the table for another set of keys.
func (k *keys) restart(expected ordinal) {
	k.table.reset(expected)
	k.overflowed.Store(false)
}
