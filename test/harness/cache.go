package harness

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"
)

const module = "github.com/winnow/winnow"

// InstallTimeout bounds a download or a build.
const InstallTimeout = 10 * time.Minute

// Cached returns a folder in the user's cache that fill has completed, now or
// in an earlier run. A different recipe gets a different folder.
func Cached(t T, name string, recipe []byte, fill func(dir string)) string {
	t.Helper()
	dir := cacheDir(t, name, recipe)
	complete := filepath.Join(dir, ".complete")
	defer lock(t, dir)()
	if _, err := os.Stat(complete); err == nil {
		return dir
	}
	Check(t, os.RemoveAll(dir))
	Check(t, os.MkdirAll(dir, 0o700))
	fill(dir)
	Check(t, os.WriteFile(complete, nil, 0o600))
	return dir
}

func cacheDir(t T, name string, recipe []byte) string {
	t.Helper()
	base, err := os.UserCacheDir()
	Check(t, err)
	sum := sha256.Sum256(recipe)
	return filepath.Join(base, "winnow-test", fmt.Sprintf("%s-%x", name, sum[:6]))
}

// lock keeps other goroutines and processes out of dir.
func lock(t T, dir string) (unlock func()) {
	t.Helper()
	Check(t, os.MkdirAll(filepath.Dir(dir), 0o700))
	file, err := os.OpenFile(dir+".lock", os.O_CREATE|os.O_RDWR, 0o600)
	Check(t, err)
	Check(t, syscall.Flock(int(file.Fd()), syscall.LOCK_EX))
	return func() { Check(t, file.Close()) }
}

// memo holds a path that is worked out once for each process. Unlike
// sync.OnceValue it survives a Fatalf: the next caller tries again.
type memo struct {
	mu    sync.Mutex
	value string
}

func (m *memo) get(compute func() string) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.value == "" {
		m.value = compute()
	}
	return m.value
}

var (
	rootDir  memo
	programs sync.Map // from a program's folder to the *memo of its path
)

// Root returns the folder of Winnow's source.
func Root(t T) string {
	t.Helper()
	return rootDir.get(func() string {
		return strings.TrimSpace(NewCommand(t, "go", "list", "-m", "-f", "{{.Dir}}", module).Output())
	})
}

// Binary returns the winnow program: WINNOW_BINARY, or else a fresh build.
func Binary(t T) string {
	t.Helper()
	if path := os.Getenv("WINNOW_BINARY"); path != "" {
		return path
	}
	return Build(t, "cmd/winnow")
}

// Build compiles the program in a folder of the repository, once, and returns its path.
func Build(t T, program string) string {
	t.Helper()
	path, _ := programs.LoadOrStore(program, new(memo))
	return path.(*memo).get(func() string { return compile(t, program) })
}

// compile uses the same path for every test process of one checkout, so that
// only the first of them has to link.
func compile(t T, program string) string {
	t.Helper()
	dir := cacheDir(t, "bin", []byte(Root(t)))
	defer lock(t, dir)()
	path := filepath.Join(dir, filepath.Base(program))
	build := NewCommand(t, "go", "build", "-ldflags=-w", "-o", path)
	build.Dir, build.Timeout = filepath.Join(Root(t), program), InstallTimeout
	build.Output()
	return path
}
