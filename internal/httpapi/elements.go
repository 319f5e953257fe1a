package httpapi

import "fmt"

// elementCounter counts the elements in the successive pieces of a body. It need
// not check the syntax, as the decoder stops at the first fault. Its String names
// the elements.
type elementCounter interface {
	fmt.Stringer
	count(piece []byte) int
}

type jsonCounter struct{ inString, escaped bool }

func (*jsonCounter) String() string { return "list entries and fields" }

// count relies on each entry or field following a bracket, a brace or a comma.
func (c *jsonCounter) count(piece []byte) (elements int) {
	for _, b := range piece {
		switch {
		case c.escaped:
			c.escaped = false
		case b == '"':
			c.inString = !c.inString
		case c.inString:
			c.escaped = b == '\\'
		case b == '[' || b == '{' || b == ',':
			elements++
		}
	}
	return elements
}

// formCounter holds the last two bytes.
type formCounter [2]byte

func (*formCounter) String() string { return "fields and lines" }

func (c *formCounter) count(piece []byte) (elements int) {
	for _, b := range piece {
		escapedNewline := *c == formCounter{'%', '0'} && (b == 'A' || b == 'a')
		if b == '&' || b == '\n' || escapedNewline {
			elements++
		}
		*c = formCounter{c[1], b}
	}
	return elements
}
