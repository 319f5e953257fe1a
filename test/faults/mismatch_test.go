package faults

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/winnow/winnow/test/harness"
)

func TestOlderMetadataStopsTheStartAndDeletesNothing(t *testing.T) {
	t.Parallel()
	const count = 100
	node := withRecords(t, count)
	node.Stop()
	path := filepath.Join(node.DataDir, "metadata.db")
	older, err := os.ReadFile(path)
	harness.Check(t, err)
	node.Start()
	node.CreateTopic("newer", 1, 1)
	node.Produce("newer", harness.Record("k", "precious"))
	node.Stop()
	newer, err := os.ReadFile(path)
	harness.Check(t, err)

	harness.Check(t, os.WriteFile(path, older, 0o600))
	wantRefusal(t, node, "put back to an older copy")
	wantRefusal(t, node, "winnow.seen")
	harness.Check(t, os.WriteFile(path, newer, 0o600))
	node.Start()
	if start, end := node.Offsets("newer", 0); start != 0 || end != 1 {
		t.Fatalf("the log runs from %d to %d", start, end)
	}

	node.Stop()
	harness.Check(t, errors.Join(os.WriteFile(path, older, 0o600), os.Remove(filepath.Join(node.DataDir, "winnow.seen"))))
	node.Start()
	wantRecords(t, node, count, 0, 0)
}

func TestIdentityRewrittenWithAnotherNodeStopsTheStart(t *testing.T) {
	t.Parallel()
	node := withRecords(t, 100)
	node.Stop()
	edit(t, filepath.Join(node.DataDir, "meta.properties"), func(data []byte) []byte {
		return bytes.Replace(data, []byte("node.id=1"), []byte("node.id=2"), 1)
	})
	node.Set("node.id=2")
	wantRefusal(t, node, "belongs to node 1")
	if len(node.Find(valueAt(0))) == 0 {
		t.Error("the records are gone")
	}
}

func TestSecondFolderThatIsLeftOutOrUnmountedStopsTheStart(t *testing.T) {
	t.Parallel()
	node := harness.Winnow.NewNode(t)
	second, away := filepath.Join(node.Dir, "second"), filepath.Join(node.Dir, "away")
	node.Set("log.dirs=" + node.DataDir + "," + second)
	node.Start()
	for _, name := range []string{"one", "two"} {
		node.CreateTopic(name, 1, 1)
		node.Produce(name, harness.Record("k", "v"))
	}
	wantEnds := func(one, two int64) {
		t.Helper()
		node.Start()
		for name, want := range map[string]int64{"one": one, "two": two} {
			if _, end := node.Offsets(name, 0); end != want {
				t.Errorf("%s ends at %d, want %d", name, end, want)
			}
		}
		node.Stop()
	}
	node.Stop()

	node.Set("log.dirs=" + node.DataDir + "," + second + "-mistyped")
	wantRefusal(t, node, "holds two-0, but is not in log.dirs")
	node.Set("log.dirs=" + node.DataDir + "," + second)
	harness.Check(t, os.Rename(second, away))
	wantRefusal(t, node, "mount its disk")
	harness.Check(t, errors.Join(os.RemoveAll(second), os.Rename(away, second)))
	wantEnds(1, 1)
	harness.Check(t, os.CopyFS(away, os.DirFS(second)))
	node.Set("log.dirs=" + node.DataDir + "," + away)
	wantEnds(1, 1)
	second = away

	harness.Check(t, errors.Join(os.RemoveAll(second), os.Mkdir(second, 0o700)))
	harness.Check(t, os.WriteFile(filepath.Join(second, "winnow.format"), []byte("version=1\n"), 0o600))
	wantEnds(1, 0)
}

func wantRefusal(t *testing.T, node *harness.Node, cause string) {
	t.Helper()
	before := len(node.Log())
	node.Launch()
	if status, said := node.WaitExit(), node.Log()[before:]; status != 1 || !strings.Contains(said, cause) {
		t.Fatalf("the broker ended with status %d, want 1 and %q. It said: %s", status, cause, said)
	}
}
