package batch

import "encoding/binary"

// Record is one record of a batch. Its slices point into the batch or into the
// Reader that decoded it. A nil Key or Value is null; an empty one is not.
type Record struct {
	Offset      Offset
	TimestampMs int64
	Key, Value  []byte

	headers []byte // still encoded, from their count on
}

// Header is one of a record's headers.
type Header struct {
	Key   string
	Value []byte
}

// Tombstone reports whether the record deletes a key: it has one, and a null value.
func (r *Record) Tombstone() bool { return r.Value == nil && r.Key != nil }

// Size is that of the key, the value and the encoded headers.
func (r *Record) Size() int { return len(r.Key) + len(r.Value) + len(r.headers) }

// Headers decodes the record's headers. Their values share the record's bytes.
func (r *Record) Headers() []Header {
	var headers []Header
	r.eachHeader(func(key, value []byte) { headers = append(headers, Header{string(key), value}) })
	return headers
}

func (r *Record) headerCount() int64 {
	count, _ := varint(r.headers, 0)
	return count
}

// eachHeader reports whether the headers are well formed and fill the record.
func (r *Record) eachHeader(visit func(key, value []byte)) bool {
	count, at := varint(r.headers, 0)
	for ; count > 0 && at <= len(r.headers); count-- {
		var key, value []byte
		size, next := varint(r.headers, at)
		key, at = field(r.headers, next, size)
		size, next = varint(r.headers, at)
		value, at = field(r.headers, next, size)
		if key == nil || at > len(r.headers) {
			return false
		}
		visit(key, value)
	}
	return count == 0 && at == len(r.headers)
}

// varint decodes the zigzag number at buf[at:] and returns the position after
// it. On failure that position is past the end of buf, which fails every later
// read too, so a run of reads needs one check.
func varint(buf []byte, at int) (int64, int) {
	var u uint64
	for shift := uint(0); uint(at) < uint(len(buf)) && shift < 64; shift += 7 {
		c := buf[at]
		at++
		u |= uint64(c&0x7f) << (shift & 63)
		if c < 0x80 {
			return int64(u>>1) ^ -int64(u&1), at
		}
	}
	return 0, len(buf) + 1
}

// field returns size bytes at buf[at:], or nil for a negative size, and fails as
// varint does. The two are apart so that each is small enough to be inlined.
func field(buf []byte, at int, size int64) ([]byte, int) {
	if size < 0 {
		return nil, at
	}
	if size > int64(len(buf)-at) {
		return nil, len(buf) + 1
	}
	end := at + int(size)
	return buf[at:end:end], end
}

func appendField(dst, value []byte) []byte {
	if value == nil {
		return binary.AppendVarint(dst, -1)
	}
	return append(binary.AppendVarint(dst, int64(len(value))), value...)
}

// appendRecord encodes a record whose key, value and headers are already in content.
func appendRecord(dst []byte, timestampDelta, offsetDelta int64, content []byte) []byte {
	return append(appendLead(dst, timestampDelta, offsetDelta, len(content)), content...)
}

// maxLeadSize covers a record's length, its attributes and its two deltas.
const maxLeadSize = 1 + 3*binary.MaxVarintLen64

// appendLead encodes what comes before a record's key.
func appendLead(dst []byte, timestampDelta, offsetDelta int64, contentSize int) []byte {
	var lead [1 + 2*binary.MaxVarintLen64]byte // attributes and the two deltas
	size := 1 + binary.PutVarint(lead[1:], timestampDelta)
	size += binary.PutVarint(lead[size:], offsetDelta)
	return append(binary.AppendVarint(dst, int64(size+contentSize)), lead[:size]...)
}
