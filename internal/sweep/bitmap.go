package sweep

import (
	"math/bits"
	"sync/atomic"
)

// ordinal numbers the records that a sweep reads, in the order of their offsets.
// Those would not do for a bitmap, because compaction leaves them sparse without
// bound. The sweep begins with the newest record, so that is -1, and all are negative.
// Only a segment that is surveyed after marking, for its markers, is out of order.
type ordinal int64

// bitmap is a set of ordinals, with the newest in its first bit.
type bitmap struct{ words []uint64 }

// cover makes room for the ordinals from first on.
func (m *bitmap) cover(first ordinal) {
	m.words = append(m.words, make([]uint64, int(-first/64+1)-len(m.words))...)
}

func (m *bitmap) set(i ordinal)      { m.words[^i>>6] |= 1 << (^i & 63) }
func (m *bitmap) has(i ordinal) bool { return m.words[^i>>6]>>(^i&63)&1 != 0 }

// setShared may run beside other calls of itself.
func (m *bitmap) setShared(i ordinal) { atomic.OrUint64(&m.words[^i>>6], 1<<(^i&63)) }

func (m *bitmap) setRange(from, to ordinal) {
	for i := from; i < to; i++ {
		m.set(i)
	}
}

// count returns how many bits are set from from up to, but not including, to.
func (m *bitmap) count(from, to ordinal) ordinal {
	if from == to {
		return 0
	}
	low, high := -to, -from
	total := bits.OnesCount64(m.words[high>>6]&(1<<(high&63)-1)) - bits.OnesCount64(m.words[low>>6]&(1<<(low&63)-1))
	for _, word := range m.words[low>>6 : high>>6] {
		total += bits.OnesCount64(word)
	}
	return ordinal(total)
}

// excerpt is a copy of a part of a bitmap.
type excerpt struct {
	part  bitmap
	shift ordinal
}

// copy takes the ordinals of m from from up to, but not including, to.
func (e *excerpt) copy(m *bitmap, from, to ordinal) {
	e.part.words, e.shift = append(e.part.words[:0], m.words[-to>>6:-from>>6+1]...), -to&^63
}

func (e *excerpt) has(i ordinal) bool { return e.part.has(i + e.shift) }
