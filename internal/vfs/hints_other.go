//go:build !linux

package vfs

// Prefetch does nothing on this system.
func Prefetch(File, int64, int64) {}

// StartWriteback does nothing on this system.
func StartWriteback(File, int64, int64) {}
