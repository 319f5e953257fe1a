package faults

import (
	"archive/zip"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/winnow/winnow/test/harness"
)

// onKeptFolder prepares a node on a folder that format version 1 wrote. The
// archive must never be made again: every later version has to read it as it is.
func onKeptFolder(t *testing.T) *harness.Node {
	node := harness.Winnow.NewNode(t, "offsets.retention.minutes=2147483647")
	archive, err := zip.OpenReader("testdata/format-1.zip")
	harness.Check(t, err)
	harness.Check(t, os.CopyFS(node.DataDir, archive))
	harness.Check(t, archive.Close())
	return node
}

func TestFolderOfTheFirstFormatStillOpens(t *testing.T) {
	t.Parallel()
	node := onKeptFolder(t)
	node.Start()
	for name, want := range map[string][]string{
		"profiles": {"1:u2=Bob", "2:u1=Ann K.", "4:u3"},
		"payments": {"1:p2=kept", "4:p4=committed"},
	} {
		if got := harness.Describe(node.ReadCommitted(name, 0)); !slices.Equal(got, want) {
			t.Errorf("%s holds %q, want %q", name, got, want)
		}
	}
	positions, err := node.Admin().FetchOffsets(t.Context(), "billing")
	harness.Check(t, err)
	if position, _ := positions.Lookup("payments", 0); position.At != 2 {
		t.Errorf("the group is at %+v", position)
	}
	wantMention(t, node.CLI("topic", "describe", "profiles").Output(), "compact")
	wantMention(t, node.CLI("get", "profiles", "u1").Output(), "Ann K.")
	node.Produce("profiles", harness.Record("u2", "Bo"))
	node.CLI("compact", "profiles").Output()
	if files := node.Find("Bob"); len(files) > 0 {
		t.Errorf("an overwritten value is still in %q", files)
	}
}

func TestFolderOfANewerFormatIsRefused(t *testing.T) {
	t.Parallel()
	node := onKeptFolder(t)
	harness.Check(t, os.WriteFile(filepath.Join(node.DataDir, "winnow.format"), []byte("version=2\n"), 0o600))
	node.Launch()
	if status := node.WaitExit(); status != 1 {
		t.Errorf("the broker ended with status %d", status)
	}
	wantMention(t, node.Log(), "has format version 2")
}
