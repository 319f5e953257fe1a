package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/klauspost/compress/s2"
)

// Snappy comes as one raw block or in the framing of Java's xerial library:
// this header, then blocks that each follow their length. Every client reads
// the framing, so that is what the broker writes.
var xerialHeader = []byte("\x82SNAPPY\x00" + "\x00\x00\x00\x01" + "\x00\x00\x00\x01")

const (
	xerialMagicSize  = 8
	xerialBlockBytes = 32 << 10
)

// snappyBlocks takes either form apart.
type snappyBlocks struct {
	rest   []byte
	framed bool
}

func snappyBlocksOf(src []byte) snappyBlocks {
	return snappyBlocks{src, bytes.HasPrefix(src, xerialHeader[:xerialMagicSize])}
}

// next returns a block and its size once decompressed, or io.EOF.
func (b *snappyBlocks) next() (block []byte, size int, err error) {
	for b.framed && len(b.rest) >= len(xerialHeader) && bytes.HasPrefix(b.rest, xerialHeader[:xerialMagicSize]) {
		b.rest = b.rest[len(xerialHeader):]
	}
	switch {
	case len(b.rest) == 0:
		return nil, 0, io.EOF
	case !b.framed:
		block, b.rest = b.rest, nil
	case len(b.rest) < 4 || int64(binary.BigEndian.Uint32(b.rest)) > int64(len(b.rest)-4):
		return nil, 0, errors.New("a block is cut short")
	default:
		end := 4 + int(binary.BigEndian.Uint32(b.rest))
		block, b.rest = b.rest[4:end], b.rest[end:]
	}
	if size, err = s2.DecodedLen(block); err != nil {
		return nil, 0, err
	}
	// Snappy's densest element makes 64 bytes of 3.
	if size/22 > len(block) {
		return nil, 0, errors.New("a block declares more than it can hold")
	}
	return block, size, nil
}

func decompressSnappy(buf, src []byte, limit int) ([]byte, error) {
	buf = buf[:0]
	for blocks := snappyBlocksOf(src); ; {
		block, size, err := blocks.next()
		switch {
		case errors.Is(err, io.EOF):
			return buf, nil
		case err != nil:
			return nil, err
		case size > limit-len(buf):
			return nil, errTooLarge
		}
		start := len(buf)
		if start+size > cap(buf) {
			buf = append(make([]byte, 0, min(2*start+size, limit)), buf...)
		}
		buf = buf[:start+size]
		if _, err := s2.Decode(buf[start:], block); err != nil {
			return nil, err
		}
	}
}

// largestSnappyBlock stops at the first fault, which the reader will report.
func largestSnappyBlock(src []byte) (largest int) {
	for blocks := snappyBlocksOf(src); ; {
		_, size, err := blocks.next()
		if err != nil {
			return largest
		}
		largest = max(largest, size)
	}
}

// snappyReader decompresses a block at a time.
type snappyReader struct {
	blocks         snappyBlocks
	buffer, unread []byte
	err            error
}

func (r *snappyReader) Read(p []byte) (int, error) {
	for len(r.unread) == 0 && r.err == nil {
		r.unread, r.err = r.nextBlock()
	}
	if len(r.unread) == 0 {
		return 0, r.err
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (r *snappyReader) nextBlock() ([]byte, error) {
	block, size, err := r.blocks.next()
	if err != nil {
		return nil, err
	}
	r.buffer = slices.Grow(r.buffer[:0], size)
	return s2.Decode(r.buffer[:size], block)
}

func compressSnappy(dst, src []byte) []byte {
	return appendSnappyBlocks(append(dst, xerialHeader...), src)
}

func appendSnappyBlocks(dst, src []byte) []byte {
	for block := range slices.Chunk(src, xerialBlockBytes) {
		start := len(dst) + 4
		dst = slices.Grow(dst, 4+s2.MaxEncodedLen(len(block)))
		size := len(s2.EncodeSnappy(dst[start:cap(dst)], block))
		dst = binary.BigEndian.AppendUint32(dst, uint32(size))[:start+size]
	}
	return dst
}

// snappyWriter ends a block with each write, so it should be given large ones.
type snappyWriter struct {
	w       io.Writer
	pending []byte
}

func newSnappyWriter(w io.Writer) *snappyWriter {
	return &snappyWriter{w: w, pending: slices.Clone(xerialHeader)}
}

func (w *snappyWriter) Write(p []byte) (int, error) {
	out := appendSnappyBlocks(w.pending, p)
	w.pending = out[:0]
	if _, err := w.w.Write(out); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (w *snappyWriter) Close() error { return nil }
