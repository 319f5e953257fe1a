package console

import (
	"bytes"
	"net/url"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestWhatDoesNotReadAsTextIsShownInHex(t *testing.T) {
	for data, want := range map[string]string{
		"Zoë <b>": "Zoë <b>", "a\nb": "a\nb", "\xff": "ff", "a\x00": "6100", "\x1b[2J": "1b5b324a",
		"\u202eab": "e280ae6162", "\ufeffk": "efbbbf6b",
	} {
		if got := show([]byte(data), false); got.Preview != want || got.Hex != (want != data) {
			t.Errorf("%q is shown as %+v", data, got)
		}
	}
	if !show(nil, false).Null || show([]byte{}, false).Null {
		t.Error("null and empty are confused")
	}
}

func TestHugeValuesAreCutBetweenCharacters(t *testing.T) {
	got := show([]byte("a"+strings.Repeat("€", 100_000)), false)
	if got.Hex || !got.Cut || len(got.More) > shownBytes || len(got.Preview) > previewBytes || !utf8.ValidString(got.More+got.Preview) {
		t.Errorf("hex %v, cut %v, %d and %d bytes", got.Hex, got.Cut, len(got.Preview), len(got.More))
	}
}

func TestKeysSurviveTheLookUpForm(t *testing.T) {
	for _, key := range []string{"plain", " spaced ", "line\r\nbreak", "\x00\xff", "beef"} {
		f := &form{values: url.Values{}}
		for name, value := range keyField([]byte(key)) {
			f.values.Set(name, value)
		}
		if got := f.bytes("key"); !bytes.Equal(got, []byte(key)) {
			t.Errorf("%q came back as %q", key, got)
		}
	}
}
