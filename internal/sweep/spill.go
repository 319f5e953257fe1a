package sweep

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math/bits"
	"slices"
	"unsafe"

	"github.com/winnow/winnow/internal/vfs"
)

const (
	// An entry is stored as its digest, and how far it lies below the last one of its block.
	maxEntryBytes = digestBytes + binary.MaxVarintLen64
	// runBlocks are read back at a time.
	runBlocks = 4
	// bucketEntries is the size to aim for: such a bucket's table fits a cache.
	bucketEntries = 1 << 17
	maxBuckets    = 256
	maxBlockBytes = 32 << 10
	minBlockBytes = 1 << 10
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// spill sorts entries into buckets by digest, keeping their order, in one
// unlinked file. The digests say nothing without the sweep's secret, which is
// never stored.
type spill struct {
	open        func() (vfs.File, error)
	bufferBytes int64
	expected    ordinal // at most this many entries come before the next call of next

	file    vfs.File
	size    int64
	depth   int // of the buckets being filled; each depth uses other bits of the digest
	filling []bucket
	buffers []blockBuffer // one for each of filling
	release func()        // frees the buffers
	ready   []bucket
}

type bucket struct {
	blocks  []block
	entries ordinal
	depth   int
}

type blockBuffer struct {
	data    []byte
	last    ordinal
	entries ordinal
}

// block has a checksum, because a wrong ordinal would mark a live record.
type block struct {
	position int64
	size     int32
	checksum uint32
}

func (s *spill) add(entries []entry) error {
	if s.filling == nil {
		s.begin()
	}
	s.prefetchBuffers(len(entries) / len(s.filling) * (digestBytes + 2))
	for _, e := range entries {
		i := share(bits.RotateLeft64(e.lo, 8*s.depth), len(s.filling))
		buffer := &s.buffers[i]
		data := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(buffer.data, e.hi), e.lo)
		data = binary.AppendUvarint(data, uint64(buffer.last-e.ordinal))
		buffer.data, buffer.last = buffer.data[:len(data)], e.ordinal
		if buffer.entries++; len(data)+maxEntryBytes > cap(data) {
			if err := s.flush(i); err != nil {
				return err
			}
		}
	}
	return nil
}

// prefetchBuffers fetches the next bytes of each buffer. They are too many for the
// processor to follow, and another core wrote them last.
func (s *spill) prefetchBuffers(bytes int) {
	const line = 64
	for i := range s.filling {
		data := s.buffers[i].data
		for ahead := data[len(data):min(len(data)+bytes+line, cap(data))]; len(ahead) > line; ahead = ahead[min(2*line, len(ahead)):] {
			prefetch(unsafe.Pointer(&ahead[0]), unsafe.Pointer(&ahead[line]))
		}
	}
}

func (s *spill) begin() {
	if s.buffers == nil {
		count := max(min(int64(s.expected/bucketEntries), s.bufferBytes/minBlockBytes, maxBuckets), 4)
		blockBytes := min(max(s.bufferBytes/count, minBlockBytes), maxBlockBytes)
		var memory []byte
		memory, s.release = allocate[byte](int(count * blockBytes))
		for data := range slices.Chunk(memory, int(blockBytes)) {
			s.buffers = append(s.buffers, blockBuffer{data: data[:0]})
		}
	}
	s.filling = make([]bucket, min(int(s.expected/bucketEntries)+4, len(s.buffers)))
}

func (s *spill) flush(i int) (err error) {
	if s.file == nil {
		if s.file, err = s.open(); err != nil {
			return err
		}
	}
	buffer, b := s.buffers[i].data, &s.filling[i]
	if _, err := s.file.WriteAt(buffer, s.size); err != nil {
		return err
	}
	b.blocks = append(b.blocks, block{s.size, int32(len(buffer)), crc32.Checksum(buffer, castagnoli)})
	b.entries += s.buffers[i].entries
	b.depth = s.depth
	s.size += int64(len(buffer))
	s.buffers[i] = blockBuffer{data: buffer[:0]}
	return nil
}

// seal makes the buckets being filled ready to be judged.
func (s *spill) seal() error {
	for i := range s.filling {
		if s.buffers[i].entries > 0 {
			if err := s.flush(i); err != nil {
				return err
			}
		}
		if s.filling[i].entries > 0 {
			s.ready = append(s.ready, s.filling[i])
		}
	}
	s.filling = nil
	return nil
}

// takeUpTo takes all ready buckets that have no more than entries.
func (s *spill) takeUpTo(entries ordinal) (taken []bucket) {
	s.ready = slices.DeleteFunc(s.ready, func(b bucket) bool {
		if b.entries <= entries {
			taken = append(taken, b)
		}
		return b.entries <= entries
	})
	return taken
}

// next takes a ready bucket. What is added from then on must come from it.
func (s *spill) next() bucket {
	b := s.ready[len(s.ready)-1]
	s.ready = s.ready[:len(s.ready)-1]
	s.depth, s.expected = b.depth+1, b.entries
	return b
}

// following returns the blocks of the bucket that next is likely to take.
func (s *spill) following() []block {
	if len(s.ready) == 0 {
		return nil
	}
	return s.ready[len(s.ready)-1].blocks
}

// prefetch has the disk read one of parts parts of blocks. That matters once the
// spill has left the page cache, as a bucket's blocks lie far apart.
func (s *spill) prefetch(blocks []block, part, parts int) {
	for _, b := range blocks[part*len(blocks)/parts : (part+1)*len(blocks)/parts] {
		vfs.Prefetch(s.file, b.position, int64(b.size))
	}
}

type blockReader struct {
	data    []byte
	entries []entry
}

// read returns entries that are valid until the next read.
func (r *blockReader) read(file vfs.File, blocks []block) ([]entry, error) {
	entries := r.entries[:0]
	for _, b := range blocks {
		r.data = slices.Grow(r.data[:0], int(b.size))[:b.size]
		if _, err := file.ReadAt(r.data, b.position); err != nil {
			return nil, err
		}
		if crc32.Checksum(r.data, castagnoli) != b.checksum {
			return nil, errors.New("a block of spilled keys came back changed")
		}
		for rest, last := r.data, ordinal(0); len(rest) > 0; {
			below, size := binary.Uvarint(rest[digestBytes:])
			last -= ordinal(below)
			entries = append(entries, entry{digest{binary.LittleEndian.Uint64(rest), binary.LittleEndian.Uint64(rest[8:])}, last})
			rest = rest[digestBytes+size:]
		}
	}
	r.entries = entries
	return entries, nil
}

func (s *spill) close() {
	if s.release != nil {
		s.release()
	}
	if s.file != nil {
		_ = s.file.Close() // nothing in it is needed again
	}
}
