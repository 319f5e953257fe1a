package storage_test

import (
	"errors"
	"syscall"
	"testing"
	"time"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/vfs/memfs"
)

func TestWantOfDescriptorsIsNoFailedSync(t *testing.T) {
	withLog(t, func(f *fixture) {
		f.fill(5, 1)
		f.put("a=1")
		f.sync()
		time.Sleep(time.Second)
		f.put("b=1")
		f.crowdOutActiveFile()

		f.disk.Intercept(failing(memfs.OpOpen, syscall.EMFILE))
		if err := f.Sync(f.Offsets().End); !errors.Is(err, syscall.EMFILE) {
			t.Fatalf("the sync gave %v", err)
		}
		if failures := f.store.Stats().SyncFailures; failures > 0 {
			t.Fatalf("%d syncs count as failed", failures)
		}
		f.disk.Intercept(nil)
		f.put("c=1")
		f.sync()
		f.restartOn(f.disk.Crash(nil))
		f.wantAllBut(f.Offsets().End)
	})
}

// crowdOutActiveFile reads more closed segments than the cache keeps open.
func (f *fixture) crowdOutActiveFile() {
	for _, s := range f.Segments() {
		must(f.T, s.Scan(func(int64, batch.Batch) error { return nil }))
	}
}
