package vfs

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// Prefetch has the system start to read a part of f into its cache. It is only a hint.
func Prefetch(f File, pos, n int64) {
	if file, ok := OSFile(f); ok {
		_ = unix.Fadvise(int(file.Fd()), pos, n, unix.FADV_WILLNEED)
		runtime.KeepAlive(file)
	}
}

// StartWriteback has the system start to write a part of f to the disk, so that a
// later Sync has less to wait for. It promises nothing, and leaves any error to that Sync.
func StartWriteback(f File, pos, n int64) {
	if file, ok := OSFile(f); ok {
		_ = unix.SyncFileRange(int(file.Fd()), pos, n, unix.SYNC_FILE_RANGE_WRITE)
		runtime.KeepAlive(file)
	}
}
