package sweep

import "math/bits"

const digestBytes = 16

// table is a set of digests with linear probing. The zero digest marks an empty
// slot. Records are offered newest first, so it needs no offsets: a key that is
// already there has been overwritten.
type table struct {
	slots   []digest
	room    int // how many more it takes
	memory  []digest
	release func()
	warmed  uint64
}

// newTable returns a table for keys keys, or as many as fit in limitBytes.
func newTable(keys ordinal, limitBytes int64) *table {
	t := &table{}
	t.memory, t.release = allocate(int(max(min(2*int64(keys), limitBytes/digestBytes), 16)))
	t.use(len(t.memory))
	return t
}

// reset empties the table and fits it to keys keys: a smaller one stays in the cache.
func (t *table) reset(keys ordinal) {
	t.use(min(max(2*int(keys), 16), len(t.memory)))
	clear(t.slots)
}

func (t *table) use(slots int) { t.slots, t.room = t.memory[:slots], capacity(slots) }

// capacity leaves enough slots empty to keep a miss within a few cache lines.
func capacity(slots int) int { return slots * 2 / 3 }

// share maps bits evenly to [0, n).
func share(hash uint64, n int) int {
	i, _ := bits.Mul64(hash, uint64(n))
	return int(i)
}

// warm loads the entries' slots. The loads do not depend on each other, so their
// cache misses overlap, which those of find cannot.
func (t *table) warm(entries []entry) {
	slots, sum := t.slots, t.warmed
	for i := range entries {
		sum += slots[share(entries[i].hi, len(slots))].lo
	}
	t.warmed = sum
}

// find returns the slot that holds d, or else the empty one where it belongs.
func (t *table) find(d digest) (slot *digest, found bool) {
	for i := share(d.hi, len(t.slots)); ; i++ {
		if i == len(t.slots) {
			i = 0
		}
		slot = &t.slots[i]
		if slot.hi|slot.lo == 0 {
			return slot, false
		}
		if *slot == d {
			return slot, true
		}
	}
}
