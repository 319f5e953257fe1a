package batch

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"runtime"
)

// streamBufferBytes is the largest record that a stream reads in place.
const streamBufferBytes = 256 << 10

// detail is how much of a record beyond streamBufferBytes its reader needs.
type detail int8

const (
	everything detail = iota
	// keyOnly still tells a null value from others, and sound headers from malformed ones.
	keyOnly
	// shapeOnly leaves out the key's bytes too.
	shapeOnly
)

var (
	errRunsPast  = errors.New("a record runs past its end")
	errFieldsFit = errors.New("a record's fields do not fit its length")
	errAfterLast = errors.New("it has bytes after its last record")
	errDisorder  = errors.New("its records' offsets are out of order")
)

// stream reads the records of a batch that is too large to decompress at once.
// It holds slots until it is closed, or else until it is collected.
type stream struct {
	codec  Codec
	window int
	in     *bufio.Reader
	done   func()
	// room is how many more bytes the records may have.
	room int
	// left is how much of the current record is unread.
	left   int
	buffer []byte

	slots   *reservation
	cleanup runtime.Cleanup
}

// openStream fails with errTooLarge once the records declare more than limit bytes.
func openStream(b Batch, limit int) (*stream, error) {
	s := &stream{codec: b.Codec(), room: limit}
	s.window = s.codec.windowBytes(b[HeaderSize:])
	if s.window > limit {
		return nil, fmt.Errorf("%d bytes of it must be decompressed at once; the limit is %d", s.window, limit)
	}
	s.slots = reserve()
	s.cleanup = runtime.AddCleanup(s, func(slots *reservation) { go slots.release() }, s.slots)
	if s.window > maxWindowBytes {
		s.slots.addOversize(s.window)
	}
	source, done, err := s.codec.newReader(b[HeaderSize:], s.window)
	s.in, s.done = bufio.NewReaderSize(source, streamBufferBytes), done
	if err != nil {
		s.close()
		return nil, s.describe(err)
	}
	return s, nil
}

func (s *stream) close() {
	s.cleanup.Stop()
	s.done()
	slots := s.slots
	*s = stream{}
	slots.release()
}

// describe tells records that end too soon from a fault of the codec.
func (s *stream) describe(err error) error {
	if errors.Is(err, io.EOF) {
		return errRunsPast
	}
	return fmt.Errorf("its records cannot be decompressed as %v: %w", s.codec, err)
}

// begin starts on the next record, and returns its size without reading it. The
// record's length, which comes first, is part of that.
func (s *stream) begin() (int, error) {
	ahead, err := s.in.Peek(binary.MaxVarintLen64)
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, s.describe(err)
	}
	size, at := varint(ahead, 0)
	switch {
	case size < 0 || at > len(ahead):
		return 0, errRunsPast
	case size > int64(s.room-at):
		return 0, errTooLarge
	}
	s.left = at + int(size)
	s.room -= s.left
	return s.left, nil
}

// next returns the next record, encoded and valid until the next call, and how
// many bytes of its key, value and headers it has left out.
func (s *stream) next(wanted detail) (record []byte, omitted int, err error) {
	size, err := s.begin()
	switch {
	case err != nil:
		return nil, 0, err
	case size <= streamBufferBytes:
		if record, err = s.in.Peek(size); err != nil {
			return nil, 0, s.describe(err)
		}
		return record, 0, s.skip(size)
	case wanted == everything:
		s.buffer = s.buffer[:0]
		err = s.load(size)
		return s.buffer, 0, err
	}
	return s.abridge(wanted)
}

// end checks that nothing follows, and lets the codec check its own sums.
func (s *stream) end() error {
	switch _, err := s.in.Peek(1); {
	case err == nil:
		return errAfterLast
	case errors.Is(err, io.EOF):
		return nil
	default:
		return s.describe(err)
	}
}

// lead reads what comes before a record's key.
func (s *stream) lead() (timestampDelta, offsetDelta int64, err error) {
	if _, err = s.varint(); err == nil {
		err = s.skip(1) // the unused attributes
	}
	if err == nil {
		timestampDelta, err = s.varint()
	}
	if err == nil {
		offsetDelta, err = s.varint()
	}
	return timestampDelta, offsetDelta, err
}

// abridge reads a record, and returns a short one that stands in for it.
func (s *stream) abridge(wanted detail) (record []byte, omitted int, err error) {
	timestampDelta, offsetDelta, err := s.lead()
	if err != nil {
		return nil, 0, err
	}
	// The lead is put in last, so that a huge key is not copied.
	contentSize := s.left
	s.buffer = append(s.buffer[:0], make([]byte, maxLeadSize)...)
	if err := s.abridgeField(wanted == keyOnly); err != nil {
		return nil, 0, err
	}
	if err := s.abridgeField(false); err != nil {
		return nil, 0, err
	}
	if err := s.abridgeHeaders(); err != nil {
		return nil, 0, err
	}
	kept := len(s.buffer) - maxLeadSize
	lead := appendLead(nil, timestampDelta, offsetDelta, kept)
	record = s.buffer[maxLeadSize-len(lead):]
	copy(record, lead)
	return record, contentSize - kept, nil
}

// shortFieldBytes is the most that Stats and Marker look at.
const shortFieldBytes = 8

// abridgeField keeps a field that is null or short, or else its first bytes.
func (s *stream) abridgeField(keep bool) error {
	size, err := s.fieldSize()
	if err != nil {
		return err
	}
	kept := size
	if !keep {
		kept = min(size, shortFieldBytes)
	}
	s.buffer = binary.AppendVarint(s.buffer, int64(kept))
	if err := s.load(max(kept, 0)); err != nil {
		return err
	}
	return s.skip(size - kept)
}

// abridgeHeaders leaves no headers if they are sound and within MaxHeaders, and
// otherwise only their count, which no reader takes for sound.
func (s *stream) abridgeHeaders() error {
	if s.left == 0 {
		return errFieldsFit
	}
	count, err := s.varint()
	sound := count >= 0 && count <= MaxHeaders
	for i := int64(0); sound && err == nil && i < 2*count; i++ {
		var size int
		if size, err = s.fieldSize(); err == nil {
			sound = size >= 0 || i%2 == 1 // A name is never null.
			err = s.skip(max(size, 0))
		}
	}
	switch {
	case err != nil && !errors.Is(err, errFieldsFit):
		return err
	case err == nil && sound && s.left == 0:
		count = 0
	case count == 0:
		count = -1
	}
	s.buffer = binary.AppendVarint(s.buffer, count)
	return s.skip(s.left)
}

// The following read within the current record.

func (s *stream) varint() (int64, error) {
	ahead, err := s.in.Peek(min(s.left, binary.MaxVarintLen64))
	if err != nil {
		return 0, s.describe(err)
	}
	value, size := varint(ahead, 0)
	if size > len(ahead) {
		return 0, errFieldsFit
	}
	return value, s.skip(size)
}

// fieldSize is -1 for a field that is null.
func (s *stream) fieldSize() (int, error) {
	size, err := s.varint()
	if err == nil && size > int64(s.left) {
		err = errFieldsFit
	}
	return int(max(size, -1)), err
}

func (s *stream) skip(size int) error {
	if size > s.left {
		return errFieldsFit
	}
	s.left -= size
	if _, err := s.in.Discard(size); err != nil {
		return s.describe(err)
	}
	return nil
}

// load appends the next size bytes to the buffer.
func (s *stream) load(size int) error {
	// What abridge may append after a key must fit without a copy.
	const slack = 2*binary.MaxVarintLen64 + shortFieldBytes
	start := len(s.buffer)
	if start+size > cap(s.buffer) {
		capacity := start + size + slack
		if capacity > maxWholeBytes {
			// Doubling bounds what ever larger records leave to the collector.
			capacity = max(capacity, min(2*cap(s.buffer), capacity+s.room))
			s.slots.addOversize(capacity)
		}
		s.buffer = append(make([]byte, 0, capacity), s.buffer...)
	}
	s.buffer, s.left = s.buffer[:start+size], s.left-size
	if _, err := io.ReadFull(s.in, s.buffer[start:]); err != nil {
		return s.describe(err)
	}
	return nil
}

// copyTo writes the rest of the record to w.
func (s *stream) copyTo(w io.Writer) error {
	for s.left > 0 {
		piece, err := s.in.Peek(min(s.left, streamBufferBytes))
		if err != nil {
			return s.describe(err)
		}
		if _, err := w.Write(piece); err != nil {
			return err
		}
		if err := s.skip(len(piece)); err != nil {
			return err
		}
	}
	return nil
}
