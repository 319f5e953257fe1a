package vfs

import (
	"errors"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// OS is the operating system's file system. What it creates is private to the user.
var OS FS = osFS{}

const (
	fileMode = 0o600
	dirMode  = 0o700
)

type osFS struct{}

type osFile struct{ *os.File }

// OSFile returns the operating system's file behind f, if there is one.
func OSFile(f File) (*os.File, bool) {
	if limited, ok := f.(*limitedFile); ok {
		f = limited.File
	}
	file, ok := f.(osFile)
	return file.File, ok
}

// openFile avoids os.OpenFile, which spends five more system calls on offering
// each file to the network poller.
func openFile(name string, flag int) (*os.File, error) {
	for {
		fd, err := unix.Open(name, flag|unix.O_CLOEXEC, fileMode)
		if err == nil {
			return os.NewFile(uintptr(fd), name), nil
		}
		if !errors.Is(err, unix.EINTR) {
			return nil, pathError("open", name, err)
		}
	}
}

func wrap(f *os.File, err error) (File, error) {
	if err != nil {
		return nil, err
	}
	return osFile{f}, nil
}

func pathError(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: name, Err: err}
}

func (osFS) Create(name string) (File, error) {
	return wrap(openFile(name, unix.O_RDWR|unix.O_CREAT|unix.O_TRUNC))
}

func (osFS) Open(name string) (File, error)          { return wrap(openFile(name, unix.O_RDONLY)) }
func (osFS) OpenReadWrite(name string) (File, error) { return wrap(openFile(name, unix.O_RDWR)) }
func (osFS) Remove(name string) error                { return os.Remove(name) }
func (osFS) Mkdir(name string) error                 { return os.Mkdir(name, dirMode) }

func (osFS) ReadDir(name string) ([]fs.DirEntry, error) { return os.ReadDir(name) }
func (osFS) Stat(name string) (fs.FileInfo, error)      { return os.Stat(name) }

func (osFS) Rename(from, to string) error {
	return pathError("rename", from, errors.Unwrap(os.Rename(from, to)))
}

func (osFS) SyncDir(name string) error {
	dir, err := openFile(name, unix.O_RDONLY)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func (osFS) Lock(name string) (io.Closer, error) {
	f, err := openFile(name, unix.O_RDWR|unix.O_CREAT)
	if err != nil {
		return nil, err
	}
	err = lockExclusive(f)
	if err == nil {
		return f, nil
	}
	if errors.Is(err, unix.EWOULDBLOCK) || errors.Is(err, unix.EACCES) {
		err = ErrLocked
	}
	return nil, errors.Join(pathError("lock", name, err), f.Close())
}

func (osFS) Space(name string) (Space, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(name, &stat); err != nil {
		return Space{}, pathError("statfs", name, err)
	}
	block := uint64(stat.Bsize)
	return Space{TotalBytes: int64(stat.Blocks * block), FreeBytes: int64(stat.Bavail * block)}, nil
}

func (f osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}
