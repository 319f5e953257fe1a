package lines

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

func readAll(reader *Reader) (lines []string, numbers []int, err error) {
	for reader.Next() {
		lines, numbers = append(lines, string(reader.Line())), append(numbers, reader.Number())
	}
	return lines, numbers, reader.Err()
}

func encode(t *testing.T, to encoding.Encoding, text string) string {
	t.Helper()
	encoded, err := to.NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func TestSavedFormsGiveTheSameLines(t *testing.T) {
	const windows = "zoë\r\n\r\n a b \r\n😀\r\n"
	forms := map[string]string{
		"LF":               "zoë\n\n a b \n😀\n",
		"no final newline": "zoë\n\n a b \n😀",
		"CRLF":             windows,
		"CR":               "zoë\r\r a b \r😀\r",
		"mixed":            "zoë\r\n\n a b \r😀\n",
		"BOM":              "\ufeff" + windows,
		"joined files":     "\ufeffzoë\n\n\ufeff a b \n😀\n\x1a",
		"UTF-16LE":         encode(t, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), windows),
		"UTF-16BE":         encode(t, unicode.UTF16(unicode.BigEndian, unicode.UseBOM), windows),
	}
	for name, text := range forms {
		lines, numbers, err := readAll(NewReader(iotest.OneByteReader(strings.NewReader(text))))
		if err != nil || !slices.Equal(lines, []string{"zoë", " a b ", "😀"}) || !slices.Equal(numbers, []int{1, 3, 4}) {
			t.Errorf("%s: lines %q numbered %v, error %v", name, lines, numbers, err)
		}
	}
}

func TestUnknownEncodingsAreRefusedByLine(t *testing.T) {
	const wide = "line 1 is not UTF-8 text: it holds a NUL byte, as UTF-32 does, and UTF-16 without a byte order mark"
	for text, want := range map[string]string{
		"plain\nsecret\xeb\n":         "line 2 is not UTF-8 text",
		"\ufeffplain\nsecret\xeb\n":   "line 2 is not UTF-8 text",
		"\xff\xfea\x00\x00\xd8\n\x00": "line 1 is not UTF-8 text: it holds a character that did not decode",
		"\xff\xfea\x00\n\x00b":        "line 2 is not UTF-8 text: it holds a character that did not decode",

		encode(t, unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), "secret\n"): wide,
		encode(t, unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), "secret\n"):    wide,
		encode(t, utf32.UTF32(utf32.LittleEndian, utf32.UseBOM), "secret\n"):          wide,
		encode(t, utf32.UTF32(utf32.BigEndian, utf32.UseBOM), "secret\n"):             wide,
	} {
		_, _, err := readAll(NewReader(strings.NewReader(text)))
		if !errors.Is(err, ErrNotText) || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestAReplacementCharacterInUTF8IsData(t *testing.T) {
	lines, _, err := readAll(NewReader(strings.NewReader("a\ufffd\n")))
	if err != nil || !slices.Equal(lines, []string{"a\ufffd"}) {
		t.Errorf("lines %q, error %v", lines, err)
	}
}

func TestALineCutShortByAFailedReadIsNotALine(t *testing.T) {
	input := io.MultiReader(strings.NewReader("user-1\nuser-2"), iotest.ErrReader(io.ErrClosedPipe))
	lines, _, err := readAll(NewReader(input))
	if !errors.Is(err, io.ErrClosedPipe) || !slices.Equal(lines, []string{"user-1"}) {
		t.Errorf("lines %q, error %v", lines, err)
	}
}

func TestExactReaderKeepsEveryByte(t *testing.T) {
	lines, _, err := readAll(NewExactReader(strings.NewReader("\xff\xfea\r\n\x00\rb\x1a")))
	if err != nil || !slices.Equal(lines, []string{"\xff\xfea\r", "\x00\rb\x1a"}) {
		t.Errorf("lines %q, error %v", lines, err)
	}
}

// endless is a line that never ends.
type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestAnEndlessLineIsRefused(t *testing.T) {
	if _, _, err := readAll(NewExactReader(endless{})); err == nil || err.Error() != "line 1 is longer than 128 MiB" {
		t.Errorf("got %v", err)
	}
}

func FuzzReader(f *testing.F) {
	for _, seed := range []string{"a\r\nb", "\xff\xfea\x00", "\x00\x00\xfe\xff", "\ufeff\x1a"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		whole, _, _ := readAll(NewReader(bytes.NewReader(input)))
		pieces, _, _ := readAll(NewReader(iotest.OneByteReader(bytes.NewReader(input))))
		if !slices.Equal(whole, pieces) {
			t.Errorf("read at once %q, but byte by byte %q", whole, pieces)
		}
		for _, line := range whole {
			if line == "" || strings.ContainsAny(line, "\r\n\x00") {
				t.Errorf("got the line %q", line)
			}
		}
	})
}
