//go:build !linux

package harness

import "syscall"

// Only Linux can tie a child's life to its parent's and show another process's
// unlinked files. Elsewhere children end in the test's cleanup, and searches
// see named files alone.

func dieWithParent() *syscall.SysProcAttr { return nil }

func unlinkedFiles(int) map[string]string { return nil }
