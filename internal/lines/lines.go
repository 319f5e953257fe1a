// Package lines reads text a line at a time, as people save it, without ever
// guessing at bytes that may be a key.
package lines

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// maxLineBytes is above the largest request that a broker takes by default.
const maxLineBytes = 128 << 20

const (
	byteOrderMark = "\ufeff"
	endOfFileMark = "\x1a" // Windows' copy command appends it.
)

// ErrNotText is the cause when a line is neither UTF-8 nor marked as UTF-16 or
// UTF-32. Guessing its encoding could change a key's bytes without notice.
var ErrNotText = errors.New("is not UTF-8 text")

// Reader yields the non-empty lines of an input, one at a time.
//
// Text is taken as people save it: UTF-8, or UTF-16 or UTF-32 with a byte order
// mark, with LF, CRLF or CR line ends. Lines come out as UTF-8 and keep their
// spaces. Errors name the line and never quote it.
type Reader struct {
	scanner    *bufio.Scanner
	exact      bool
	transcoded bool
	afterCR    bool

	line   []byte
	number int
	err    error
}

// NewReader reads text.
func NewReader(input io.Reader) *Reader {
	buffered := bufio.NewReader(input)
	reader := &Reader{}
	input = buffered
	if wide := wideEncoding(buffered); wide != nil {
		input, reader.transcoded = wide.NewDecoder().Reader(buffered), true
	}
	return reader.start(input)
}

// NewExactReader reads any bytes, and ends a line at LF alone.
func NewExactReader(input io.Reader) *Reader {
	return (&Reader{exact: true}).start(input)
}

func (r *Reader) start(input io.Reader) *Reader {
	r.scanner = bufio.NewScanner(input)
	r.scanner.Buffer(make([]byte, 64<<10), maxLineBytes)
	r.scanner.Split(r.split)
	return r
}

// wideEncoding looks for a byte order mark. It waits for more than one byte
// only when the first could begin one, so typed input is never held back.
func wideEncoding(input *bufio.Reader) encoding.Encoding {
	if first, _ := input.Peek(1); len(first) == 0 || first[0] != 0 && first[0] < 0xfe {
		return nil
	}
	head, _ := input.Peek(4)
	switch {
	case string(head) == "\xff\xfe\x00\x00", string(head) == "\x00\x00\xfe\xff":
		return utf32.UTF32(utf32.LittleEndian, utf32.ExpectBOM)
	case bytes.HasPrefix(head, []byte("\xff\xfe")), bytes.HasPrefix(head, []byte("\xfe\xff")):
		return unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM)
	}
	return nil
}

func (r *Reader) split(data []byte, atEOF bool) (advance int, line []byte, err error) {
	skip := 0
	if r.afterCR && len(data) > 0 && data[0] == '\n' {
		skip = 1
	}
	rest := data[skip:]
	end := bytes.IndexByte(rest, '\n')
	if !r.exact {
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
	for r.err == nil && r.scanner.Scan() {
		r.number++
		r.line = r.scanner.Bytes()
		if !r.exact {
			// Files joined with cat carry their marks into the middle.
			r.line = bytes.TrimLeft(r.line, byteOrderMark+endOfFileMark)
			r.line = bytes.TrimSuffix(r.line, []byte(endOfFileMark))
			r.err = r.checkText()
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

func (r *Reader) checkText() error {
	switch {
	case bytes.IndexByte(r.line, 0) >= 0:
		return fmt.Errorf("line %d %w: it holds a NUL byte, as UTF-16 without a byte order mark does; save it as UTF-8", r.number, ErrNotText)
	case !utf8.Valid(r.line), r.transcoded && bytes.Contains(r.line, []byte(string(utf8.RuneError))):
		return fmt.Errorf("line %d %w; save it as UTF-8", r.number, ErrNotText)
	}
	return nil
}

// Line returns the current line, which is valid until the next call of Next.
func (r *Reader) Line() []byte { return r.line }

// Number returns the current line's number, counting empty lines too.
func (r *Reader) Number() int { return r.number }

// Err returns what stopped Next, or nil at the end of the input.
func (r *Reader) Err() error { return r.err }
