package vfs_test

import (
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/winnow/winnow/internal/vfs"
)

func TestOpenAtTheLimitWaitsForACloseButNotForEver(t *testing.T) {
	name := filepath.Join(t.TempDir(), "file")
	synctest.Test(t, func(t *testing.T) {
		fsys := vfs.Limit(vfs.OS, 1)
		create := func(wantWait time.Duration) vfs.File {
			began := time.Now()
			file, err := fsys.Create(name)
			if _, real := vfs.OSFile(file); err != nil || !real || time.Since(began) != wantWait {
				t.Fatalf("after %v, want %v: %v; sendfile can reach it: %v", time.Since(began), wantWait, err, real)
			}
			return file
		}
		if _, err := fsys.Open(name); err == nil {
			t.Fatal("a missing file opened")
		}
		first := create(0)
		time.AfterFunc(time.Millisecond, func() { _ = first.Close() })
		second := create(time.Millisecond)
		third := create(time.Second)
		_, _ = third.Close(), second.Close()
		_ = create(0).Close()
	})
}
