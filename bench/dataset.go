package main

import (
	"iter"
	"slices"

	"github.com/winnow/winnow/internal/batch"
)

const (
	keyBytes   = 16
	valueBytes = 100
	// recordBytes is a record's size in an uncompressed batch, near enough.
	recordBytes  = 126
	batchRecords = 16 << 10 / recordBytes
)

// dataset is a run of records, each a function of its offset, so that a log can
// be checked without being remembered.
type dataset struct {
	first, count int64
	timestampMs  int64
	codec        batch.Codec
	keyOf        func(offset int64) int64
}

// recordsPerKey gives 1 GiB a million keys.
const recordsPerKey = 8.5

func uniqueKeys(offset int64) int64 { return offset }

// randomKeys spreads count records over keys that each get perKey of them on average.
func randomKeys(count int64, perKey float64) func(offset int64) int64 {
	keys := uint64(float64(count) / perKey)
	return func(offset int64) int64 { return int64(mix(uint64(offset)) % keys) }
}

// newestKeys writes the unique keys again from the last of them backwards, at the
// offsets that follow theirs and the given number of other records.
func newestKeys(keys, others int64) func(offset int64) int64 {
	return func(offset int64) int64 { return keys - 1 - (offset - others - keys) }
}

// overwrittenLogKeys is 4.8 million for 1 GiB.
func overwrittenLogKeys(bytes int64) int64 { return bytes / recordBytes * 48 / 85 }

// mix is SplitMix64's output function.
func mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

func putDigits(field []byte, n uint64) {
	for i := range slices.Backward(field) {
		field[i], n = byte('0'+n%10), n/10
	}
}

func makeKey(key int64) (text [keyBytes]byte) {
	copy(text[:], "user-")
	putDigits(text[len("user-"):], uint64(key))
	return text
}

const valueTemplate = `{"order":"0000000000","status":"________","amount":100000,"city":"________","reference":"000000000"}`

var (
	statuses = []string{"accepted", "prepared", "shipping", "received"}
	cities   = []string{"Helsinki", "Santiago", "Brisbane", "Shanghai", "Montreal", "Istanbul", "Kinshasa", "Budapest"}
)

func makeValue(offset int64) (text [valueBytes]byte) {
	random := mix(^uint64(offset))
	copy(text[:], valueTemplate)
	putDigits(text[10:20], uint64(offset))
	copy(text[32:40], statuses[random%4])
	putDigits(text[52:57], random>>8)
	copy(text[66:74], cities[random>>2%8])
	putDigits(text[89:98], random>>30)
	return text
}

// batches yields the records in batches of about 16 KiB before compression.
func (d dataset) batches() iter.Seq[batch.Batch] {
	return func(yield func(batch.Batch) bool) {
		w := batch.Builder{Codec: d.codec}
		for offset := d.first; offset < d.first+d.count; offset++ {
			key, value := makeKey(d.keyOf(offset)), makeValue(offset)
			w.Add(d.timestampMs, key[:], value[:])
			if (w.Count() == batchRecords || offset == d.first+d.count-1) && !yield(w.Build()) {
				return
			}
		}
	}
}

// bits is a set of small numbers.
type bits []uint64

func (s *bits) add(n int64) {
	for int(n/64) >= len(*s) {
		*s = append(*s, 0)
	}
	(*s)[n/64] |= 1 << (n % 64)
}

func (s bits) has(n int64) bool { return int(n/64) < len(s) && s[n/64]>>(n%64)&1 != 0 }

// survivors returns the offset of each key's last record, and how many there are.
func survivors(datasets []dataset) (offsets bits, count int64) {
	var seen bits
	for _, d := range slices.Backward(datasets) {
		for offset := d.first + d.count - 1; offset >= d.first; offset-- {
			if key := d.keyOf(offset); !seen.has(key) {
				seen.add(key)
				offsets.add(offset)
				count++
			}
		}
	}
	return offsets, count
}
