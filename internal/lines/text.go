package lines

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrNotText is the cause when a value is neither UTF-8 nor UTF-16 with a byte
// order mark. Guessing its encoding could change a key's bytes without notice.
var ErrNotText = errors.New("is not UTF-8 text")

// Text reads an input as UTF-8, or as the UTF-16 that its byte order mark names.
//
// Reading never fails on bad bytes. The caller passes each value that it uses
// to Check, so a bad byte in a part that it skips does no harm.
type Text struct {
	io.Reader
	unmarked passThrough
}

// NewText reads input. The first read waits for three bytes, or for the end.
func NewText(input io.Reader) *Text {
	text := &Text{}
	text.Reader = transform.NewReader(input, unicode.BOMOverride(&text.unmarked))
	return text
}

// Check refuses a value that was read from t and is not valid text. The error
// completes a sentence that names the value's place, and never quotes it.
func (t *Text) Check(value []byte) error {
	switch {
	case bytes.IndexByte(value, 0) >= 0:
		return fmt.Errorf("%w: it holds a NUL byte, as UTF-32 does, and UTF-16 without a byte order mark; save it as UTF-8", ErrNotText)
	case !utf8.Valid(value):
		return fmt.Errorf("%w; save it as UTF-8", ErrNotText)
	case !t.unmarked.used && bytes.ContainsRune(value, utf8.RuneError):
		return fmt.Errorf("%w: it holds a character that did not decode (U+FFFD)", ErrNotText)
	}
	return nil
}

// passThrough copies input that has no byte order mark. Only there is U+FFFD
// known to be data: the UTF-16 decoder writes it in place of bad bytes.
type passThrough struct {
	transform.NopResetter
	used bool
}

func (p *passThrough) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	p.used = true
	return transform.Nop.Transform(dst, src, atEOF)
}
