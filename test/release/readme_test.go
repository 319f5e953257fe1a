// Package release tests what a newcomer meets first: the README's commands, the
// manual's links and, under the interop tag, the two ways to install.
package release

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/winnow/winnow/test/harness"
)

func TestTheReadmesExample(t *testing.T) {
	runExample(t, readme(t, harness.Root(t)), harness.Binary(t))
}

func readme(t *testing.T, dir string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(dir, "README.md"))
	harness.Check(t, err)
	return string(text)
}

// block returns the first fenced block in a language.
func block(t *testing.T, page, language string) string {
	t.Helper()
	_, rest, found := strings.Cut(page, "```"+language+"\n")
	if !found {
		t.Fatalf("there is no %s block", language)
	}
	text, _, _ := strings.Cut(rest, "```")
	return text
}

// runExample starts a broker as the README says, in an empty folder, and holds
// each command of its first session to the output shown. Only the ports differ.
func runExample(t *testing.T, readme, binary string) {
	t.Helper()
	dir, kafka := t.TempDir(), harness.FreeAddr(t)
	serve := harness.NewCommand(t, binary, "serve")
	if !strings.Contains(block(t, readme, "sh"), "\nwinnow serve\n") {
		t.Fatal("the README starts the broker in another way")
	}
	serve.Dir, serve.Env = dir, []string{"WINNOW_LISTENERS=PLAINTEXT://" + kafka, "WINNOW_HTTP_LISTENER=" + harness.FreeAddr(t)}
	broker := serve.Start()
	harness.Eventually(t, func() error {
		if !strings.Contains(broker.Log(), "Winnow is ready") {
			return fmt.Errorf("the broker is not ready:\n%s", broker.Log())
		}
		return nil
	})

	for _, step := range strings.Split("\n"+block(t, readme, "console"), "\n$ ")[1:] {
		line, shown, _ := strings.Cut(step, "\n")
		command := harness.NewCommand(t, "sh", "-c", `winnow() { "$BINARY" "$@" --bootstrap-server "$KAFKA"; }; `+line)
		command.Dir, command.Env = dir, []string{"BINARY=" + binary, "KAFKA=" + kafka}
		pattern := strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSpace(shown)), `\.\.\.`, ".*")
		if got := strings.TrimSpace(command.Output()); !regexp.MustCompile("(?s)^" + pattern + "$").MatchString(got) {
			t.Errorf("$ %s\n%s\nThe README shows:\n%s", line, got, shown)
		}
	}

	data := filepath.Join(dir, "winnow-data")
	if erased, kept := harness.FindInDir(t, data, "Ann K."), harness.FindInDir(t, data, "Bob"); len(erased) > 0 || len(kept) == 0 {
		t.Errorf("the erased value is in %v, and the kept one in %v", erased, kept)
	}
	if status := broker.Stop(); status != 0 {
		t.Errorf("the broker stopped with status %d", status)
	}
}
