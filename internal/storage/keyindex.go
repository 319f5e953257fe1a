package storage

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/vfs"
)

const (
	keyRunTag = "WKEY"
	// A run's head holds the envelope and four numbers; see keyRun.encode.
	keyRunHeadBytes = envelopeHead + 4*8
	keyEntryBytes   = 8
	// keyBlockEntries are read at a time; memory holds the first of each block.
	keyBlockEntries = 512
	// keyRunEntries bounds the memory that building takes, at 24 bytes each.
	keyRunEntries = 1 << 20
	// keyBuilders is how many indexes of a store are built at once.
	keyBuilders = 2
)

// keyIndex maps hashes of keys to the batches of one segment that hold them.
//
// It is built when a key is first looked up, or when a compaction has read the
// segment in vain, so other topics pay nothing, and it is removed with its
// segment. The file is a stack of sorted runs, each covering the next stretch of
// the segment. A new run absorbs the smaller ones on top of the stack, so a
// growing segment has few.
type keyIndex struct {
	file *handle

	mu     sync.Mutex
	loaded bool
	runs   []keyRun
}

// keyEntry is a key's hash above a batch's position.
type keyEntry uint64

func newKeyEntry(hash uint32, pos int64) keyEntry { return keyEntry(hash)<<32 | keyEntry(pos) }
func (e keyEntry) hash() uint32                   { return uint32(e >> 32) }
func (e keyEntry) position() int64                { return int64(uint32(e)) }

type keyRun struct {
	at      int64 // in the index file
	entries int
	// The run ends with the batch that lies here and has this checksum, which
	// ties it to the content of the segment.
	lastBatch span
	lastSum   uint32
	fences    []keyEntry
}

func (r *keyRun) end() int64 {
	return r.at + keyRunHeadBytes + int64(r.entries)*keyEntryBytes + envelopeTail
}

func (r *keyRun) setEntries(sorted []keyEntry) {
	r.entries, r.fences = len(sorted), nil
	for block := range slices.Chunk(sorted, keyBlockEntries) {
		r.fences = append(r.fences, block[0])
	}
}

func (r *keyRun) encode(sorted []keyEntry) []byte {
	e := newEncoder(keyRunTag)
	e.buf = slices.Grow(e.buf, int(r.end()-r.at))
	e.ints(r.lastBatch.from, r.lastBatch.to, int64(r.lastSum), int64(len(sorted)))
	for _, entry := range sorted {
		e.ints(int64(entry))
	}
	return e.finish()
}

func decodeKeyRun(data []byte) (keyRun, []keyEntry, error) {
	d := newDecoder(keyRunTag, data)
	run := keyRun{lastBatch: span{d.int(), d.int()}, lastSum: uint32(d.int())}
	d.require(run.lastBatch.from >= 0 && run.lastBatch.from < run.lastBatch.to)
	entries := make([]keyEntry, d.count(keyEntryBytes))
	for i := range entries {
		entries[i] = keyEntry(d.int())
	}
	run.setEntries(entries)
	return run, entries, d.finish()
}

// keyIndex returns the segment's index, which may not cover anything yet.
func (s *Segment) keyIndex() (*keyIndex, error) {
	l := s.log
	l.mu.Lock()
	keys := s.keys
	l.mu.Unlock()
	if keys != nil {
		return keys, nil
	}
	l.editing.Lock()
	defer l.editing.Unlock()
	if err := l.finishEdit(); err != nil {
		return nil, err
	}
	if s.file.isRetired() {
		return nil, ErrStale
	}
	path := l.pathAt(s.base, keyIndexExt)
	_, err := l.fs.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = vfs.WriteFile(l.fs, path, nil)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if s.keys == nil && err == nil {
		s.keys = &keyIndex{file: l.store.files.handleFor(path)}
	}
	return s.keys, err
}

// retireKeys comes before the index file is unlinked. The caller holds log.editing.
func (s *Segment) retireKeys() {
	s.log.mu.Lock()
	keys := s.keys
	s.keys = nil
	s.log.mu.Unlock()
	if keys != nil {
		keys.file.retire()
	}
}

func (k *keyIndex) covered() int64 {
	if len(k.runs) == 0 {
		return 0
	}
	return k.runs[len(k.runs)-1].lastBatch.to
}

func (k *keyIndex) size() int64 {
	if len(k.runs) == 0 {
		return 0
	}
	return k.runs[len(k.runs)-1].end()
}

// catchUp extends the index until at most slack bytes of v lie beyond it, and
// returns how much it covers.
func (k *keyIndex) catchUp(ctx context.Context, v *view, slack int64) (int64, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.loaded && v.Bytes-k.covered() <= slack {
		return k.covered(), nil
	}
	builders := v.segment.log.store.keyBuilders
	if err := builders.Acquire(ctx, 1); err != nil {
		return k.covered(), err
	}
	defer builders.Release(1)
	var err error
	if !k.loaded {
		err = k.load(v)
	}
	for progress := true; err == nil && progress && v.Bytes-k.covered() > slack; {
		progress, err = k.addRun(ctx, v)
	}
	return k.covered(), err
}

// load keeps the runs of an earlier start up to the first that is torn or stale.
func (k *keyIndex) load(v *view) error {
	k.runs = nil
	err := k.file.use(func(file vfs.File) error {
		size, err := file.Size()
		for valid := true; err == nil && valid; {
			valid, err = k.loadRun(v, size)
		}
		if err == nil && size > k.size() {
			err = file.Truncate(k.size())
		}
		return err
	})
	if k.loaded = err == nil; !k.loaded {
		k.runs = nil
	}
	return err
}

func (k *keyIndex) loadRun(v *view, fileSize int64) (valid bool, err error) {
	run := keyRun{at: k.size()}
	if run.end() > fileSize {
		return false, nil
	}
	var count [8]byte
	if _, err := k.file.ReadAt(count[:], run.at+keyRunHeadBytes-8); err != nil {
		return false, err
	}
	if run.entries = int(be.Uint32(count[4:])); run.end() > fileSize {
		return false, nil
	}
	run, _, err = k.readRun(run)
	if errors.Is(err, errMalformed) || (err == nil && run.lastBatch.to > v.Bytes) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	c := v.cursor()
	defer c.close()
	header, err := c.window.headerAt(run.lastBatch.from)
	if header == nil || header.Checksum() != run.lastSum {
		return false, err
	}
	k.runs = append(k.runs, run)
	return true, nil
}

func (k *keyIndex) readRun(place keyRun) (keyRun, []keyEntry, error) {
	data := make([]byte, place.end()-place.at)
	if _, err := k.file.ReadAt(data, place.at); err != nil {
		return keyRun{}, nil, err
	}
	run, entries, err := decodeKeyRun(data)
	if err != nil {
		return keyRun{}, nil, errMalformed
	}
	run.at = place.at
	return run, entries, nil
}

// addRun indexes the next stretch of the segment. If it fails, the index covers less.
func (k *keyIndex) addRun(ctx context.Context, v *view) (progress bool, err error) {
	run, entries, err := v.gatherRun(ctx, k.covered(), func(uint32, []byte) {}, func(batch.Batch) bool { return true })
	if err != nil || run.lastBatch.to == 0 {
		return false, err
	}
	return true, k.push(v, run, entries)
}

// gatherRun reads a run's entries from pos on. It shows each key to visit, and
// ends early after a batch for which more is false.
func (v *view) gatherRun(ctx context.Context, pos int64, visit func(hash uint32, key []byte), more func(batch.Batch) bool) (
	run keyRun, entries []keyEntry, err error,
) {
	err = v.eachKey(ctx, pos, func(pos int64, key []byte) {
		hash := checksum(key)
		visit(hash, key)
		entries = append(entries, newKeyEntry(hash, pos))
	}, func(pos int64, b batch.Batch) bool {
		run.lastBatch, run.lastSum = span{pos, pos + int64(len(b))}, b.Checksum()
		return more(b) && len(entries) < keyRunEntries
	})
	return run, entries, err
}

// push writes a run that begins where the index ends. The caller holds k.mu.
func (k *keyIndex) push(v *view, run keyRun, entries []keyEntry) error {
	if err := v.segment.log.dir.admit(int64(len(entries))*keyEntryBytes, false); err != nil {
		return err
	}
	for len(k.runs) > 0 {
		top := k.runs[len(k.runs)-1]
		if top.entries > 2*len(entries) || top.entries+len(entries) > keyRunEntries {
			break
		}
		_, older, err := k.readRun(top)
		if k.runs = k.runs[:len(k.runs)-1]; err != nil {
			return err
		}
		entries = append(older, entries...)
	}
	sortByHash(entries)
	entries = slices.Compact(entries)
	run.at = k.size()
	run.setEntries(entries)
	err := k.file.use(func(file vfs.File) error {
		_, err := file.WriteAt(run.encode(entries), run.at)
		return err
	})
	if err == nil {
		k.runs = append(k.runs, run)
	}
	return err
}

// sortByHash is a stable radix sort, so the positions of one hash stay in order.
func sortByHash(entries []keyEntry) {
	from, to := entries, make([]keyEntry, len(entries))
	for shift := 32; shift < 64; shift += 8 {
		var starts [257]int
		for _, e := range from {
			starts[int(uint8(e>>shift))+1]++
		}
		for i := range 256 {
			starts[i+1] += starts[i]
		}
		for _, e := range from {
			to[starts[uint8(e>>shift)]] = e
			starts[uint8(e>>shift)]++
		}
		from, to = to, from
	}
}

// newestBefore returns the position of the last batch before pos that may hold
// a key with this hash. The index must cover the segment up to pos.
func (k *keyIndex) newestBefore(hash uint32, pos int64) (found int64, ok bool, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.covered() < pos {
		return 0, false, ErrStale
	}
	bound := newKeyEntry(hash, pos)
	var buf [keyBlockEntries * keyEntryBytes]byte
	for _, run := range slices.Backward(k.runs) {
		after, _ := slices.BinarySearch(run.fences, bound)
		if after == 0 {
			continue
		}
		first := (after - 1) * keyBlockEntries
		block := buf[:min(keyBlockEntries, run.entries-first)*keyEntryBytes]
		if _, err := k.file.ReadAt(block, run.at+keyRunHeadBytes+int64(first)*keyEntryBytes); err != nil {
			return 0, false, err
		}
		best := run.fences[after-1]
		for ; len(block) > 0 && keyEntry(be.Uint64(block)) < bound; block = block[keyEntryBytes:] {
			best = keyEntry(be.Uint64(block))
		}
		if best.hash() == hash {
			return best.position(), true, nil
		}
	}
	return 0, false, nil
}
