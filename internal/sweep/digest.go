package sweep

import (
	"crypto/rand"
	"encoding/binary"
	"math/bits"
)

// digest identifies a key within one sweep.
type digest struct{ hi, lo uint64 }

// hasher makes digests. Each sweep draws its own secret after the keys have been
// written and never shows a digest, so nobody can choose keys that collide; by
// chance, a billion keys hold a pair once in 10^21 sweeps.
//
// A key that is longer than a digest goes through SipHash. Any other is kept whole:
// it is masked with the secret for its length and then stirred, reversibly. So two
// of one length never collide, and two of different lengths only if 128 random
// bits are just so.
type hasher struct {
	long  sipKey
	masks [digestBytes + 1]digest
	stirs [3]uint64
}

func newHasher() *hasher {
	h := &hasher{long: sipKey{secretWord(), secretWord()}, stirs: [3]uint64{secretWord(), secretWord(), secretWord()}}
	for i := range h.masks {
		h.masks[i] = digest{secretWord(), secretWord()}
	}
	return h
}

func secretWord() uint64 {
	var secret [8]byte
	_, _ = rand.Read(secret[:]) // it never fails
	return binary.LittleEndian.Uint64(secret[:])
}

func (h *hasher) digest(key []byte) digest {
	var hi, lo uint64
	switch size := len(key); {
	case size > digestBytes:
		return h.long.sum(key)
	case size >= 8:
		hi, lo = binary.LittleEndian.Uint64(key), binary.LittleEndian.Uint64(key[size-8:])
	default:
		for _, c := range key {
			lo = lo<<8 | uint64(c)
		}
	}
	hi, lo = hi^h.masks[len(key)].hi, lo^h.masks[len(key)].lo
	// Each step changes one half by the other, so it can be undone. They spread
	// keys over the table, and only speed depends on how well.
	hi ^= fold(lo + h.stirs[0])
	lo ^= fold(hi + h.stirs[1])
	hi ^= fold(lo + h.stirs[2])
	return digest{hi, lo ^ fold(hi)}
}

func fold(x uint64) uint64 {
	hi, lo := bits.Mul64(x, 0x9e3779b97f4a7c15)
	return hi ^ lo
}
