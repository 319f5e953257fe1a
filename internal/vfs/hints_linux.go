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

// CachedBytes returns how much of f is in the page cache, if the system can tell:
// Linux can from 6.5 on.
func CachedBytes(f File) (n int64, known bool) {
	file, ok := OSFile(f)
	if !ok {
		return 0, false
	}
	var stat unix.Cachestat_t
	err := unix.Cachestat(uint(file.Fd()), &unix.CachestatRange{}, &stat, 0)
	runtime.KeepAlive(file)
	return int64(stat.Cache) * int64(unix.Getpagesize()), err == nil
}

// Evict has the system take what is on the disk of f out of the page cache.
func Evict(f File) {
	if file, ok := OSFile(f); ok {
		_ = unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED)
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
