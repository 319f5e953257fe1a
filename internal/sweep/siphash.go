package sweep

import (
	"encoding/binary"
	"math/bits"
)

// sipKey is the secret of SipHash-1-3 with 128 bits of output.
type sipKey struct{ k0, k1 uint64 }

func (h sipKey) sum(key []byte) digest {
	v0, v1 := h.k0^0x736f6d6570736575, h.k1^0x646f72616e646f6d^0xee
	v2, v3 := h.k0^0x6c7967656e657261, h.k1^0x7465646279746573
	last := uint64(len(key)) << 56
	for ; len(key) >= 8; key = key[8:] {
		word := binary.LittleEndian.Uint64(key)
		v0, v1, v2, v3 = sipRound(v0, v1, v2, v3^word)
		v0 ^= word
	}
	for i, c := range key {
		last |= uint64(c) << (8 * i & 63)
	}
	v0, v1, v2, v3 = sipRound(v0, v1, v2, v3^last)

	v0, v1, v2, v3 = sipRound(v0^last, v1, v2^0xee, v3)
	v0, v1, v2, v3 = sipRound(v0, v1, v2, v3)
	v0, v1, v2, v3 = sipRound(v0, v1, v2, v3)
	lo := v0 ^ v1 ^ v2 ^ v3
	v0, v1, v2, v3 = sipRound(v0, v1^0xdd, v2, v3)
	v0, v1, v2, v3 = sipRound(v0, v1, v2, v3)
	v0, v1, v2, v3 = sipRound(v0, v1, v2, v3)
	return digest{hi: v0 ^ v1 ^ v2 ^ v3, lo: lo}
}

// sipRound is written to stay within the compiler's budget for inlining.
func sipRound(v0, v1, v2, v3 uint64) (_, _, _, _ uint64) {
	v0 += v1
	v2 += v3
	v1 = bits.RotateLeft64(v1, 13) ^ v0
	v3 = bits.RotateLeft64(v3, 16) ^ v2
	v2 += v1
	v0 = bits.RotateLeft64(v0, 32) + v3
	return v0, bits.RotateLeft64(v1, 17) ^ v2, bits.RotateLeft64(v2, 32), bits.RotateLeft64(v3, 21) ^ v0
}
