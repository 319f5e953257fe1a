package sweep

import (
	"math/bits"
	"unsafe"
)

const (
	groupSlots = 8
	// groupBytes is a group's word of tags and its digests.
	groupBytes = 8 + groupSlots*digestBytes
	// groupKeys is a full table's keys for each group, which keeps most searches within one.
	groupKeys   = 6
	digestBytes = 16

	everyByte = 0x0101010101010101
	highBits  = 0x8080808080808080
)

// table is a set of digests. Records are offered newest first, so it needs no
// offsets: a key that is already there has been overwritten.
//
// Each slot has a byte of tags: zero if it is empty, else the high bit and seven
// bits of its digest. The tags fit a cache where the digests do not, and one word
// of them shows that a key is not in a group, with no branch for each slot.
type table struct {
	tags    []uint64
	digests []digest
	room    int // how many more keys it takes
	release func()
}

// groupsFor leaves a table half empty, which is quicker, if its memory allows.
func groupsFor(keys ordinal) int { return int(keys)/(groupSlots/2) + 2 }

// newTable returns a table for keys keys, or as many as fit in limitBytes.
func newTable(keys ordinal, limitBytes int64) *table {
	groups := max(min(groupsFor(keys), int(limitBytes/groupBytes)), 2)
	tags, releaseTags := allocate[uint64](groups)
	digests, releaseDigests := allocate[digest](groups * groupSlots)
	return &table{tags: tags, digests: digests, room: groups * groupKeys, release: func() { releaseTags(); releaseDigests() }}
}

// part returns one of count tables that share t's memory. Each must be reset before
// it is used, and t after they were.
func (t *table) part(i, count int) *table {
	groups := len(t.digests) / groupSlots / count
	return &table{tags: t.tags[i*groups : (i+1)*groups], digests: t.digests[i*groups*groupSlots:][:groups*groupSlots]}
}

// capacity is the most keys that it can be made to hold.
func (t *table) capacity() int { return len(t.digests) / groupSlots * groupKeys }

// reset empties the table and fits it to keys keys: a smaller one stays in the cache.
func (t *table) reset(keys ordinal) {
	t.tags = t.tags[:min(groupsFor(keys), len(t.digests)/groupSlots)]
	t.room = len(t.tags) * groupKeys
	clear(t.tags)
}

// share maps bits evenly to [0, n).
func share(hash uint64, n int) int {
	i, _ := bits.Mul64(hash, uint64(n))
	return int(i)
}

func (d digest) tag() uint64 { return d.hi&0x7f | 0x80 }

// matches has the high bit set in each byte of tags that is d's tag, and now and
// then in one above such a byte, but never in that of an empty slot.
func (d digest) matches(tags uint64) uint64 {
	differences := tags ^ d.tag()*everyByte
	return (differences - everyByte) &^ differences & highBits
}

func firstSlot(mask uint64) int { return bits.TrailingZeros64(mask) / 8 }

// prefetch starts to fetch the tags of d's group and, if asked, its first digests.
// These cache misses overlap, which those of find cannot.
func (t *table) prefetch(d digest, digests bool) {
	group, slot := share(d.hi, len(t.tags)), 0
	if digests {
		slot = group * groupSlots
	}
	prefetch(unsafe.Pointer(&t.tags[group]), unsafe.Pointer(&t.digests[slot]))
}

// prefetchMatch starts to fetch the tags of far's group, and the digest that near's
// tags, fetched earlier, point to. In a full table one miss in twenty has such a match.
func (t *table) prefetchMatch(far, near digest) {
	group := share(near.hi, len(t.tags))
	mask := near.matches(t.tags[group])
	slot := group*groupSlots + firstSlot(mask)
	if mask == 0 {
		slot = 0
	}
	prefetch(unsafe.Pointer(&t.tags[share(far.hi, len(t.tags))]), unsafe.Pointer(&t.digests[slot]))
}

// probeAhead is how many entries early a place is fetched, so that it has come by its turn.
const probeAhead = 24

func (t *table) prefetchFirst(entries []entry, digests bool) {
	for _, e := range entries[:min(len(entries), probeAhead)] {
		t.prefetch(e.digest, digests)
	}
}

// find reports whether d is there and, if it is not, the slot where it belongs.
func (t *table) find(d digest) (slot int, found bool) {
	for group := share(d.hi, len(t.tags)); ; group++ {
		if group == len(t.tags) {
			group = 0
		}
		tags := t.tags[group]
		for mask := d.matches(tags); mask != 0; mask &= mask - 1 {
			if t.digests[group*groupSlots+firstSlot(mask)] == d {
				return 0, true
			}
		}
		if empty := ^tags & highBits; empty != 0 {
			return group*groupSlots + firstSlot(empty), false
		}
	}
}

func (t *table) put(slot int, d digest) {
	t.tags[slot/groupSlots] |= d.tag() << (slot % groupSlots * 8)
	t.digests[slot] = d
	t.room--
}
