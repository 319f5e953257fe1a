package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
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

func decompressSnappy(buf, src []byte, limit int) ([]byte, error) {
	buf = buf[:0]
	if !bytes.HasPrefix(src, xerialHeader[:xerialMagicSize]) {
		return appendSnappyBlock(buf, src, limit)
	}
	for len(src) > 0 {
		if len(src) >= len(xerialHeader) && bytes.HasPrefix(src, xerialHeader[:xerialMagicSize]) {
			src = src[len(xerialHeader):]
			continue
		}
		if len(src) < 4 || int64(binary.BigEndian.Uint32(src)) > int64(len(src)-4) {
			return nil, errors.New("a block is cut short")
		}
		end := 4 + int(binary.BigEndian.Uint32(src))
		var err error
		if buf, err = appendSnappyBlock(buf, src[4:end], limit); err != nil {
			return nil, err
		}
		src = src[end:]
	}
	return buf, nil
}

func appendSnappyBlock(buf, block []byte, limit int) ([]byte, error) {
	size, err := s2.DecodedLen(block)
	if err != nil {
		return nil, err
	}
	// Snappy's densest element makes 64 bytes of 3.
	if size/22 > len(block) {
		return nil, errors.New("a block declares more than it can hold")
	}
	if size > limit-len(buf) {
		return nil, errTooLarge
	}
	start := len(buf)
	buf = slices.Grow(buf, size)[:start+size]
	_, err = s2.Decode(buf[start:], block)
	return buf, err
}

func compressSnappy(dst, src []byte) []byte {
	dst = append(dst, xerialHeader...)
	for block := range slices.Chunk(src, xerialBlockBytes) {
		start := len(dst) + 4
		dst = slices.Grow(dst, 4+s2.MaxEncodedLen(len(block)))
		size := len(s2.EncodeSnappy(dst[start:cap(dst)], block))
		dst = binary.BigEndian.AppendUint32(dst, uint32(size))[:start+size]
	}
	return dst
}
