package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
)

var errTruncated = errors.New("the request ends before its last field")

// header is the part of a frame before the request's body.
type header struct {
	key, version  int16
	correlationID int32
	clientID      []byte // lies in the frame
}

// scanner walks a frame without allocating. It stops at the first fault, or
// once the frame has declared more than limit elements.
type scanner struct {
	rest     []byte
	flexible bool
	elements int
	limit    int
	err      error
}

func (s *scanner) fail(err error) {
	if s.err == nil {
		s.err = err
	}
	s.rest = nil
}

// take returns the next size bytes; a negative size is a null and takes none.
func (s *scanner) take(size int) []byte {
	if size > len(s.rest) {
		s.fail(errTruncated)
	}
	if size <= 0 || s.err != nil {
		return nil
	}
	taken := s.rest[:size]
	s.rest = s.rest[size:]
	return taken
}

// integer reads a signed big-endian number of the given width.
func (s *scanner) integer(width int) int {
	taken := s.take(width)
	if taken == nil {
		return 0
	}
	value := int(int8(taken[0]))
	for _, b := range taken[1:] {
		value = value<<8 | int(b)
	}
	return value
}

func (s *scanner) uvarint() int {
	value, width := binary.Uvarint(s.rest)
	switch {
	case width == 0:
		s.fail(errTruncated)
	case width < 0 || width > binary.MaxVarintLen32 || value > 1<<31-1:
		s.fail(errors.New("the request has a length that is out of range"))
	default:
		s.rest = s.rest[width:]
		return int(value)
	}
	return 0
}

// length reads the prefix of a string, byte string or array.
func (s *scanner) length(width int) int {
	if s.flexible {
		return s.uvarint() - 1
	}
	return s.integer(width)
}

func (s *scanner) count(elements int) {
	if s.elements += max(elements, 0); s.elements > s.limit {
		s.fail(fmt.Errorf("the request declares more than %d elements", s.limit))
	}
}

func (s *scanner) header() header {
	h := header{key: int16(s.integer(2)), version: int16(s.integer(2)), correlationID: int32(s.integer(4))}
	h.clientID = s.take(s.integer(2))
	return h
}

// firstUnknownTag is above any tag that kmsg decodes, as Kafka numbers them from 0.
const firstUnknownTag = 100

// tags skips a tagged section. A shape does not say what a tagged field holds,
// so in one that kmsg may decode, each byte counts as the element that it could be.
func (s *scanner) tags() {
	fields := s.uvarint()
	s.count(fields)
	for ; fields > 0 && s.err == nil; fields-- {
		tag, size := s.uvarint(), s.uvarint()
		if tag < firstUnknownTag {
			s.count(size)
		}
		s.take(size)
	}
}

func (s *scanner) walk(fields shape) {
	for _, f := range fields {
		switch f.kind {
		case fixedField:
			s.take(f.size)
		case stringField:
			s.take(s.length(2))
		case bytesField:
			s.take(s.length(4))
		case tagsField:
			s.tags()
		case nullableField:
			if s.integer(1) != -1 {
				s.walk(f.element)
			}
		case arrayField:
			length := s.length(4)
			s.count(length)
			for ; length > 0 && s.err == nil; length-- {
				s.walk(f.element)
			}
		}
	}
}
