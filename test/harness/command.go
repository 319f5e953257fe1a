package harness

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// Command is a program to run.
type Command struct {
	Args    []string
	Env     []string // added to the test's own environment
	Dir     string
	Timeout time.Duration // for Run and Output

	t     T
	stdin io.Reader
}

// Result is what a command left behind.
type Result struct {
	Stdout, Stderr string
	ExitCode       int
}

// NewCommand prepares to run any program.
func NewCommand(t T, args ...string) *Command {
	return &Command{Args: args, Timeout: 2 * Patience, t: t}
}

// CLI prepares a winnow command that needs no broker.
func CLI(t T, args ...string) *Command {
	t.Helper()
	return NewCommand(t, append([]string{Binary(t)}, args...)...)
}

// Stdin sets the command's standard input.
func (c *Command) Stdin(text string) *Command {
	c.stdin = strings.NewReader(text)
	return c
}

// Run waits for the command to end, with any exit code.
func (c *Command) Run() Result {
	c.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := c.prepare()
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	process := spawn(c.t, cmd)
	if !process.endsWithin(c.Timeout) {
		process.Kill()
		c.t.Fatalf("%s did not end within %v\n%s%s", c, c.Timeout, tail(stdout.String()), tail(stderr.String()))
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Output runs the command, which must succeed, and returns its standard output.
func (c *Command) Output() string {
	c.t.Helper()
	result := c.Run()
	if result.ExitCode != 0 {
		c.t.Fatalf("%s exited with %d\n%s%s", c, result.ExitCode, tail(result.Stdout), tail(result.Stderr))
	}
	return result.Stdout
}

// Start runs the command in the background, until the test ends at the latest.
func (c *Command) Start() *Process {
	c.t.Helper()
	process := c.startLoggingTo(filepath.Join(c.t.TempDir(), "output.log"))
	c.t.Cleanup(func() {
		process.Kill()
		if c.t.Failed() {
			c.t.Logf("output of %s:\n%s", c, tail(process.Log()))
		}
	})
	return process
}

func (c *Command) startLoggingTo(path string) *Process {
	c.t.Helper()
	output, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	Check(c.t, err)
	defer func() { Check(c.t, output.Close()) }()
	cmd := c.prepare()
	cmd.Stdout, cmd.Stderr = output, output
	process := spawn(c.t, cmd)
	process.logPath = path
	return process
}

func (c *Command) prepare() *exec.Cmd {
	cmd := exec.Command(c.Args[0], c.Args[1:]...)
	cmd.Dir = c.Dir
	cmd.WaitDelay = 5 * time.Second
	cmd.Stdin = c.stdin
	// The broker would take the harness's own variables for settings.
	for _, variable := range cmd.Environ() {
		if !strings.HasPrefix(variable, "WINNOW_") {
			cmd.Env = append(cmd.Env, variable)
		}
	}
	cmd.Env = append(cmd.Env, c.Env...)
	return cmd
}

func (c *Command) String() string {
	return "`" + strings.Join(c.Args, " ") + "`"
}

// tail keeps the end of a long output, which is where the cause of a failure is.
func tail(output string) string {
	const limit = 16 << 10
	if len(output) <= limit {
		return output
	}
	return "[...]" + output[len(output)-limit:]
}
