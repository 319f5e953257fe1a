//go:build !linux

package vfs

// Prefetch does nothing on this system.
func Prefetch(File, int64, int64) {}

// CachedBytes cannot tell on this system.
func CachedBytes(File) (n int64, known bool) { return 0, false }

// Evict does nothing on this system.
func Evict(File) {}

// StartWriteback does nothing on this system.
func StartWriteback(File, int64, int64) {}
