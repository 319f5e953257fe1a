package vfs_test

import (
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"testing"

	"github.com/winnow/winnow/internal/vfs"
	"github.com/winnow/winnow/internal/vfs/memfs"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// onBoth keeps the simulated file system honest by holding it to the real one's tests.
func onBoth(t *testing.T, test func(t *testing.T, fsys vfs.FS, dir string)) {
	for name, fsys := range map[string]vfs.FS{"os": vfs.OS, "memory": memfs.New()} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "a", "b")
			must(t, vfs.MkdirAll(fsys, dir))
			test(t, fsys, dir)
		})
	}
}

func TestFilesArePrivateAndRemovable(t *testing.T) {
	onBoth(t, func(t *testing.T, fsys vfs.FS, dir string) {
		must(t, vfs.WriteFile(fsys, dir+"/f", []byte("the first")))
		must(t, vfs.ReplaceFile(fsys, dir+"/f", []byte("second")))
		if data, err := vfs.ReadFile(fsys, dir+"/f"); string(data) != "second" {
			t.Errorf("read %q, %v", data, err)
		}
		for name, want := range map[string]fs.FileMode{dir: 0o700, dir + "/f": 0o600} {
			info, err := fsys.Stat(name)
			must(t, err)
			if info.Mode().Perm() != want {
				t.Errorf("%s has mode %v", name, info.Mode())
			}
		}
		must(t, vfs.RemoveAll(fsys, filepath.Dir(dir)))
		if _, err := fsys.Open(dir + "/f"); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("after RemoveAll: %v", err)
		}
	})
}

func TestLockExcludesUntilClosed(t *testing.T) {
	onBoth(t, func(t *testing.T, fsys vfs.FS, dir string) {
		for range 2 {
			lock, err := fsys.Lock(dir + "/.lock")
			must(t, err)
			if _, err := fsys.Lock(dir + "/.lock"); !errors.Is(err, vfs.ErrLocked) {
				t.Fatalf("second lock: %v", err)
			}
			must(t, lock.Close())
		}
	})
}

func TestCopyRange(t *testing.T) {
	onBoth(t, func(t *testing.T, fsys vfs.FS, dir string) {
		must(t, vfs.WriteFile(fsys, dir+"/src", []byte("0123456789")))
		src, err := fsys.Open(dir + "/src")
		must(t, err)
		dst, err := fsys.Create(dir + "/dst")
		must(t, err)
		must(t, vfs.CopyRange(dst, 0, src, 7, 3))
		must(t, vfs.CopyRange(dst, 3, src, 1, 2))
		if data, err := vfs.ReadFile(fsys, dir+"/dst"); string(data) != "78912" {
			t.Errorf("read %q, %v", data, err)
		}
		if err := vfs.CopyRange(dst, 0, src, 8, 5); !errors.Is(err, io.EOF) {
			t.Errorf("copying past the end: %v", err)
		}
		must(t, errors.Join(src.Close(), dst.Close()))
	})
}

func TestReplaceFileIsAtomicUnderPowerLoss(t *testing.T) {
	disk := memfs.New()
	must(t, vfs.ReplaceFile(disk, "/f", []byte("old")))
	rng := rand.New(rand.NewPCG(1, 1))
	disk.Intercept(func(call memfs.Call) error {
		for range 20 {
			if got := string(disk.Crash(rng).Contents()["/f"]); got != "old" && got != "new" {
				t.Fatalf("before %v the file holds %q", call, got)
			}
		}
		return nil
	})
	must(t, vfs.ReplaceFile(disk, "/f", []byte("new")))
	if got := string(disk.Crash(nil).Contents()["/f"]); got != "new" {
		t.Errorf("afterwards the file holds %q", got)
	}
}
