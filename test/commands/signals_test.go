package commands

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/winnow/winnow/test/harness"
)

// wantStop interrupts a process. Its limit is far from the time that a stop takes,
// and from the timeouts that would otherwise end it.
func wantStop(t *testing.T, process *harness.Process, status int) {
	t.Helper()
	process.Signal(os.Interrupt)
	harness.Within(t, 10*time.Second, func() error {
		if process.Running() {
			return errors.New("it still runs")
		}
		return nil
	})
	if got := process.Wait(); got != status {
		t.Errorf("the status is %d, want %d", got, status)
	}
}

func awaitOutput(t *testing.T, process *harness.Process, phrase string) {
	t.Helper()
	harness.Eventually(t, func() error {
		if !process.Running() {
			t.Fatalf("the command has ended with %d", process.Wait())
		}
		if !strings.Contains(process.Log(), phrase) {
			return fmt.Errorf("it has not printed %q", phrase)
		}
		return nil
	})
}

// namedPipe returns the path of one, and its other end.
func namedPipe(t *testing.T) (string, *os.File) {
	path := filepath.Join(t.TempDir(), "pipe")
	harness.Check(t, syscall.Mkfifo(path, 0o600))
	end, err := os.OpenFile(path, os.O_RDWR, 0)
	harness.Check(t, err)
	t.Cleanup(func() { harness.Check(t, end.Close()) })
	return path, end
}

func TestCommandsStopOnASignalWhileTheBrokerHangs(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	node.CreateTopic("clicks", 1, 1)
	path, input := namedPipe(t)
	producer := node.CLI("produce", "clicks", "--file", path).Start()
	member := node.CLI("consume", "clicks", "--follow", "--group", "readers").Start()
	_, err := input.WriteString("first\n")
	harness.Check(t, err)
	awaitOutput(t, member, "first")

	node.Pause()
	// This is more than a pipe holds, so some has been read when the write returns.
	_, err = input.WriteString(strings.Repeat(strings.Repeat("x", 999)+"\n", 500))
	harness.Check(t, err)
	wantStop(t, producer, 1)
	if output := producer.Log(); !strings.Contains(output, "interrupted") || !strings.Contains(output, "may or may not be written") {
		t.Errorf("produce said: %s", output)
	}
	wantStop(t, member, 0)
}

func TestACommandStopsOnASignalWhileNobodyReadsItsOutput(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	node.CreateTopic("clicks", 1, 1)
	node.Produce("clicks", harness.Record("k", strings.Repeat("x", 500_000)))
	path, output := namedPipe(t)
	redirected := append([]string{"sh", "-c", `exec "$@" > "$0"`, path}, node.CLI("consume", "clicks").Args...)
	consumer := harness.NewCommand(t, redirected...).Start()
	_, err := output.Read(make([]byte, 1))
	harness.Check(t, err)
	wantStop(t, consumer, 1)
}
