package quorum

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// secretFile can be opened by its path, and lives only in this process's memory.
// No backup holds it, and no crash leaves it behind.
type secretFile struct {
	file *os.File
	path string
}

// newSecretFile has no use for a path on the disk here.
func newSecretFile(_ string, content []byte) (*secretFile, error) {
	file, err := memoryFile(content)
	if err != nil {
		return nil, err
	}
	return &secretFile{file: file, path: fmt.Sprintf("/proc/self/fd/%d", file.Fd())}, nil
}

func memoryFile(content []byte) (*os.File, error) {
	const name = "winnow-tls"
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), name)
	if _, err := file.Write(content); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// replace is atomic: the path's descriptor comes to name another file.
func (f *secretFile) replace(content []byte) error {
	next, err := memoryFile(content)
	if err != nil {
		return err
	}
	err = unix.Dup3(int(next.Fd()), int(f.file.Fd()), unix.O_CLOEXEC)
	return errors.Join(os.NewSyscallError("dup3", err), next.Close())
}

func (f *secretFile) remove() error { return f.file.Close() }
