package erase

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io"

	"github.com/winnow/winnow/internal/lines"
	"github.com/winnow/winnow/internal/sheet"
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

// KeyList is the keys of a file, and the line that each is on.
type KeyList struct {
	Keys  [][]byte
	lines []int
	bytes int
}

// ReadKeys reads a list of keys as people save it: one a line or, if column is
// not empty, those in that column of a CSV file. Errors never quote a key.
func ReadKeys(input io.Reader, column string, format KeyFormat) (KeyList, error) {
	var list KeyList
	var err error
	if column == "" {
		err = list.readLines(input, format)
	} else {
		err = list.readColumn(input, column, format)
	}
	if err == nil && len(list.Keys) == 0 {
		err = errors.New("there are no keys in it")
	}
	return list, err
}

func (l *KeyList) readLines(input io.Reader, format KeyFormat) error {
	reader := lines.NewReader(input)
	for reader.Next() {
		if isBlank(reader.Line(), format) {
			continue
		}
		if err := l.add(reader.Number(), reader.Line(), format); err != nil {
			return err
		}
	}
	return reader.Err()
}

func (l *KeyList) readColumn(input io.Reader, column string, format KeyFormat) error {
	reader, err := sheet.NewReader(input, column)
	if err != nil {
		return err
	}
	for reader.Next() {
		cell := []byte(reader.Cell(0))
		// Skipping such a row would leave somebody on the list unerased.
		if isBlank(cell, format) {
			return fmt.Errorf("line %d has nothing in column %q; fill it in, or remove the line", reader.Line(), column)
		}
		if bytes.ContainsRune(cell, '\n') {
			return fmt.Errorf("line %d has a line break in column %q", reader.Line(), column)
		}
		if err := l.add(reader.Line(), cell, format); err != nil {
			return err
		}
	}
	return reader.Err()
}

func isBlank(text []byte, format KeyFormat) bool {
	return len(text) == 0 || format != TextWithSpaces && len(bytes.TrimFunc(text, sheet.Invisible)) == 0
}

func (l *KeyList) add(line int, text []byte, format KeyFormat) error {
	key, err := ParseKey(text, format)
	if err != nil {
		return fmt.Errorf("line %d %w", line, err)
	}
	l.Keys = append(l.Keys, key)
	l.lines = append(l.lines, line)
	l.bytes += len(key)
	if len(l.Keys) > MaxKeys || l.bytes > MaxKeyBytes {
		return fmt.Errorf("there are more than %d keys or %d MiB of them; split the list", MaxKeys, MaxKeyBytes>>20)
	}
	return nil
}

// UnmatchedLines returns the lines whose keys have no record, given the estimate
// of a request that began with the list's keys.
func (l *KeyList) UnmatchedLines(estimate Estimate) []int {
	var unmatched []int
	for _, index := range estimate.UnmatchedKeys {
		if index < len(l.lines) {
			unmatched = append(unmatched, l.lines[index])
		}
	}
	return unmatched
}

// ErrSpaces refuses a key in Text format that may not be what it looks like.
var ErrSpaces = errors.New("begins or ends with white space or an invisible character")

// ParseKey reads one key. Its error completes a sentence that names the key's place.
func ParseKey(text []byte, format KeyFormat) ([]byte, error) {
	trimmed := bytes.TrimFunc(text, sheet.Invisible)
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
