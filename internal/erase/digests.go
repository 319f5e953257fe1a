package erase

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"hash"
	"math/bits"
)

const (
	secretBytes = 32
	digestBytes = 16
)

// keySet stands in for an order's keys. Whoever has it can test a guess at a
// key, so it is never written to the metadata, a receipt or a log.
type keySet struct {
	Secret  []byte `json:"secret"`
	Digests []byte `json:"digests"` // digestBytes each, without repeats
}

func newKeySet(keys [][]byte) keySet {
	set := keySet{Secret: make([]byte, secretBytes)}
	_, _ = rand.Read(set.Secret) // never fails
	mac := hmac.New(sha256.New, set.Secret)
	seen := make(map[[digestBytes]byte]bool, len(keys))
	var sum [sha256.Size]byte
	for _, key := range keys {
		if d := digest(mac, key, &sum); !seen[d] {
			seen[d] = true
			set.Digests = append(set.Digests, d[:]...)
		}
	}
	return set
}

func digest(mac hash.Hash, key []byte, scratch *[sha256.Size]byte) [digestBytes]byte {
	mac.Reset()
	mac.Write(key)
	return [digestBytes]byte(mac.Sum(scratch[:0]))
}

func (k keySet) size() int { return len(k.Digests) / digestBytes }

// keyIndex numbers the keys of a set.
type keyIndex struct {
	secret  []byte
	numbers map[[digestBytes]byte]int
}

func (k keySet) index() *keyIndex {
	index := &keyIndex{secret: k.Secret, numbers: make(map[[digestBytes]byte]int, k.size())}
	for i := range k.size() {
		index.numbers[[digestBytes]byte(k.Digests[i*digestBytes:])] = i
	}
	return index
}

// finder returns a function, for one goroutine, that looks a key's number up.
func (x *keyIndex) finder() func(key []byte) (number int, ok bool) {
	mac := hmac.New(sha256.New, x.secret)
	var sum [sha256.Size]byte
	return func(key []byte) (int, bool) {
		number, ok := x.numbers[digest(mac, key, &sum)]
		return number, ok
	}
}

// bitset holds the numbers of the keys that were found.
type bitset []byte

func (b *bitset) grow(size int) { *b = append(*b, make([]byte, max(size-len(*b), 0))...) }

func (b *bitset) set(number int) {
	b.grow(number/8 + 1)
	(*b)[number/8] |= 1 << (number % 8)
}

func (b *bitset) has(number int) bool {
	return number/8 < len(*b) && (*b)[number/8]&(1<<(number%8)) != 0
}

func (b *bitset) merge(other bitset) {
	b.grow(len(other))
	for i, octet := range other {
		(*b)[i] |= octet
	}
}

func (b *bitset) count() (n int) {
	for _, octet := range *b {
		n += bits.OnesCount8(octet)
	}
	return n
}
