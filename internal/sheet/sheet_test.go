package sheet

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

// read returns each row as line:cell/cell.
func read(input io.Reader, columns ...string) ([]string, error) {
	reader, err := NewReader(input, columns...)
	if err != nil {
		return nil, err
	}
	var rows []string
	for reader.Next() {
		var cells []string
		for i := range columns {
			cells = append(cells, reader.Cell(i))
		}
		rows = append(rows, fmt.Sprintf("%d:%s", reader.Line(), strings.Join(cells, "/")))
	}
	return rows, reader.Err()
}

func TestAColumnAsSpreadsheetsSaveIt(t *testing.T) {
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("name\tid\r\nZoë\tü-1\r\n")
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct{ input, want string }{
		"commas":                 {"id,name\nu-1,Ann\nu-2,Bob", "2:u-1 3:u-2"},
		"a mark and CRLF":        {"\ufeffid,name\r\nu-1,Ann\r\n\r\nu-2,Bob\r\n\x1a", "2:u-1 4:u-2"},
		"CR":                     {"name,id\rAnn,u-1\rBob,u-2\r", "2:u-1 3:u-2"},
		"semicolons":             {"name;id\nDoe, Ann, Jr.;u-1\n", "2:u-1"},
		"tabs in UTF-16":         {wide, "2:ü-1"},
		"quotes":                 {"\"name\",\"id\"\n\"Doe,\r\n\"\"Ann\"\"\",\"u,1\"\nBob,u-2\n", "2:u,1 4:u-2"},
		"blank rows":             {"\n,,\nid,name,\n,,\n \nu-1,Ann,\n", "6:u-1"},
		"a title":                {"Leavers, \"Q3\"\nExported 2026-10-01;;\n\nname;id;\nAnn;u-1;\n", "5:u-1"},
		"the name as the title":  {"ID\nname,id\nAnn,u-1\n", "3:u-1"},
		"another case, spaces":   {"Name, ID \nAnn,u-1\n", "2:u-1"},
		"the case decides":       {"ID,id\n7,u-1\n", "2:u-1"},
		"a sep line":             {"sep=|\r\nname|id\r\nDoe, Ann|u-1\r\n", "3:u-1"},
		"one column":             {"id\n\"u-1\"\nu;2\n", "2:u-1 3:u;2"},
		"joined files":           {"id,name\nu-1,Ann\n\ufeffid,name\nu-2,Bob\n", "2:u-1 4:u-2"},
		"the name as a value":    {"id,sorted_by\nu-1,id\n", "2:u-1"},
		"short and padded rows":  {"id,name\nu-1\nu-2,Bob,,\n", "2:u-1 3:u-2"},
		"Latin-1 in other cells": {"id,n\xe4me\nu-1,Zo\xeb\n", "2:u-1"},
		"no rows":                {"id,name", ""},
	} {
		rows, err := read(iotest.OneByteReader(strings.NewReader(c.input)), "id")
		if got := strings.Join(rows, " "); err != nil || got != c.want {
			t.Errorf("%s: got %q and %v, want %q", name, got, err, c.want)
		}
	}
}

func TestSeveralColumnsComeInTheOrderAskedFor(t *testing.T) {
	rows, err := read(strings.NewReader("id;name;case\nu-1;Ann;DSR-1\nu-2;Bob\n"), "case", "id")
	if want := []string{"2:DSR-1/u-1", "3:/u-2"}; err != nil || !slices.Equal(rows, want) {
		t.Errorf("got %q and %v, want %q", rows, err, want)
	}
}

func TestADoubtfulFileIsRefusedWithoutQuotingItsData(t *testing.T) {
	for input, want := range map[string]string{
		"": "no header row",
		"Leavers\ncustomer;name\nsecret;Doe, Ann, Jr.\n": `no column is named "id"; line 2 has "customer", "name"`,
		"secret-1,secret@example.org\n":                  "line 1 has column 1, column 2",
		"id,name,id\nsecret,Ann,secret\n":                "columns 1 and 3 on line 1 are both named",
		"name,id\nDoe,Ann,secret\n":                      "line 2 has 3 cells, and the header on line 1 has 2",
		"id,by2\nu-1,u-8\nby2,id\nsecret,u-2\n":          `line 3 looks like a header with "id" in another column than on line 1`,
		"Filter:,id\nid,name\nu-1,secret\n":              "line 2 looks like a header",
		"id,name\nu-1,\"Ann\nsecret,Bob\n":               "line 2 opens a quote",
		"\nid,name\nsecret,5\" disk\n":                   "line 3 has a quote in a cell",
		"id,name\nsecret\xe9,Ann\n":                      "line 2 is not UTF-8",
		"i\x00d\x00\n\x00":                               "line 1 is not UTF-8",
		"sep=\xff\nid\xffname\n":                         "no header row",
		"id\n\"" + strings.Repeat("secret\n", 3<<20):     "a row after line 1 is longer than 16 MiB",
	} {
		_, err := read(strings.NewReader(input), "id")
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%.40q: got %v, want %q", input, err, want)
		}
	}
}

func TestAFailedReadIsNotTheEndOfTheFile(t *testing.T) {
	failure := errors.New("the disk is failing")
	for _, rows := range []int{1, headBytes} {
		input := io.MultiReader(strings.NewReader("id\n"+strings.Repeat("u-1\n", rows)+"u-"), iotest.ErrReader(failure))
		got, err := read(input, "id")
		if !errors.Is(err, failure) || len(got) > rows {
			t.Errorf("%d rows gave %d and %v", rows, len(got), err)
		}
	}
}

func TestOnlyOneValueALineIsPlain(t *testing.T) {
	long := strings.Repeat("u-1\r\n", headBytes)
	whole, err := CheckPlain(strings.NewReader(long))
	if err != nil {
		t.Fatal(err)
	}
	if got, _ := io.ReadAll(whole); string(got) != long {
		t.Errorf("%d of %d bytes are left to read", len(got), len(long))
	}
	for input, want := range map[string]string{
		"Leavers\ncustomer_id;name\nu-1;Ann\n": `line 2 has "customer_id", "name"`,
		"id,\nu-1,\n":                          `line 1 has "id"`,
		"id\n\"u-1\"\n":                        `line 1 has "id"`,
		"sep=|\nid|name\n":                     `line 2 has "id", "name"`,
	} {
		_, err := CheckPlain(strings.NewReader(input))
		if !errors.Is(err, ErrNotPlain) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", input, err, want)
		}
	}
}

func TestWhatACSVWriterSavesReadsBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var file strings.Builder
		writer := csv.NewWriter(&file)
		writer.Comma = rapid.SampledFrom([]rune(",;\t")).Draw(t, "delimiter")
		writer.UseCRLF = rapid.Bool().Draw(t, "crlf")
		keys := rapid.SliceOf(rapid.StringMatching(`u[a-c ,;\t"é]{0,5}`)).Draw(t, "keys")
		rows := [][]string{{"note", "id"}}
		for _, key := range keys {
			rows = append(rows, []string{rapid.StringMatching(`[a-c ,;\t"\n]{0,5}`).Draw(t, "note"), key})
		}
		if err := writer.WriteAll(rows); err != nil {
			t.Fatal(err)
		}
		got, err := read(strings.NewReader(file.String()), "id")
		same := func(row, key string) bool { return strings.HasSuffix(row, ":"+key) }
		if err != nil || !slices.EqualFunc(got, keys, same) {
			t.Fatalf("%q gave %q and %v", file.String(), got, err)
		}
	})
}

func FuzzReader(f *testing.F) {
	f.Add("\ufeffsep=;\r\nLeavers\r\n\r\nID;name\r\n\"u-1\";Ann")
	f.Fuzz(func(t *testing.T, input string) {
		rows, _ := read(strings.NewReader(input), "id")
		for _, row := range rows {
			if strings.ContainsAny(row, "\r\x00") {
				t.Fatalf("%q is not text", row)
			}
		}
	})
}
