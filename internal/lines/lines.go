// Package lines reads text a line at a time, as people save it, without ever
// guessing at bytes that may be a key.
package lines

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
)

// maxLineBytes is above the largest request that a broker takes by default.
const maxLineBytes = 128 << 20

const (
	byteOrderMark = "\ufeff"
	endOfFileMark = "\x1a" // Windows' copy command appends it.
)

// Reader yields the non-empty lines of an input, one at a time.
//
// Lines of text may end in LF, CRLF or CR. They come out as UTF-8 and keep their
// spaces. Errors name the line and never quote it.
type Reader struct {
	scanner *bufio.Scanner
	text    *Text // nil when any bytes are taken
	afterCR bool

	line   []byte
	number int
	err    error
}

// NewReader reads text, as NewText does.
func NewReader(input io.Reader) *Reader {
	text := NewText(input)
	reader := NewExactReader(text)
	reader.text = text
	return reader
}

// NewExactReader reads any bytes, and ends a line at LF alone.
func NewExactReader(input io.Reader) *Reader {
	reader := &Reader{scanner: bufio.NewScanner(input)}
	reader.scanner.Buffer(make([]byte, 64<<10), maxLineBytes)
	reader.scanner.Split(reader.split)
	return reader
}

func (r *Reader) split(data []byte, atEOF bool) (advance int, line []byte, err error) {
	skip := 0
	if r.afterCR && len(data) > 0 && data[0] == '\n' {
		skip = 1
	}
	rest := data[skip:]
	end := bytes.IndexByte(rest, '\n')
	if r.text != nil {
		end = bytes.IndexAny(rest, "\r\n")
	}
	switch {
	case end >= 0:
		r.afterCR = rest[end] == '\r'
		return skip + end + 1, rest[:end], nil
	case atEOF && len(rest) > 0:
		return len(data), rest, nil
	}
	return 0, nil, nil
}

// Next moves to the next line, and is false at the end or after an error.
func (r *Reader) Next() bool {
	// After a failed read, the scanner offers what it has of a line as a whole one.
	for r.err == nil && r.scanner.Scan() && r.scanner.Err() == nil {
		r.number++
		r.line = r.scanner.Bytes()
		if r.text != nil {
			// Files joined with cat carry their marks into the middle.
			r.line = bytes.TrimLeft(r.line, byteOrderMark+endOfFileMark)
			r.line = bytes.TrimSuffix(r.line, []byte(endOfFileMark))
			if err := r.text.Check(r.line); err != nil {
				r.err = fmt.Errorf("line %d %w", r.number, err)
			}
		}
		if r.err == nil && len(r.line) > 0 {
			return true
		}
	}
	if err := r.scanner.Err(); errors.Is(err, bufio.ErrTooLong) {
		r.err = fmt.Errorf("line %d is longer than %d MiB", r.number+1, maxLineBytes>>20)
	} else if err != nil {
		r.err = err
	}
	return false
}

// Line returns the current line, which is valid until the next call of Next.
func (r *Reader) Line() []byte { return r.line }

// Number returns the current line's number, counting empty lines too.
func (r *Reader) Number() int { return r.number }

// Err returns what stopped Next, or nil at the end of the input.
func (r *Reader) Err() error { return r.err }
