//go:build !linux

package vfs

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func (osFS) SyncAll(name string) error { return pathError("syncfs", name, errors.ErrUnsupported) }

func lockExclusive(f *os.File) error { return unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB) }

func copyInKernel(*os.File, int64, *os.File, int64, int64) int64 { return 0 }
