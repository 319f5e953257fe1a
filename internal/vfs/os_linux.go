package vfs

import (
	"errors"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// Sync skips the modification time, on which nothing depends.
func (f osFile) Sync() error {
	defer runtime.KeepAlive(f.File)
	for {
		if err := unix.Fdatasync(int(f.Fd())); !errors.Is(err, unix.EINTR) {
			return pathError("sync", f.Name(), err)
		}
	}
}

func (osFS) SyncAll(name string) error {
	dir, err := openFile(name, unix.O_RDONLY)
	if err != nil {
		return err
	}
	return errors.Join(pathError("syncfs", name, unix.Syncfs(int(dir.Fd()))), dir.Close())
}

// lockExclusive takes an open-file-description lock, which excludes both a
// second broker in this process and the record lock that Kafka takes.
func lockExclusive(f *os.File) error {
	err := unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
	if errors.Is(err, unix.EINVAL) {
		return unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	}
	return err
}

// copyInKernel returns how many bytes it copied. It reports no error: the
// caller copies the rest by hand, and so meets any that is real.
func copyInKernel(dst *os.File, dstPos int64, src *os.File, srcPos, n int64) int64 {
	defer runtime.KeepAlive(dst)
	defer runtime.KeepAlive(src)
	var done int64
	for done < n {
		copied, err := unix.CopyFileRange(int(src.Fd()), &srcPos, int(dst.Fd()), &dstPos, int(n-done), 0)
		if err != nil || copied == 0 {
			break
		}
		done += int64(copied)
	}
	return done
}
