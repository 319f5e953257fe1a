package sweep

import "math/bits"

// ordinal numbers the records that a sweep reads, oldest first. Offsets would
// not do for a bitmap, because compaction leaves them sparse without bound.
type ordinal int64

type bitmap []uint64

func newBitmap(size ordinal) bitmap { return make(bitmap, size/64+1) }

func (m bitmap) set(i ordinal)      { m[i>>6] |= 1 << (i & 63) }
func (m bitmap) has(i ordinal) bool { return m[i>>6]>>(i&63)&1 != 0 }

func (m bitmap) setRange(from, to ordinal) {
	for i := from; i < to; i++ {
		m.set(i)
	}
}

// count returns how many bits are set from from up to, but not including, to.
func (m bitmap) count(from, to ordinal) ordinal {
	total := bits.OnesCount64(m[to>>6]&(1<<(to&63)-1)) - bits.OnesCount64(m[from>>6]&(1<<(from&63)-1))
	for _, word := range m[from>>6 : to>>6] {
		total += bits.OnesCount64(word)
	}
	return ordinal(total)
}
