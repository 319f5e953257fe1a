//go:build interop

package release

import (
	"debug/elf"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/winnow/winnow/test/harness"
)

func shell(t *testing.T, dir, script string, env ...string) string {
	t.Helper()
	command := harness.NewCommand(t, "sh", "-ec", script)
	command.Dir, command.Env, command.Timeout = dir, env, harness.InstallTimeout
	return command.Output()
}

func TestInstallFromAnArchive(t *testing.T) {
	dir := t.TempDir()
	harness.Check(t, os.Mkdir(filepath.Join(dir, "unpacked"), 0o700))
	shell(t, dir, `"$ROOT/deploy/dist.sh" v9.8.7 . "$PLATFORM"; shasum -a 256 --check SHA256SUMS; tar -xzf *.tar.gz -C unpacked --strip-components 1`,
		"ROOT="+harness.Root(t), "PLATFORM="+runtime.GOOS+"/"+runtime.GOARCH)
	unpacked := filepath.Join(dir, "unpacked")

	for _, name := range []string{
		"LICENSE", "THIRD_PARTY_LICENSES", "docs/install.md", "deploy/winnow.service", "deploy/server.properties",
		"completions/winnow.bash", "completions/_winnow", "completions/winnow.fish",
	} {
		if info, err := os.Stat(filepath.Join(unpacked, name)); err != nil || info.Size() == 0 {
			t.Errorf("the archive lacks %s", name)
		}
	}
	binary := filepath.Join(unpacked, "winnow")
	if version := shell(t, unpacked, "./winnow version"); !strings.Contains(version, "v9.8.7") {
		t.Errorf("the version is %s", version)
	}
	if runtime.GOOS == "linux" {
		program, err := elf.Open(binary)
		harness.Check(t, err)
		if program.Section(".interp") != nil {
			t.Error("the binary is not static")
		}
		harness.Check(t, program.Close())
	}
	runExample(t, readme(t, unpacked), binary)
}

// The repository is made from the working tree, so the test sees uncommitted
// changes but, like a real clone, nothing that .gitignore leaves out.
func TestInstallFromAClone(t *testing.T) {
	dir := t.TempDir()
	shell(t, dir, `git init -q --bare origin.git
		git --git-dir origin.git --work-tree "$ROOT" add --all
		git --git-dir origin.git --work-tree "$ROOT" -c user.name=test -c user.email=test@example.com -c commit.gpgsign=false commit -qm test
		git clone -q "file://$PWD/origin.git" clone`, "ROOT="+harness.Root(t))
	clone := filepath.Join(dir, "clone")
	page := readme(t, clone)
	install, _, _ := strings.Cut(block(t, page, "sh"), "\n")
	shell(t, clone, install, "GOBIN="+dir)
	harness.Check(t, os.RemoveAll(clone))
	runExample(t, page, filepath.Join(dir, "winnow"))
}
