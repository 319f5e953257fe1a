package sheet

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/winnow/winnow/internal/lines"
)

// The header must lie within the first headBytes and headRows of a file.
const (
	headBytes = 256 << 10
	headRows  = 100
)

// A message names up to namedColumns, each by up to nameLength characters.
const (
	namedColumns = 50
	nameLength   = 60
)

// sepLine is how Excel is told of a file's delimiter.
var sepLine = regexp.MustCompile(`^"?(?i:sep)=([^"\n])"?[,;\t]*\n`)

// row is a row of a file's head, as one delimiter splits it.
type row struct {
	cells     []string
	delimiter rune
	line      int
	// end is the position of the byte after it.
	end int
}

type header struct {
	row
	// columns are the indexes of the named ones.
	columns []int
}

// readings splits a file's head by each delimiter that it may have. It leaves out
// blank rows and those that do not parse, since a title can be any text.
func readings(head []byte) [][]row {
	delimiters, start := []rune{',', ';', '\t'}, 0
	if found := sepLine.FindSubmatch(head); found != nil {
		delimiter, _ := utf8.DecodeRune(found[1])
		delimiters, start = []rune{delimiter}, len(found[0])
	}
	linesAbove := bytes.Count(head[:start], []byte("\n"))
	all := make([][]row, len(delimiters))
	for i, delimiter := range delimiters {
		reader := newCSVReader(bytes.NewReader(head[start:]), delimiter)
		for range headRows {
			cells, err := reader.Read()
			end := start + int(reader.InputOffset())
			if errors.Is(err, io.EOF) || end >= headBytes {
				break
			}
			if err == nil && filled(cells) > 0 {
				line, _ := reader.FieldPos(0)
				all[i] = append(all[i], row{cells: cells, delimiter: delimiter, line: linesAbove + line, end: end})
			}
		}
	}
	return all
}

func findHeader(text *lines.Text, head []byte, names []string) (header, error) {
	all := readings(head)
	candidates := slices.DeleteFunc(slices.Concat(all...), func(r row) bool { return r.lacking(names) != nil })
	if len(candidates) == 0 {
		return header{}, noHeader(text, likelyHeader(all), names)
	}
	// The first row wins, but a title that is just a column's name loses to a row of several cells.
	found := header{row: slices.MinFunc(candidates, func(a, b row) int {
		return cmp.Or(cmp.Compare(min(filled(b.cells), 2), min(filled(a.cells), 2)), cmp.Compare(a.line, b.line))
	})}
	for _, name := range names {
		columns := found.named(name)
		if len(columns) > 1 {
			return header{}, fmt.Errorf("columns %d and %d on line %d are both named %q", columns[0]+1, columns[1]+1, found.line, name)
		}
		found.columns = append(found.columns, columns[0])
	}
	return found, nil
}

// movedIn reports whether a later row is a header that has one of h's columns
// elsewhere. A row of data can hold the column's name too, but then has data in
// the column itself.
func (h header) movedIn(cells []string, column int) bool {
	named := func(name string) func(string) bool { return func(cell string) bool { return sameName(cell, name) } }
	if !slices.ContainsFunc(cells, named(h.cells[column])) {
		return false
	}
	if column >= len(cells) {
		return true
	}
	inPlace := cells[column]
	return !sameName(inPlace, h.cells[column]) && (!looksLikeData(inPlace) || slices.ContainsFunc(h.cells, named(inPlace)))
}

func looksLikeData(cell string) bool { return strings.ContainsAny(cell, "0123456789@") }

// named returns the indexes of the cells with a name: those in its letter case, if there are any.
func (r row) named(name string) []int {
	var exact, folded []int
	for i, cell := range r.cells {
		if trim(cell) == trim(name) {
			exact = append(exact, i)
		} else if sameName(cell, name) {
			folded = append(folded, i)
		}
	}
	if len(exact) > 0 {
		return exact
	}
	return folded
}

// lacking returns the names that no cell has.
func (r row) lacking(names []string) []string {
	var lacking []string
	for _, name := range names {
		if trim(name) == "" || len(r.named(name)) == 0 {
			lacking = append(lacking, name)
		}
	}
	return lacking
}

// likelyHeader serves only messages. It is the first row of several cells, under
// the delimiter that gives the most such rows, or else the first row.
func likelyHeader(all [][]row) row {
	var best []row
	for _, rows := range all {
		wide := slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return filled(r.cells) < 2 })
		if len(wide) > len(best) {
			best = wide
		}
	}
	if len(best) == 0 {
		best = slices.Concat(all...)
	}
	if len(best) == 0 {
		return row{}
	}
	return best[0]
}

func noHeader(text *lines.Text, likely row, names []string) error {
	if likely.cells == nil {
		return errors.New("it has no header row")
	}
	if err := likely.checkText(text); err != nil {
		return err
	}
	return fmt.Errorf("no column is named %q; line %d has %s", likely.lacking(names)[0], likely.line, likely.names())
}

// checkText comes before a row's cells are quoted in a message.
func (r row) checkText(text *lines.Text) error {
	if err := text.Check([]byte(strings.Join(r.cells, ""))); err != nil {
		return fmt.Errorf("line %d %w", r.line, err)
	}
	return nil
}

// names lists the cells for a message. In a file with no header they are
// somebody's data, so one that has a digit or an @ goes by its number.
func (r row) names() string {
	var names []string
	for i, cell := range r.cells {
		switch {
		case trim(cell) == "":
		case len(names) == namedColumns:
			return strings.Join(names, ", ") + " and more"
		case looksLikeData(cell):
			names = append(names, "column "+strconv.Itoa(i+1))
		default:
			names = append(names, fmt.Sprintf("%.*q", nameLength, trim(cell)))
		}
	}
	return strings.Join(names, ", ")
}

// ErrNotPlain is the cause when CSV is about to be read as one value a line.
var ErrNotPlain = errors.New("is CSV, and not one value a line")

// CheckPlain fails if the head of input has several columns, or cells in quotes:
// its lines would then not be the values that a spreadsheet shows. It returns a
// reader of the whole input.
func CheckPlain(input io.Reader) (io.Reader, error) {
	raw, err := io.ReadAll(io.LimitReader(input, headBytes))
	if err != nil {
		return nil, err
	}
	text := lines.NewText(bytes.NewReader(raw))
	head, err := io.ReadAll(&source{text: text})
	if err != nil {
		return nil, err
	}
	quoted := bytes.HasPrefix(head, []byte(`"`)) || bytes.Contains(head, []byte("\n\""))
	if !quoted && !bytes.ContainsAny(head, ",;\t") && !sepLine.Match(head) {
		return io.MultiReader(bytes.NewReader(raw), input), nil
	}
	likely := likelyHeader(readings(head))
	if likely.cells == nil {
		return nil, fmt.Errorf("it %w", ErrNotPlain)
	}
	if err := likely.checkText(text); err != nil {
		return nil, err
	}
	return nil, fmt.Errorf("it %w: line %d has %s", ErrNotPlain, likely.line, likely.names())
}
