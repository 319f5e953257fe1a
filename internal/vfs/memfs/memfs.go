// Package memfs is a file system in memory that can lose power, fill up and
// fail any call. It keeps only the promises that vfs.FS states.
package memfs

import (
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/winnow/winnow/internal/vfs"
)

const defaultCapacity = 1 << 40

// FS implements vfs.FS. Relative names start at its root.
type FS struct {
	hook atomic.Pointer[func(Call) error]

	mu       sync.Mutex
	root     *node
	open     map[*file]struct{}
	capacity int64
	used     int64
}

// New returns an empty file system.
func New() *FS {
	return &FS{root: newDir(), open: map[*file]struct{}{}, capacity: defaultCapacity}
}

// do runs one call: first the hook, then action under the lock.
func (m *FS) do(op Op, name string, action func() error) error {
	err := m.intercept(op, name)
	if err == nil {
		m.mu.Lock()
		err = action()
		m.mu.Unlock()
	}
	return pathError(op, name, err)
}

func pathError(op Op, name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: string(op), Path: name, Err: err}
}

func (m *FS) find(name string) (*node, error) {
	n := m.root
	for part := range strings.SplitSeq(filepath.Clean(name), "/") {
		if part == "" || part == "." {
			continue
		}
		if !n.isDir() {
			return nil, syscall.ENOTDIR
		}
		if n = n.entries[part]; n == nil {
			return nil, syscall.ENOENT
		}
	}
	return n, nil
}

func (m *FS) findDir(name string) (*node, error) {
	n, err := m.find(name)
	if err == nil && !n.isDir() {
		return nil, syscall.ENOTDIR
	}
	return n, err
}

// link gives n a name, replacing what had it; a nil n removes the name.
func (m *FS) link(name string, n *node) error {
	dir, err := m.findDir(filepath.Dir(name))
	if err != nil {
		return err
	}
	m.unlinked(dir.entries[filepath.Base(name)])
	dir.change(entryChange{filepath.Base(name): n})
	return nil
}

func (m *FS) unlinked(n *node) {
	if n != nil {
		n.removed = true
		m.reclaim(n)
	}
}

// reclaim frees a file's space once it has neither a name nor a reader.
func (m *FS) reclaim(n *node) {
	if n.removed && n.handles == 0 {
		m.used -= int64(len(n.data))
	}
}

func (m *FS) openFile(op Op, name string, writable bool) (*file, error) {
	f := &file{fs: m, name: name, writable: writable}
	err := m.do(op, name, func() error {
		n, err := m.find(name)
		if err != nil && op != OpOpen {
			n = &node{}
			err = m.link(name, n)
		}
		switch {
		case err != nil:
			return err
		case n.isDir():
			return syscall.EISDIR
		case op == OpLock && n.locked:
			return vfs.ErrLocked
		case op == OpLock:
			n.locked, f.holdsLock = true, true
		case op == OpCreate:
			m.used -= int64(len(n.data))
			n.truncate(0)
		}
		f.node = n
		n.handles++
		m.open[f] = struct{}{}
		return nil
	})
	return f, err
}

func asFile(f *file, err error) (vfs.File, error) {
	if err != nil {
		return nil, err
	}
	return f, nil
}

func (m *FS) Create(name string) (vfs.File, error) { return asFile(m.openFile(OpCreate, name, true)) }
func (m *FS) Open(name string) (vfs.File, error)   { return asFile(m.openFile(OpOpen, name, false)) }
func (m *FS) Lock(name string) (io.Closer, error)  { return asFile(m.openFile(OpLock, name, false)) }

func (m *FS) OpenReadWrite(name string) (vfs.File, error) {
	return asFile(m.openFile(OpOpen, name, true))
}

func (m *FS) Remove(name string) error {
	return m.do(OpRemove, name, func() error {
		n, err := m.find(name)
		if err != nil {
			return err
		}
		if len(n.entries) > 0 {
			return syscall.ENOTEMPTY
		}
		return m.link(name, nil)
	})
}

// Rename works within one folder only, which is all that Winnow needs.
func (m *FS) Rename(from, to string) error {
	return m.do(OpRename, from, func() error {
		if filepath.Dir(from) != filepath.Dir(to) {
			return syscall.EXDEV
		}
		n, err := m.find(from)
		if err != nil || from == to {
			return err
		}
		dir, err := m.findDir(filepath.Dir(from))
		if err != nil {
			return err
		}
		replaced := dir.entries[filepath.Base(to)]
		if replaced != nil && len(replaced.entries) > 0 {
			return syscall.ENOTEMPTY
		}
		m.unlinked(replaced)
		dir.change(entryChange{filepath.Base(from): nil, filepath.Base(to): n})
		return nil
	})
}

func (m *FS) Mkdir(name string) error {
	return m.do(OpMkdir, name, func() error {
		if _, err := m.find(name); err == nil {
			return syscall.EEXIST
		}
		return m.link(name, newDir())
	})
}

func (m *FS) ReadDir(name string) ([]fs.DirEntry, error) {
	var entries []fs.DirEntry
	err := m.do(OpList, name, func() error {
		dir, err := m.findDir(name)
		if err != nil {
			return err
		}
		for _, child := range slices.Sorted(maps.Keys(dir.entries)) {
			entries = append(entries, fs.FileInfoToDirEntry(describe(child, dir.entries[child])))
		}
		return nil
	})
	return entries, err
}

func (m *FS) Stat(name string) (fs.FileInfo, error) {
	var info fs.FileInfo
	err := m.do(OpStat, name, func() error {
		n, err := m.find(name)
		if err == nil {
			info = describe(filepath.Base(name), n)
		}
		return err
	})
	return info, err
}

func (m *FS) SyncDir(name string) error {
	return m.do(OpSyncDir, name, func() error {
		dir, err := m.findDir(name)
		if err == nil {
			dir.sync()
		}
		return err
	})
}

func (m *FS) SyncAll(name string) error {
	return m.do(OpSyncAll, name, func() error {
		m.root.walk("/", func(_ string, n *node) { n.sync() })
		return nil
	})
}

func (m *FS) Space(name string) (vfs.Space, error) {
	var space vfs.Space
	err := m.do(OpStat, name, func() error {
		space = vfs.Space{TotalBytes: m.capacity, FreeBytes: max(0, m.capacity-m.used)}
		return nil
	})
	return space, err
}

type fileInfo struct {
	name string
	size int64
	mode fs.FileMode
}

func describe(name string, n *node) fileInfo {
	if n.isDir() {
		return fileInfo{name: name, mode: fs.ModeDir | 0o700}
	}
	return fileInfo{name: name, size: int64(len(n.data)), mode: 0o600}
}

func (i fileInfo) Name() string       { return i.name }
func (i fileInfo) Size() int64        { return i.size }
func (i fileInfo) Mode() fs.FileMode  { return i.mode }
func (i fileInfo) ModTime() time.Time { return time.Time{} }
func (i fileInfo) IsDir() bool        { return i.mode.IsDir() }
func (i fileInfo) Sys() any           { return nil }
