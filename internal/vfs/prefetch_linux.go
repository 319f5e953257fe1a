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
