package console

import (
	"encoding/hex"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// previewBytes is how much of a key or value a table cell shows unopened.
	previewBytes = 120
	// shownBytes is the most that a page carries of one key or value.
	shownBytes = 8 << 10
	// shownHeaders is the most that a page lists of one record's headers.
	shownHeaders = 32
)

// shown is a key or value, made fit for a page.
type shown struct {
	Null, Hex bool
	Bytes     int
	Preview   string
	// More is the longer text behind Preview, or "" if Preview is all of it.
	More string
	// Cut is set when even More is only the beginning.
	Cut bool
}

// show gives text where the bytes read as text, and hex otherwise.
func show(data []byte, asHex bool) shown {
	s := shown{Null: data == nil, Bytes: len(data), Cut: len(data) > shownBytes}
	s.Hex = len(data) > 0 && (asHex || !readsAsText(head(data, shownBytes)))
	spell := func(limit int) string {
		if s.Hex {
			return hex.EncodeToString(data[:min(limit, len(data))])
		}
		return string(head(data, limit))
	}
	s.Preview = spell(previewBytes)
	if len(data) > previewBytes {
		s.More = spell(shownBytes)
	}
	return s
}

// head cuts text to at most limit bytes, between characters.
func head(text []byte, limit int) []byte {
	if len(text) <= limit {
		return text
	}
	end := limit
	for end > limit-utf8.UTFMax && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end]
}

// readsAsText refuses control characters, and those that reorder or hide in
// text: with them two different keys could look the same.
func readsAsText(data []byte) bool {
	return utf8.Valid(data) && !strings.ContainsFunc(string(data), func(r rune) bool {
		hidden := unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) || r == '\ufeff' || r == '\u200b'
		return hidden && !strings.ContainsRune("\t\n\r", r)
	})
}

// bytes reads a key or value, in hex if the form's "<name>_encoding" says so.
func (f *form) bytes(name string) []byte {
	if f.Value(name+"_encoding") != "hex" {
		// Browsers send every line break of a textarea as CRLF.
		return []byte(strings.ReplaceAll(f.Value(name), "\r\n", "\n"))
	}
	data, err := hex.DecodeString(strings.Join(strings.Fields(f.Value(name)), ""))
	if err != nil {
		f.reject(name, "Hex is pairs of the digits 0 to 9 and a to f.")
	}
	return data
}

// keyField returns a key as the look-up form takes it, or nil if it is too long to carry.
func keyField(key []byte) map[string]string {
	switch {
	case len(key) == 0 || len(key) > shownBytes:
		return nil
	case readsAsText(key) && !strings.ContainsAny(string(key), "\r\n"):
		return map[string]string{"key": string(key), "key_encoding": "text"}
	default:
		return map[string]string{"key": hex.EncodeToString(key), "key_encoding": "hex"}
	}
}
