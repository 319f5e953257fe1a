package storage

import (
	"context"
	"errors"
	"hash/crc32"
	"hash/maphash"
	"io/fs"
	"math"
	"math/bits"
	"slices"

	"github.com/winnow/winnow/internal/batch"
)

const (
	// KeySetBytes is the most memory that a KeySet takes for each key.
	KeySetBytes = 24
	// filterBits for each key let one hash in 32 past the filter, at most.
	filterBits = 32
	// maxSuspects is how many batches are read one by one, for a hash that matches.
	maxSuspects = 1024
)

// KeySet is a set of keys to look for in segments. It never misses a key that was
// added, and takes another for one of them only by rare chance. All keys are added
// before the first search, and it is for one goroutine.
type KeySet struct {
	// filter has a bit for each range of the key index's hashes.
	filter []uint64
	shift  int
	// sums hold that hash above a seeded one, which no producer can make collide.
	sums   []uint64
	seed   maphash.Seed
	sorted bool
}

// NewKeySet returns a set with room for so many keys.
func NewKeySet(keys int64) *KeySet {
	width := min(bits.Len64(uint64(keys*filterBits)|64), 32)
	return &KeySet{filter: make([]uint64, 1<<width/64), shift: 32 - width, sums: make([]uint64, 0, keys), seed: maphash.MakeSeed()}
}

// Add adds a key that is not null.
func (s *KeySet) Add(key []byte) {
	hash := checksum(key)
	bit := hash >> s.shift
	s.filter[bit/64] |= 1 << (bit % 64)
	s.sums = append(s.sums, s.sum(hash, key))
}

func (s *KeySet) sum(hash uint32, key []byte) uint64 {
	return uint64(hash)<<32 | maphash.Bytes(s.seed, key)>>32
}

func (s *KeySet) passes(hash uint32) bool {
	bit := hash >> (s.shift & 31)
	return s.filter[bit/64]>>(bit%64)&1 != 0
}

func (s *KeySet) hasHash(hash uint32) bool {
	i, _ := slices.BinarySearch(s.sums, uint64(hash)<<32)
	return i < len(s.sums) && uint32(s.sums[i]>>32) == hash
}

func (s *KeySet) has(hash uint32, key []byte) bool {
	if !s.passes(hash) {
		return false
	}
	_, found := slices.BinarySearch(s.sums, s.sum(hash, key))
	return found
}

// HoldsNone reports whether it is certain that no record of the segment has a key
// of keys. Any error makes it false. It tells paid of the bytes that it reads.
//
// What the key index does not cover is read until a key turns up, and is indexed
// if none does. So only segments that are seldom rewritten get an index.
func (s *Segment) HoldsNone(ctx context.Context, keys *KeySet, paid func(bytes int) error) bool {
	if !keys.sorted {
		slices.Sort(keys.sums)
		keys.sorted = true
	}
	v, _ := s.lockedView()
	search := setSearch{view: &v, keys: keys, paid: paid}
	return search.run(ctx) == nil
}

var errMayHold = errors.New("the segment may hold one of the keys")

// setSearch looks for a KeySet in one segment. It holds the index's lock only
// for moments, since paid may make it wait and a lookup must not.
type setSearch struct {
	*view
	keys *KeySet
	paid func(bytes int) error
}

func (s *setSearch) run(ctx context.Context) error {
	covered, err := s.searchIndex(ctx)
	for err == nil && covered < s.Bytes {
		run, entries, err := s.searchRecords(ctx, covered)
		if err != nil || run.lastBatch.to == 0 {
			return err
		}
		// If it cannot be saved, the next search reads the records again.
		if index, err := s.loadedIndex(ctx); err == nil {
			index.mu.Lock()
			if index.loaded && index.covered() == covered {
				_ = index.push(s.view, run, entries)
			}
			index.mu.Unlock()
		}
		covered = run.lastBatch.to
	}
	return err
}

func (s *setSearch) loadedIndex(ctx context.Context) (*keyIndex, error) {
	index, err := s.segment.keyIndex()
	if err == nil {
		_, err = index.catchUp(ctx, s.view, math.MaxInt64)
	}
	return index, err
}

// searchIndex returns how much of the segment the key index covers.
func (s *setSearch) searchIndex(ctx context.Context) (covered int64, err error) {
	l := s.segment.log
	if _, err := l.fs.Stat(l.pathAt(s.BaseOffset, keyIndexExt)); errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	index, err := s.loadedIndex(ctx)
	if err != nil {
		return 0, err
	}
	index.mu.Lock()
	runs, covered := slices.Clone(index.runs), index.covered()
	index.mu.Unlock()
	for i := 0; i < len(runs) && err == nil; i++ {
		err = s.searchRun(index, runs[i])
	}
	return covered, err
}

// searchRecords reads the records from pos on, as many as make a run.
func (s *setSearch) searchRecords(ctx context.Context, pos int64) (keyRun, []keyEntry, error) {
	var stop error
	run, entries, err := s.gatherRun(ctx, pos, func(hash uint32, key []byte) {
		if s.keys.has(hash, key) {
			stop = errMayHold
		}
	}, func(b batch.Batch) bool {
		if stop == nil {
			stop = s.paid(len(b))
		}
		return stop == nil
	})
	return run, entries, errors.Join(err, stop)
}

func (s *setSearch) searchRun(index *keyIndex, run keyRun) error {
	suspects, err := s.suspectsOf(index, run)
	if errors.Is(err, errMalformed) {
		index.mu.Lock()
		index.loaded = false // loading it again drops what is damaged
		index.mu.Unlock()
	}
	for i := 0; i < len(suspects) && err == nil; i++ {
		err = s.searchBatch(suspects[i])
	}
	return err
}

// suspectsOf returns the positions of the batches with a hash of the set. It reads
// the whole run, because only the checksum shows that no entry is missing.
func (s *setSearch) suspectsOf(index *keyIndex, run keyRun) (suspects []int64, err error) {
	from, to := run.at+keyRunHeadBytes, run.end()-envelopeTail
	w := window{src: index.file, size: run.end(), readAhead: windowBytes}
	defer w.close()
	sum, err := w.extendChecksum(0, run.at, from)
	for from < to && err == nil {
		var buf []byte
		if buf, err = w.at(from, keyEntryBytes); err != nil {
			break
		}
		buf = buf[:min(int64(len(buf)), to-from)/keyEntryBytes*keyEntryBytes]
		from, sum, err = from+int64(len(buf)), crc32.Update(sum, castagnoli, buf), s.paid(len(buf))
		for ; len(buf) >= keyEntryBytes; buf = buf[keyEntryBytes:] {
			if e := keyEntry(be.Uint64(buf)); s.keys.passes(e.hash()) && s.keys.hasHash(e.hash()) {
				suspects = append(suspects, e.position())
			}
		}
		if len(suspects) > maxSuspects {
			return nil, errMayHold
		}
	}
	if err != nil {
		return nil, err
	}
	tail, err := w.at(to, envelopeTail)
	if err == nil && be.Uint32(tail) != sum {
		err = errMalformed
	}
	return suspects, err
}

func (s *setSearch) searchBatch(pos int64) error {
	c := s.cursor()
	defer c.close()
	if err := c.moveTo(pos); err != nil || c.header == nil {
		return errors.Join(errMayHold, err)
	}
	b, err := c.batch()
	if err != nil {
		return err
	}
	for r, err := range b.KeysOnly() {
		if err != nil || r.Key != nil && s.keys.has(checksum(r.Key), r.Key) {
			return errors.Join(errMayHold, err)
		}
	}
	return s.paid(len(b))
}
