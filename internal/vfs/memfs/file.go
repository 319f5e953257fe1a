package memfs

import (
	"io"
	"io/fs"
	"syscall"
)

type file struct {
	fs        *FS
	node      *node
	name      string // as opened
	writable  bool
	holdsLock bool
	closed    bool
}

func (f *file) usable(writing bool) error {
	switch {
	case f.closed:
		return fs.ErrClosed
	case writing && !f.writable:
		return syscall.EBADF
	}
	return nil
}

func (f *file) ReadAt(p []byte, pos int64) (int, error) {
	var n int
	err := f.fs.do(OpRead, f.name, func() error {
		if pos < int64(len(f.node.data)) {
			n = copy(p, f.node.data[pos:])
		}
		return f.usable(false)
	})
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

// WriteAt writes half of p when it is made to fail, and what fits when the disk is full.
func (f *file) WriteAt(p []byte, pos int64) (int, error) {
	m := f.fs
	failure := m.intercept(OpWrite, f.name)
	if failure != nil {
		p = p[:len(p)/2]
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := f.usable(true); err != nil {
		return 0, pathError(OpWrite, f.name, err)
	}
	before := int64(len(f.node.data))
	if room := before + max(0, m.capacity-m.used) - pos; int64(len(p)) > room {
		p, failure = p[:max(0, room)], syscall.ENOSPC
	}
	f.node.write(p, int(pos))
	m.used += int64(len(f.node.data)) - before
	return len(p), pathError(OpWrite, f.name, failure)
}

func (f *file) Size() (int64, error) {
	var size int64
	err := f.fs.do(OpStat, f.name, func() error {
		size = int64(len(f.node.data))
		return f.usable(false)
	})
	return size, err
}

func (f *file) Truncate(size int64) error {
	return f.fs.do(OpTruncate, f.name, func() error {
		if err := f.usable(true); err != nil {
			return err
		}
		f.fs.used += size - int64(len(f.node.data))
		f.node.truncate(int(size))
		return nil
	})
}

// Sync, when made to fail, behaves like Linux: the unwritten data stays
// readable, but no later Sync writes it.
func (f *file) Sync() error {
	err := f.fs.intercept(OpSync, f.name)
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if err != nil {
		f.node.dirty = nil
	} else if err = f.usable(false); err == nil {
		f.node.sync()
	}
	return pathError(OpSync, f.name, err)
}

func (f *file) Close() error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if f.closed {
		return pathError("close", f.name, fs.ErrClosed)
	}
	f.closed = true
	if f.holdsLock {
		f.node.locked = false
	}
	delete(f.fs.open, f)
	f.node.handles--
	f.fs.reclaim(f.node)
	return nil
}
