// Package sheet reads named columns of a CSV file, as spreadsheets save it.
//
// The cells may be separated by commas, semicolons or tabs, or by what a first
// line such as "sep=|" names. A title may stand above the header. Errors name the
// line, and never quote a cell below the header.
package sheet

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/winnow/winnow/internal/lines"
)

// maxRowBytes bounds the memory that a quote which is never closed can take.
const maxRowBytes = 16 << 20

// Reader yields the rows below the header that are not blank, one at a time.
type Reader struct {
	text   *lines.Text
	source *source
	rows   *csv.Reader
	header header
	// linesAbove are those that rows does not see: the header, and all before it.
	linesAbove int

	cells []string
	line  int
	err   error
}

// NewReader finds the header, which is the row that has all the named columns.
// Letter case, and white space around a name, make no difference.
func NewReader(input io.Reader, columns ...string) (*Reader, error) {
	r := &Reader{text: lines.NewText(input), cells: make([]string, len(columns))}
	r.source = &source{text: r.text}
	buffered := bufio.NewReaderSize(r.source, headBytes)
	head, err := buffered.Peek(headBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if r.header, err = findHeader(r.text, head, columns); err != nil {
		return nil, err
	}
	r.linesAbove = bytes.Count(head[:r.header.end], []byte("\n"))
	if _, err := buffered.Discard(r.header.end); err != nil {
		return nil, err
	}
	r.rows = newCSVReader(buffered, r.header.delimiter)
	return r, nil
}

// newCSVReader is strict about quotes: a lenient reader would take the rows after
// a stray quote for one cell, and so skip them in silence.
func newCSVReader(input io.Reader, delimiter rune) *csv.Reader {
	reader := csv.NewReader(input)
	reader.Comma = delimiter
	reader.FieldsPerRecord = -1
	return reader
}

// Next moves to the next row, and is false at the end or after an error.
func (r *Reader) Next() bool {
	for r.err == nil {
		r.source.rowBytes = 0
		cells, err := r.rows.Read()
		if errors.Is(err, io.EOF) {
			return false
		}
		if err != nil {
			r.err = r.explain(err)
			return false
		}
		line, _ := r.rows.FieldPos(0)
		r.line = r.linesAbove + line
		// Files that were joined repeat their header.
		if filled(cells) > 0 && !slices.EqualFunc(cells, r.header.cells, sameName) {
			r.err = r.take(cells)
			return r.err == nil
		}
	}
	return false
}

func (r *Reader) take(cells []string) error {
	if width := len(r.header.cells); len(cells) > width && filled(cells[width:]) > 0 {
		return fmt.Errorf("line %d has %d cells, and the header on line %d has %d; a cell that holds %q must be in quotes",
			r.line, len(cells), r.header.line, width, string(r.header.delimiter))
	}
	for i, column := range r.header.columns {
		r.cells[i] = ""
		if column < len(cells) {
			r.cells[i] = cells[column]
		}
		if r.header.movedIn(cells, column) {
			return fmt.Errorf("line %d looks like a header with %q in another column than on line %d; keep one header, or split the file there",
				r.line, trim(r.header.cells[column]), r.header.line)
		}
		if err := r.text.Check([]byte(r.cells[i])); err != nil {
			return fmt.Errorf("line %d %w", r.line, err)
		}
	}
	return nil
}

func (r *Reader) explain(err error) error {
	malformed, ok := errors.AsType[*csv.ParseError](err)
	switch {
	case errors.Is(err, errLongRow):
		return fmt.Errorf("a row after line %d is longer than %d MiB; a quote may not be closed",
			max(r.line, r.header.line), maxRowBytes>>20)
	case !ok:
		return err
	case errors.Is(err, csv.ErrBareQuote):
		return fmt.Errorf("line %d has a quote in a cell that does not begin with one; put the cell in quotes, and double those within it",
			r.linesAbove+malformed.Line)
	}
	return fmt.Errorf("line %d opens a quote that does not close at the end of its cell", r.linesAbove+malformed.StartLine)
}

// Cell returns the row's cell in the ith of the named columns, with its spaces.
// It is empty if the row ends before that column.
func (r *Reader) Cell(i int) string { return r.cells[i] }

// Line returns the number of the line on which the row begins.
func (r *Reader) Line() int { return r.line }

// Err returns what stopped Next, or nil at the end of the input.
func (r *Reader) Err() error { return r.err }

// Invisible reports whether a character leaves no mark: white space, or a control or format character.
func Invisible(r rune) bool { return unicode.IsSpace(r) || unicode.In(r, unicode.Cf, unicode.Cc) }

func trim(cell string) string { return strings.TrimFunc(cell, Invisible) }

func sameName(a, b string) bool { return strings.EqualFold(trim(a), trim(b)) }

// filled counts the cells that are not blank.
func filled(cells []string) int {
	count := 0
	for _, cell := range cells {
		if trim(cell) != "" {
			count++
		}
	}
	return count
}

var errLongRow = errors.New("the row is too long")

// source ends every line with LF, since encoding/csv does not know a lone CR,
// and fails once more than maxRowBytes have been read for one row.
type source struct {
	text     io.Reader
	afterCR  bool
	rowBytes int
}

func (s *source) Read(p []byte) (int, error) {
	if s.rowBytes > maxRowBytes {
		return 0, errLongRow
	}
	n, err := s.text.Read(p)
	kept := p[:0]
	for _, c := range p[:n] {
		switch {
		case c == '\r':
			kept = append(kept, '\n')
		case c != '\n' || !s.afterCR:
			kept = append(kept, c)
		}
		s.afterCR = c == '\r'
	}
	s.rowBytes += len(kept)
	return len(kept), err
}
