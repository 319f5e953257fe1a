package storage

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
)

var (
	be         = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	errMalformed = errors.New("the file is damaged")
)

func checksum(data []byte) uint32 { return crc32.Checksum(data, castagnoli) }

// Winnow's own files share one envelope: a 4-byte tag, a 2-byte version, the
// body, and a CRC-32C of all that. Numbers in the body are 8 bytes wide.
const (
	envelopeHead = 6
	envelopeTail = 4
)

type encoder struct{ buf []byte }

// versionOf returns the version in which a kind of file is written. Every earlier
// one is read too.
func versionOf(tag string) uint16 {
	if tag == summaryTag || tag == seenTag {
		return 2
	}
	return 1
}

func newEncoder(tag string) *encoder {
	return &encoder{be.AppendUint16([]byte(tag), versionOf(tag))}
}

func (e *encoder) ints(values ...int64) {
	for _, v := range values {
		e.buf = be.AppendUint64(e.buf, uint64(v))
	}
}

func (e *encoder) bytes(data []byte) {
	e.ints(int64(len(data)))
	e.buf = append(e.buf, data...)
}

func (e *encoder) finish() []byte { return be.AppendUint32(e.buf, checksum(e.buf)) }

// decoder reads zeros after its first error, which finish reports.
type decoder struct {
	version uint16
	rest    []byte
	err     error
}

func newDecoder(tag string, data []byte) *decoder {
	end := len(data) - envelopeTail
	if end < envelopeHead || string(data[:len(tag)]) != tag || be.Uint32(data[end:]) != checksum(data[:end]) {
		return &decoder{err: errMalformed}
	}
	version := be.Uint16(data[len(tag):])
	if version < 1 || version > versionOf(tag) {
		return &decoder{err: fmt.Errorf("the file has version %d, which needs a newer Winnow", version)}
	}
	return &decoder{version: version, rest: data[envelopeHead:end]}
}

func (d *decoder) require(ok bool) {
	if !ok && d.err == nil {
		d.rest, d.err = nil, errMalformed
	}
}

func (d *decoder) int() int64 {
	if d.require(len(d.rest) >= 8); d.err != nil {
		return 0
	}
	v := be.Uint64(d.rest)
	d.rest = d.rest[8:]
	return int64(v)
}

// count reads the length of a list whose items take at least itemBytes each.
func (d *decoder) count(itemBytes int) int {
	n := d.int()
	if d.require(n >= 0 && n <= int64(len(d.rest)/itemBytes)); d.err != nil {
		return 0
	}
	return int(n)
}

func (d *decoder) bytes() []byte {
	n := d.count(1)
	data := d.rest[:n]
	d.rest = d.rest[n:]
	return data
}

func (d *decoder) finish() error {
	d.require(len(d.rest) == 0)
	return d.err
}

func intOf(b bool) int64 {
	if b {
		return 1
	}
	return 0
}
