package erase

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"unicode"

	"github.com/winnow/winnow/internal/lines"
)

// KeyFormat says how the lines of a keys file are to be read.
type KeyFormat int

const (
	// Text is one key a line. A line with white space around it is refused:
	// trimming it might erase someone else, and keeping it might miss.
	Text KeyFormat = iota
	// TextWithSpaces takes white space at either end as part of the key.
	TextWithSpaces
	// Hex is one key a line in hexadecimal digits.
	Hex
)

// ParseKeys reads a list of keys as people save it: with or without a byte order
// mark, with any line ends, and with blank lines. Errors never quote a key.
func ParseKeys(input io.Reader, format KeyFormat) (keys [][]byte, err error) {
	reader, size := lines.NewReader(input), 0
	for reader.Next() {
		line := reader.Line()
		if format != TextWithSpaces && len(bytes.TrimFunc(line, invisible)) == 0 {
			continue
		}
		key, err := ParseKey(line, format)
		if err != nil {
			return nil, fmt.Errorf("line %d %w", reader.Number(), err)
		}
		keys, size = append(keys, key), size+len(key)
		if len(keys) > MaxKeys || size > MaxKeyBytes {
			return nil, fmt.Errorf("there are more than %d keys or %d MiB of them; split the list", MaxKeys, MaxKeyBytes>>20)
		}
	}
	if err := reader.Err(); err != nil {
		return nil, err
	}
	if len(keys) == 0 {
		return nil, errors.New("there are no keys in it")
	}
	return keys, nil
}

// ErrSpaces refuses a key in Text format that may not be what it looks like.
var ErrSpaces = errors.New("begins or ends with white space or an invisible character")

// ParseKey reads one key. Its error completes a sentence that names the key's place.
func ParseKey(text []byte, format KeyFormat) ([]byte, error) {
	trimmed := bytes.TrimFunc(text, invisible)
	switch {
	case format == Hex:
		key, err := hex.AppendDecode([]byte{}, bytes.TrimPrefix(bytes.ToLower(trimmed), []byte("0x")))
		if err != nil || len(key) == 0 {
			return nil, errors.New("is not an even number of hexadecimal digits")
		}
		return key, nil
	case format == Text && len(trimmed) != len(text):
		return nil, ErrSpaces
	}
	return bytes.Clone(text), nil
}

func invisible(r rune) bool { return unicode.IsSpace(r) || unicode.In(r, unicode.Cf, unicode.Cc) }
