package vfs

import (
	"errors"
	"io"
	"io/fs"
	"path/filepath"
)

// TempSuffix ends the name of a file that ReplaceFile has not finished.
const TempSuffix = ".tmp"

const copyBufferBytes = 256 << 10

// ReadFile returns the content of a file.
func ReadFile(fsys FS, name string) ([]byte, error) {
	f, err := fsys.Open(name)
	if err != nil {
		return nil, err
	}
	size, err := f.Size()
	data := make([]byte, size)
	if err == nil && size > 0 {
		_, err = f.ReadAt(data, 0)
	}
	return data, errors.Join(err, f.Close())
}

// WriteFile creates or overwrites a file. A crash may leave any part of it.
func WriteFile(fsys FS, name string, data []byte) error { return write(fsys, name, data, false) }

// WriteFileSync is WriteFile followed by a sync of the content, but not of the name.
func WriteFileSync(fsys FS, name string, data []byte) error { return write(fsys, name, data, true) }

func write(fsys FS, name string, data []byte, sync bool) error {
	f, err := fsys.Create(name)
	if err != nil {
		return err
	}
	if len(data) > 0 {
		_, err = f.WriteAt(data, 0)
	}
	if err == nil && sync {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

// ReplaceFile gives a file new content atomically and durably.
func ReplaceFile(fsys FS, name string, data []byte) error {
	temp := name + TempSuffix
	if err := WriteFileSync(fsys, temp, data); err != nil {
		return errors.Join(err, RemoveIfExists(fsys, temp))
	}
	if err := fsys.Rename(temp, name); err != nil {
		return err
	}
	return fsys.SyncDir(filepath.Dir(name))
}

// SyncFile makes the content of a file durable.
func SyncFile(fsys FS, name string) error {
	f, err := fsys.OpenReadWrite(name)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// MkdirAll durably creates a folder and its missing parents.
func MkdirAll(fsys FS, name string) error {
	name = filepath.Clean(name)
	parent := filepath.Dir(name)
	err := fsys.Mkdir(name)
	if errors.Is(err, fs.ErrNotExist) && parent != name {
		if err = MkdirAll(fsys, parent); err == nil {
			err = fsys.Mkdir(name)
		}
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return fsys.SyncDir(parent)
}

// RemoveIfExists is Remove, except that a missing file is no error.
func RemoveIfExists(fsys FS, name string) error {
	if err := fsys.Remove(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// RemoveAll removes a folder, if it exists, with all that it holds.
func RemoveAll(fsys FS, name string) error {
	entries, err := fsys.ReadDir(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	for _, entry := range entries {
		remove := RemoveIfExists
		if entry.IsDir() {
			remove = RemoveAll
		}
		if err := remove(fsys, filepath.Join(name, entry.Name())); err != nil {
			return err
		}
	}
	return fsys.Remove(name)
}

// CopyRange copies n bytes between files, inside the kernel where it can.
// It fails with io.EOF if src is too short.
func CopyRange(dst File, dstPos int64, src File, srcPos, n int64) error {
	var done int64
	if to, ok := OSFile(dst); ok {
		if from, ok := OSFile(src); ok {
			done = copyInKernel(to, dstPos, from, srcPos, n)
		}
	}
	if done == n {
		return nil
	}
	rest := io.NewSectionReader(src, srcPos+done, n-done)
	buffer := make([]byte, min(n-done, copyBufferBytes))
	copied, err := io.CopyBuffer(io.NewOffsetWriter(dst, dstPos+done), rest, buffer)
	if err == nil && done+copied < n {
		return io.EOF
	}
	return err
}
