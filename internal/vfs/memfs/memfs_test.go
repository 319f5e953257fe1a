package memfs_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"syscall"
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

func TestPowerLossKeepsOnlyWhatWasSynced(t *testing.T) {
	disk := memfs.New()
	must(t, vfs.WriteFileSync(disk, "/whole", []byte("data")))
	must(t, vfs.WriteFile(disk, "/name-only", []byte("data")))
	must(t, disk.SyncDir("/"))
	must(t, vfs.WriteFileSync(disk, "/data-only", []byte("data")))

	files := disk.Crash(nil).Contents()
	if len(files) != 2 || string(files["/whole"]) != "data" || len(files["/name-only"]) != 0 {
		t.Errorf("after a power loss: %q", files)
	}
	killed := disk.Kill()
	if got := killed.Find([]byte("data")); len(got) != 3 {
		t.Errorf("after a kill: %q", got)
	}
	if got := killed.Crash(nil).Find([]byte("data")); len(got) != 1 {
		t.Errorf("after a kill and a power loss: %q", got)
	}
}

func TestPowerLossTearsUnsyncedWrites(t *testing.T) {
	disk := memfs.New()
	must(t, vfs.ReplaceFile(disk, "/f", []byte("safe")))
	f, err := disk.OpenReadWrite("/f")
	must(t, err)
	_, err = f.WriteAt(bytes.Repeat([]byte("x"), 4096), 4)
	must(t, err)

	var short, holed bool
	for seed := range uint64(50) {
		data := disk.Crash(rand.New(rand.NewPCG(seed, 0))).Contents()["/f"]
		if !bytes.HasPrefix(data, []byte("safe")) {
			t.Fatalf("seed %d lost synced bytes", seed)
		}
		short = short || (len(data) > 4 && len(data) < 4100)
		holed = holed || bytes.Contains(data, []byte("\x00x"))
	}
	if !short || !holed {
		t.Errorf("saw a short file: %v, a hole: %v", short, holed)
	}
}

func TestSyncAfterFailedSyncWritesNothing(t *testing.T) {
	disk := memfs.New()
	must(t, vfs.WriteFile(disk, "/f", []byte("data")))
	must(t, disk.SyncDir("/"))
	disk.Intercept(memfs.FailNth(2, syscall.EIO))
	if err := vfs.SyncFile(disk, "/f"); !errors.Is(err, syscall.EIO) {
		t.Fatalf("got %v, want the injected error", err)
	}
	must(t, vfs.SyncFile(disk, "/f"))
	if got := disk.Crash(nil).Find([]byte("data")); got != nil {
		t.Errorf("%q survived", got)
	}
}

func TestUnlinkedOpenFileKeepsItsBytesAndSpace(t *testing.T) {
	disk := memfs.New()
	disk.SetCapacity(8)
	must(t, vfs.WriteFile(disk, "/f", []byte("secret")))
	f, err := disk.Open("/f")
	must(t, err)
	must(t, disk.Remove("/f"))
	if disk.Find([]byte("secret")) == nil {
		t.Error("the open file was not searched")
	}
	if err := vfs.WriteFile(disk, "/g", []byte("public")); !vfs.IsFull(err) {
		t.Errorf("got %v, want a full disk", err)
	}
	must(t, f.Close())
	must(t, vfs.WriteFile(disk, "/g", []byte("public")))
	if got := disk.Find([]byte("secret")); got != nil || disk.OpenFiles() != 0 {
		t.Errorf("found in %q, with %d files open", got, disk.OpenFiles())
	}
}
