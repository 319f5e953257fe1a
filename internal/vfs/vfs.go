// Package vfs is the one seam between Winnow and the file system, so that tests
// can put a disk that fails or loses power beneath the real code.
package vfs

import (
	"errors"
	"io"
	"io/fs"
	"syscall"
)

// ErrLocked is the cause when Lock finds the lock held.
var ErrLocked = errors.New("locked by another process")

// FS is a file system. Its errors are *fs.PathError.
//
// A write is durable after File.Sync. A new, renamed or removed name is durable
// after SyncDir on its folder; until then any subset of such changes may survive.
type FS interface {
	// Create opens name for reading and writing, and makes it empty.
	Create(name string) (File, error)
	// Open opens an existing file for reading.
	Open(name string) (File, error)
	// OpenReadWrite opens an existing file for reading and writing.
	OpenReadWrite(name string) (File, error)
	// Remove unlinks a file or an empty folder.
	Remove(name string) error
	// Rename atomically replaces to.
	Rename(from, to string) error
	Mkdir(name string) error
	// ReadDir lists a folder, sorted by name.
	ReadDir(name string) ([]fs.DirEntry, error)
	Stat(name string) (fs.FileInfo, error)
	SyncDir(name string) error
	// SyncAll makes everything durable on the file system that holds name.
	// It fails with errors.ErrUnsupported where that cannot be awaited.
	SyncAll(name string) error
	// Lock creates name if need be and holds it exclusively until closed.
	Lock(name string) (io.Closer, error)
	// Space measures the file system that holds name.
	Space(name string) (Space, error)
}

// File is an open file. It has no cursor, so goroutines may share it.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	Truncate(size int64) error
	// Sync makes the content and size durable. After a failure the kernel may
	// have marked unwritten pages clean, so a second Sync proves nothing about
	// them until they are written again.
	Sync() error
}

// Space is the size of a file system and the part that Winnow may still use.
type Space struct {
	TotalBytes int64
	FreeBytes  int64
}

// IsFull reports whether err means that the disk or a quota has no room.
func IsFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}
