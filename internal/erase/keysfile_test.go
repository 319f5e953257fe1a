package erase

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
)

func TestKeysFilesAsPeopleSaveThem(t *testing.T) {
	for _, c := range []struct {
		name, input string
		format      KeyFormat
		want        []string
	}{
		{"plain", "ann\nbob smith\n", Text, []string{"ann", "bob smith"}},
		{"no last line end", "ann\nbob", Text, []string{"ann", "bob"}},
		{"byte order mark and CRLF", "\ufeffann\r\nbob\r\n", Text, []string{"ann", "bob"}},
		{"CR", "ann\rbob\r", Text, []string{"ann", "bob"}},
		{"blank lines", "\nann\n \t\n\nbob\n\n", Text, []string{"ann", "bob"}},
		{"UTF-16", "\xff\xfea\x00\r\x00\n\x00\xe9\x00", Text, []string{"a", "é"}},
		{"spaces that are meant", " ann \r\n \n", TextWithSpaces, []string{" ann ", " "}},
		{"hex", "\ufeff00FF\r\n 0x0a0d \n", Hex, []string{"\x00\xff", "\n\r"}},
	} {
		list, err := ReadKeys(strings.NewReader(c.input), "", c.format)
		if err != nil || fmt.Sprintf("%q", list.Keys) != fmt.Sprintf("%q", c.want) {
			t.Errorf("%s: got %q and %v, want %q", c.name, list.Keys, err, c.want)
		}
	}
}

func TestADoubtfulKeysFileIsRefusedWithoutQuotingAKey(t *testing.T) {
	for _, c := range []struct {
		input  string
		format KeyFormat
		want   string
	}{
		{"", Text, "no keys"},
		{"\ufeff\r\n \r\n", Text, "no keys"},
		{"ann\nsecret \n", Text, "line 2 begins or ends with white space"},
		{"\n\n\u00a0secret\n", Text, "line 3 begins or ends with white space"},
		{"secret\u200b\n", Text, "line 1 begins or ends with white space"},
		{"secret\xe9\n", Text, "is not UTF-8"},
		{"00\nsecret\n", Hex, "line 2 is not an even number of hexadecimal digits"},
		{"abc\n", Hex, "line 1 is not an even number"},
		{strings.Repeat("k\n", MaxKeys+1), Text, "split the list"},
	} {
		_, err := ReadKeys(strings.NewReader(c.input), "", c.format)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%.20q: got %v, want %q", c.input, err, c.want)
		}
	}
}

func TestADoubtfulCellIsRefusedByItsLine(t *testing.T) {
	for input, want := range map[string]string{
		"id,name\n":                      "no keys",
		"id,name\nu-1,Ann\n ,secret\n":   `line 3 has nothing in column "id"`,
		"name,id\nsecret\n":              `line 2 has nothing in column "id"`,
		"name, id\nAnn, secret\n":        "line 2 begins or ends with white space",
		"id,name\n\"secret\nu-2\",Ann\n": "line 2 has a line break",
	} {
		_, err := ReadKeys(strings.NewReader(input), "id", Text)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v, want %q", input, err, want)
		}
	}
}

func FuzzParseKeys(f *testing.F) {
	f.Add("\ufeffann\r\n\r\nbob")
	f.Fuzz(func(t *testing.T, input string) {
		list, _ := ReadKeys(strings.NewReader(input), "", Text)
		for _, key := range list.Keys {
			if len(key) == 0 || bytes.HasPrefix(key, []byte("\ufeff")) || bytes.HasSuffix(key, []byte("\r")) {
				t.Fatalf("%q would never match", key)
			}
		}
	})
}
