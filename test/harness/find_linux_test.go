package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func TestSearchSeesUnlinkedFilesUntilTheyAreClosed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "segment")
	Check(t, os.WriteFile(path, []byte("secret"), 0o600))
	node := Winnow.NewNode(t)
	node.process = NewCommand(t, "sh", "-c", `exec 3<"$0"; rm "$0"; exec sleep 600`, path).Start()

	Eventually(t, func() error {
		if found := node.Find("secret"); len(found) != 1 {
			return fmt.Errorf("found the text in %v", found)
		}
		return nil
	})
	node.Kill()
	if found := node.Find("secret"); len(found) > 0 {
		t.Fatalf("found the text in %v after the process ended", found)
	}
}
