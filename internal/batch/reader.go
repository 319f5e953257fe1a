package batch

import (
	"iter"
	"sync"
)

const (
	// maxStoredBytes bounds a stored batch's decompressed records. It is far
	// above MaxDecodedBytes, since imported batches never passed Admit.
	maxStoredBytes = 1 << 30
	// maxPooledBytes keeps one huge batch from pinning its buffer.
	maxPooledBytes = 4 << 20
)

// Reader decodes batches without allocating. The zero value is ready.
//
//	for r.Reset(b); r.Next(); {
//		use(r.Record)
//	}
//	return r.Err()
type Reader struct {
	// Record is valid after a true Next; its bytes, until the next Reset.
	Record Record

	batch Batch
	body  []byte // the records, decompressed
	err   error

	baseOffset      Offset
	baseTimestampMs int64
	lastDelta       int64
	appendTime      bool
	anyOrder        bool // Admit renumbers records, so it takes any offsets

	left      int32
	start, at int // the current record is body[start:at]
	contentAt int // where its key begins
	createdMs int64

	decompressed []byte
	filtered     []byte
}

// Reset starts on b, which must be whole and must not change while it is read.
func (r *Reader) Reset(b Batch) { r.reset(b, maxStoredBytes) }

// Body returns the batch's records, decompressed. They are valid until the next Reset.
func (r *Reader) Body() []byte { return r.body }

// Resume starts on b again, given what Body returned for it.
func (r *Reader) Resume(b Batch, body []byte) {
	r.batch, r.body, r.err, r.anyOrder = b, body, nil, false
	r.baseOffset, r.baseTimestampMs = b.BaseOffset(), b.BaseTimestampMs()
	r.lastDelta, r.appendTime = int64(b.LastOffsetDelta()), b.LogAppendTime()
	r.Rewind()
}

func (r *Reader) reset(b Batch, limit int) {
	r.Resume(b, b[HeaderSize:])
	if codec := b.Codec(); codec != None && len(r.body) > 0 {
		body, err := codec.decompress(r.decompressed, r.body, limit)
		if err != nil {
			r.body, r.left, r.err = nil, 0, corrupt("its records cannot be decompressed as %v: %w", codec, err)
		} else {
			r.body, r.decompressed = body, body
		}
	}
}

// Rewind goes back to the first record, without decompressing again.
func (r *Reader) Rewind() {
	r.left, r.at, r.Record.Offset = r.batch.Count(), 0, r.baseOffset-1
	if r.err != nil {
		r.left = 0
	}
}

// Next moves to the next record. After a false one, check Err.
func (r *Reader) Next() bool {
	if r.left <= 0 {
		return r.err == nil && r.at != len(r.body) && r.fail("it has bytes after its last record")
	}
	size, at := varint(r.body, r.at)
	if size < 0 || size > int64(len(r.body)-at) {
		return r.fail("a record runs past its end")
	}
	record := r.body[:at+int(size)]
	timestampDelta, at := varint(record, at+1) // after the unused attributes
	offsetDelta, at := varint(record, at)
	r.contentAt = at
	size, at = varint(record, at)
	r.Record.Key, at = field(record, at, size)
	size, at = varint(record, at)
	r.Record.Value, at = field(record, at, size)
	if at >= len(record) {
		return r.fail("a record's fields do not fit its length")
	}
	offset := r.baseOffset + Offset(offsetDelta)
	if (offset <= r.Record.Offset || offsetDelta > r.lastDelta) && !r.anyOrder {
		return r.fail("its records' offsets are out of order")
	}
	r.createdMs = r.baseTimestampMs + timestampDelta
	r.Record.Offset, r.Record.TimestampMs, r.Record.headers = offset, r.createdMs, record[at:]
	if r.appendTime {
		r.Record.TimestampMs = r.batch.MaxTimestampMs()
	}
	r.start, r.at = r.at, len(record)
	r.left--
	return true
}

// skip passes over a record by its length alone.
func (r *Reader) skip() {
	size, at := varint(r.body, r.at)
	if size < 0 || size > int64(len(r.body)-at) {
		r.fail("a record runs past its end")
		return
	}
	r.at = at + int(size)
	r.left--
}

func (r *Reader) fail(why string) bool {
	r.left, r.err = 0, corrupt("%s", why)
	return false
}

// Err returns what stopped Next early, if anything did.
func (r *Reader) Err() error { return r.err }

var readers = sync.Pool{New: func() any { return new(Reader) }}

// release returns r to the pool, which must not keep the caller's batch alive.
func (r *Reader) release() {
	if max(cap(r.decompressed), cap(r.filtered)) <= maxPooledBytes {
		*r = Reader{decompressed: r.decompressed, filtered: r.filtered}
		readers.Put(r)
	}
}

// Records yields b's records, each valid until the next, and then any error.
func (b Batch) Records() iter.Seq2[*Record, error] {
	return func(yield func(*Record, error) bool) {
		r := readers.Get().(*Reader)
		defer r.release()
		for r.Reset(b); r.Next(); {
			if !yield(&r.Record, nil) {
				return
			}
		}
		if r.err != nil {
			yield(nil, r.err)
		}
	}
}
