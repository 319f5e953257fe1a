package journaltest

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/winnow/winnow/internal/errcode"
)

var rewrite = flag.Bool("rewrite", false, "write what happened into the scripts; review the difference afterwards")

// Command is a line of a script: a name, a subject, and options as name=value.
type Command struct {
	Name, Subject string

	t       *testing.T
	options map[string]string
	output  *strings.Builder
}

// Printf adds a line to what the script must show after this command.
func (c *Command) Printf(format string, args ...any) {
	fmt.Fprintf(c.output, "  %s\n", strings.TrimSpace(fmt.Sprintf(format, args...)))
}

// Has reports whether an option is given, with or without a value.
func (c *Command) Has(name string) bool {
	_, ok := c.options[name]
	return ok
}

// Text returns an option's value.
func (c *Command) Text(name, fallback string) string {
	if value, ok := c.options[name]; ok {
		return value
	}
	return fallback
}

// List returns an option's comma-separated values; it is never nil.
func (c *Command) List(name, fallback string) []string {
	return strings.FieldsFunc(c.Text(name, fallback), func(r rune) bool { return r == ',' })
}

// Int returns an option's value as a number.
func (c *Command) Int(name string, fallback int32) int32 {
	value, err := strconv.ParseInt(c.Text(name, strconv.Itoa(int(fallback))), 10, 32)
	if err != nil {
		c.t.Fatalf("%s: %v", c.Name, err)
	}
	return int32(value)
}

// Scripts runs each file in testdata as a subtest. In a script, indented lines
// are the expected output of the command above them, and # starts a comment.
// start returns the function that runs one script's commands.
func Scripts(t *testing.T, start func(*testing.T) func(*Command)) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no scripts: %v", err)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			want, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			got := play(t, string(want), start(t))
			if !*rewrite {
				compare(t, path, got, string(want))
			} else if err := os.WriteFile(path, []byte(got), 0o600); err != nil {
				t.Fatal(err)
			}
		})
	}
}

func play(t *testing.T, script string, run func(*Command)) string {
	var output strings.Builder
	for line := range strings.Lines(script) {
		if strings.HasPrefix(line, " ") {
			continue
		}
		output.WriteString(line)
		fields := strings.Fields(line)
		if len(fields) == 0 || strings.HasPrefix(line, "#") {
			continue
		}
		c := &Command{Name: fields[0], t: t, options: map[string]string{}, output: &output}
		for i, field := range fields[1:] {
			name, value, isOption := strings.Cut(field, "=")
			if c.options[name] = value; i == 0 && !isOption {
				c.Subject = name
			}
		}
		run(c)
	}
	return output.String()
}

func compare(t *testing.T, path, got, want string) {
	gotLines, wantLines := strings.Split(got+"(end)", "\n"), strings.Split(want+"(end)", "\n")
	for i := range min(len(gotLines), len(wantLines)) {
		if gotLines[i] != wantLines[i] {
			t.Fatalf("%s:%d:\n got: %s\nwant: %s", path, i+1, gotLines[i], wantLines[i])
		}
	}
}

// Outcome names an error by its Kafka code.
func Outcome(err error) string {
	if err == nil {
		return "ok"
	}
	return errcode.Kind(err).Message
}
