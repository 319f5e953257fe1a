package batch

import (
	"errors"
	"iter"
	"sync"
)

// maxStoredBytes bounds a stored batch's decompressed records. It is far above
// MaxDecodedBytes, since imported batches never passed Admit.
const maxStoredBytes = 1 << 30

// Reader decodes batches, ordinary ones without allocating. The zero value is ready.
//
//	for r.Reset(b); r.Next(); {
//		use(r.Record)
//	}
//	return r.Err()
//
// A batch of more than maxWholeBytes once decompressed is streamed. From its first
// Next to its last, the Reader then holds one of a few slots that others may be
// waiting for; a caller that stops early should Close it.
type Reader struct {
	// Record and its bytes are valid from a true Next until the next call.
	Record Record
	// KeysOnly spares the memory of huge records. It lets the Reader cut a Value
	// short, though never to nil, and leave out the headers.
	KeysOnly bool

	batch Batch
	body  []byte // the records, decompressed; when streamed, the current one
	err   error

	streamed bool
	limit    int
	stream   *stream // nil before the first record and after the last
	ended    bool
	// shapeOnly is KeysOnly, and lets a key be cut short too.
	shapeOnly bool
	// omitted is how many of the current record's bytes were left out.
	omitted int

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

// Streamed reports whether the batch is too large for Body and Keys.
func (r *Reader) Streamed() bool { return r.streamed }

// Body returns the batch's records, decompressed, or nil if they are streamed.
// They are valid until the next Reset.
func (r *Reader) Body() []byte {
	if r.streamed {
		return nil
	}
	return r.body
}

// Resume starts on b again, given what Body returned for it.
func (r *Reader) Resume(b Batch, body []byte) {
	r.batch, r.body, r.err, r.anyOrder = b, body, nil, false
	r.streamed, r.limit = body == nil && b.Codec() != None, maxStoredBytes
	r.baseOffset, r.baseTimestampMs = b.BaseOffset(), b.BaseTimestampMs()
	r.lastDelta, r.appendTime = int64(b.LastOffsetDelta()), b.LogAppendTime()
	r.Rewind()
}

func (r *Reader) reset(b Batch, limit int) {
	r.Resume(b, b[HeaderSize:])
	codec := b.Codec()
	if codec == None || len(r.body) == 0 {
		return
	}
	switch body, err := codec.decompress(r.decompressed, r.body, maxWholeBytes); {
	case errors.Is(err, errTooLarge):
		r.body, r.streamed, r.limit = nil, true, limit
	case err != nil:
		r.body, r.left, r.err = nil, 0, corrupt("its records cannot be decompressed as %v: %w", codec, err)
	default:
		r.body, r.decompressed = body, body
	}
}

// Rewind goes back to the first record. Only a streamed batch is decompressed again.
func (r *Reader) Rewind() {
	r.closeStream()
	r.left, r.at, r.Record.Offset = r.batch.Count(), 0, r.baseOffset-1
	r.ended, r.omitted = false, 0
	if r.err != nil {
		r.left = 0
	}
}

// Close gives up the rest of the batch. The Reader can be Reset afterwards.
func (r *Reader) Close() {
	r.closeStream()
	r.left, r.at, r.ended = 0, len(r.body), true
}

func (r *Reader) closeStream() {
	if r.stream == nil {
		return
	}
	if r.streamed {
		r.body = nil
	}
	r.Record.Key, r.Record.Value, r.Record.headers = nil, nil, nil
	r.stream.close()
	r.stream = nil
}

// pull makes the next record of a streamed batch the whole body.
func (r *Reader) pull() bool {
	if r.ended || r.err != nil {
		return false
	}
	var err error
	if r.stream == nil {
		if r.stream, err = openStream(r.batch, r.limit); err != nil {
			return r.fail(err)
		}
	}
	if r.left <= 0 {
		if err := r.stream.end(); err != nil {
			return r.fail(err)
		}
		r.Close()
		return false
	}
	if r.body, r.omitted, err = r.stream.next(r.detail()); err != nil {
		return r.fail(err)
	}
	r.at = 0
	return true
}

func (r *Reader) detail() detail {
	switch {
	case r.shapeOnly:
		return shapeOnly
	case r.KeysOnly:
		return keyOnly
	}
	return everything
}

// Next moves to the next record. After a false one, check Err.
func (r *Reader) Next() bool {
	if r.streamed && !r.pull() {
		return false
	}
	if r.left <= 0 {
		return r.err == nil && r.at != len(r.body) && r.fail(errAfterLast)
	}
	size, at := varint(r.body, r.at)
	if size < 0 || size > int64(len(r.body)-at) {
		return r.fail(errRunsPast)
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
		return r.fail(errFieldsFit)
	}
	offset := r.baseOffset + Offset(offsetDelta)
	if (offset <= r.Record.Offset || offsetDelta > r.lastDelta) && !r.anyOrder {
		return r.fail(errDisorder)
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
	if r.streamed && !r.pull() {
		return
	}
	size, at := varint(r.body, r.at)
	if size < 0 || size > int64(len(r.body)-at) {
		r.fail(errRunsPast)
		return
	}
	r.at = at + int(size)
	r.left--
}

func (r *Reader) fail(cause error) bool {
	r.closeStream()
	r.left, r.err = 0, corrupt("%w", cause)
	return false
}

// Err returns what stopped Next early, if anything did.
func (r *Reader) Err() error { return r.err }

var readers = sync.Pool{New: func() any { return new(Reader) }}

// release returns r to the pool, which must not keep the caller's batch alive.
func (r *Reader) release() {
	r.closeStream()
	if max(cap(r.decompressed), cap(r.filtered)) <= maxWholeBytes {
		*r = Reader{decompressed: r.decompressed, filtered: r.filtered}
		readers.Put(r)
	}
}

// Records yields b's records, each valid until the next, and then any error.
func (b Batch) Records() iter.Seq2[*Record, error] { return b.records(false) }

// KeysOnly is Records for a caller that needs no values: see Reader.KeysOnly.
func (b Batch) KeysOnly() iter.Seq2[*Record, error] { return b.records(true) }

func (b Batch) records(keysOnly bool) iter.Seq2[*Record, error] {
	return func(yield func(*Record, error) bool) {
		r := readers.Get().(*Reader)
		r.KeysOnly = keysOnly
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
