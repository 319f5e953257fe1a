package sweep

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math/bits"
	"slices"

	"github.com/winnow/winnow/internal/vfs"
)

const (
	entryBytes = digestBytes + 8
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
	buffers [][]byte // one for each of filling
	ready   []bucket
	scratch []byte
}

type bucket struct {
	blocks  []block
	entries ordinal
	depth   int
}

// block has a checksum, because a wrong ordinal would mark a live record.
type block struct {
	position int64
	size     int32
	checksum uint32
}

func (s *spill) add(e entry) error {
	if s.filling == nil {
		s.begin()
	}
	i := share(bits.RotateLeft64(e.lo, 8*s.depth), len(s.filling))
	buffer := s.buffers[i]
	at := len(buffer)
	buffer = buffer[:at+entryBytes]
	binary.LittleEndian.PutUint64(buffer[at:], e.hi)
	binary.LittleEndian.PutUint64(buffer[at+8:], e.lo)
	binary.LittleEndian.PutUint64(buffer[at+16:], uint64(e.ordinal))
	s.buffers[i] = buffer
	if len(buffer)+entryBytes > cap(buffer) {
		return s.flush(i)
	}
	return nil
}

func (s *spill) begin() {
	if s.buffers == nil {
		count := max(min(int64(s.expected/bucketEntries), s.bufferBytes/minBlockBytes, maxBuckets), 4)
		for range count {
			s.buffers = append(s.buffers, make([]byte, 0, min(max(s.bufferBytes/count, minBlockBytes), maxBlockBytes)))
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
	buffer, b := s.buffers[i], &s.filling[i]
	if _, err := s.file.WriteAt(buffer, s.size); err != nil {
		return err
	}
	b.blocks = append(b.blocks, block{s.size, int32(len(buffer)), crc32.Checksum(buffer, castagnoli)})
	b.entries += ordinal(len(buffer) / entryBytes)
	b.depth = s.depth
	s.size += int64(len(buffer))
	s.buffers[i] = buffer[:0]
	return nil
}

// next closes the buckets being filled, and takes one that is still to be judged.
func (s *spill) next() (bucket, bool, error) {
	for i := range s.filling {
		if len(s.buffers[i]) > 0 {
			if err := s.flush(i); err != nil {
				return bucket{}, false, err
			}
		}
		if s.filling[i].entries > 0 {
			s.ready = append(s.ready, s.filling[i])
		}
	}
	s.filling = nil
	if len(s.ready) == 0 {
		return bucket{}, false, nil
	}
	b := s.ready[len(s.ready)-1]
	s.ready = s.ready[:len(s.ready)-1]
	s.depth, s.expected = b.depth+1, b.entries
	return b, true, nil
}

// read decodes a block into the storage of entries.
func (s *spill) read(entries []entry, b block) ([]entry, error) {
	s.scratch = slices.Grow(s.scratch[:0], int(b.size))[:b.size]
	if _, err := s.file.ReadAt(s.scratch, b.position); err != nil {
		return nil, err
	}
	if crc32.Checksum(s.scratch, castagnoli) != b.checksum {
		return nil, errors.New("a block of spilled keys came back changed")
	}
	entries = entries[:0]
	for rest := s.scratch; len(rest) >= entryBytes; rest = rest[entryBytes:] {
		entries = append(entries, entry{
			digest{binary.LittleEndian.Uint64(rest), binary.LittleEndian.Uint64(rest[8:])},
			ordinal(binary.LittleEndian.Uint64(rest[16:])),
		})
	}
	return entries, nil
}

func (s *spill) close() {
	if s.file != nil {
		_ = s.file.Close() // nothing in it is needed again
	}
}
