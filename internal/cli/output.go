package cli

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// printJSON prints one indented JSON document.
func printJSON(cmd *cobra.Command, value any) error {
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// printf prints to standard output, which carries a command's result.
func printf(cmd *cobra.Command, format string, args ...any) {
	fmt.Fprintf(cmd.OutOrStdout(), format, args...)
}

// notef prints a line to standard error, where it stays out of pipes.
func notef(cmd *cobra.Command, format string, args ...any) {
	fmt.Fprintf(cmd.ErrOrStderr(), format+"\n", args...)
}

// printSentences starts each sentence on a line. At a terminal it wraps them at
// spaces; elsewhere each stays whole, for grep.
func printSentences(cmd *cobra.Command, indent string, sentences []string) {
	width := math.MaxInt
	if file, ok := cmd.OutOrStdout().(*os.File); ok {
		if columns, _, err := term.GetSize(int(file.Fd())); err == nil && columns > 0 {
			width = min(columns, 100)
		}
	}
	for _, sentence := range sentences {
		line := indent
		for i, word := range strings.Split(printable(sentence), " ") {
			if i > 0 && len(line)+1+len(word) >= width {
				printf(cmd, "%s\n", line)
				line = indent + " "
			}
			if i > 0 {
				line += " "
			}
			line += word
		}
		printf(cmd, "%s\n", line)
	}
}

func shorten(text string, width int) string {
	if runes := []rune(text); len(runes) > width {
		return string(runes[:width-3]) + "..."
	}
	return text
}

// table prints aligned columns once it is flushed.
type table struct{ out *tabwriter.Writer }

func newTable(cmd *cobra.Command, headings ...any) table {
	t := table{tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)}
	if len(headings) > 0 {
		t.row(headings...)
	}
	return t
}

func (t table) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = printable(fmt.Sprint(cell))
	}
	fmt.Fprintln(t.out, strings.Join(texts, "\t"))
}

func (t table) flush() error { return t.out.Flush() }

// printable returns text as it is, or quoted with escapes if it could break a
// line or command a terminal.
func printable(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, unsafeToPrint) {
		return text
	}
	return strconv.Quote(text)
}

func unsafeToPrint(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

func joinNumbers(numbers []int32) string {
	if len(numbers) == 0 {
		return "none"
	}
	texts := make([]string, len(numbers))
	for i, number := range numbers {
		texts[i] = strconv.Itoa(int(number))
	}
	return strings.Join(texts, ",")
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

var errNoTerminal = usagef("this cannot be undone and there is no terminal to ask at: add --yes")

// confirm asks a question on the terminal and fails unless the user types the
// expected answer. Where nobody can be asked, it fails and points to --yes.
func confirm(cmd *cobra.Command, question, expected string) error {
	if !isTerminal(cmd.InOrStdin()) {
		return errNoTerminal
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "%s\nType %q to go ahead: ", question, expected)
	answer, err := bufio.NewReader(interruptible(cmd, cmd.InOrStdin())).ReadString('\n')
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if strings.TrimSpace(answer) != expected {
		return errors.New("not confirmed; nothing was changed")
	}
	return nil
}

// progress shows how far a long command has come: on one line that it redraws
// at a terminal, and elsewhere as a line for each change.
type progress struct {
	out      io.Writer
	terminal bool
	last     string
}

func newProgress(cmd *cobra.Command) *progress {
	return &progress{out: cmd.ErrOrStderr(), terminal: isTerminal(cmd.ErrOrStderr())}
}

const (
	clearLine = "\r\x1b[K"
	// quietSpell is how long a command runs before it shows progress.
	quietSpell = time.Second
)

func (p *progress) show(format string, args ...any) {
	text := printable(fmt.Sprintf(format, args...))
	switch {
	case text == p.last:
	case p.terminal:
		fmt.Fprint(p.out, clearLine+text)
	default:
		fmt.Fprintln(p.out, text)
	}
	p.last = text
}

func (p *progress) clear() {
	if p.terminal && p.last != "" {
		fmt.Fprint(p.out, clearLine)
	}
	p.last = ""
}
