package harness

import (
	"fmt"
	"os"
	"strings"

	"github.com/creack/pty"
)

// Dialogue is a command whose standard input is a terminal.
type Dialogue struct {
	*Process
	t        T
	keyboard *os.File
}

// AtTerminal is Start for a command that asks questions.
func (c *Command) AtTerminal() *Dialogue {
	c.t.Helper()
	keyboard, terminal, err := pty.Open()
	Check(c.t, err)
	c.t.Cleanup(func() { Check(c.t, keyboard.Close()) })
	defer func() { Check(c.t, terminal.Close()) }()
	c.stdin = terminal
	return &Dialogue{Process: c.Start(), t: c.t, keyboard: keyboard}
}

// Expect waits until the command has printed each of the phrases.
func (d *Dialogue) Expect(phrases ...string) {
	d.t.Helper()
	for _, phrase := range phrases {
		Eventually(d.t, func() error {
			running := d.Running()
			if strings.Contains(d.Log(), phrase) {
				return nil
			}
			if !running {
				d.t.Fatalf("the command ended without printing %q", phrase)
			}
			return fmt.Errorf("the command has not printed %q", phrase)
		})
	}
}

// Answer types a line, and returns the exit code once the command has ended.
func (d *Dialogue) Answer(line string) int {
	d.t.Helper()
	_, err := d.keyboard.WriteString(line + "\n")
	Check(d.t, err)
	return d.Wait()
}
