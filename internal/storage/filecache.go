package storage

import (
	"container/list"
	"log/slog"
	"sync"

	"github.com/winnow/winnow/internal/vfs"
)

// fileCache bounds the number of open segment files by closing the least
// recently used. A file with unsynced writes may be closed too: the kernel
// reports a failed write-back to the next sync, even through a new descriptor.
type fileCache struct {
	fs     vfs.FS
	logger *slog.Logger
	limit  int

	mu   sync.Mutex
	open list.List // of *handle, most recently used first
	lent int       // references held by Records
}

// handle stands for one segment file, open or not.
//
// Once it is retired its name may belong to another file, so it never opens
// again. Lock order: naming, then cache.mu.
type handle struct {
	cache *fileCache

	naming sync.Mutex // held while path is opened or changed
	path   string

	// Guarded by cache.mu.
	file    vfs.File
	element *list.Element
	refs    int
	retired bool
}

func (c *fileCache) handleFor(path string) *handle { return &handle{cache: c, path: path} }

func (c *fileCache) create(path string) (*handle, error) {
	file, err := c.fs.Create(path)
	if err != nil {
		return nil, err
	}
	h := c.handleFor(path)
	h.adopt(file)
	h.release()
	return h, nil
}

func (c *fileCache) openCount() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.open.Len()
}

// lend reserves one of the descriptors that may be held for as long as a
// network write takes. One fetch can span more partitions than there are.
func (c *fileCache) lend() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lent >= c.limit {
		return false
	}
	c.lent++
	return true
}

func (c *fileCache) giveBack() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lent--
}

// unlockAndClose closes a file that was detached under c.mu, outside the lock,
// because closing an unlinked file frees its blocks and can take long.
func (c *fileCache) unlockAndClose(file vfs.File) {
	c.mu.Unlock()
	if file == nil {
		return
	}
	if err := file.Close(); err != nil {
		c.logger.Warn("cannot close a segment file", "error", err)
	}
}

// surplus detaches an idle file if too many are open.
func (c *fileCache) surplus() vfs.File {
	if c.open.Len() <= c.limit+c.lent {
		return nil
	}
	for e := c.open.Back(); e != nil; e = e.Prev() {
		if h := e.Value.(*handle); h.refs == 0 {
			return h.detach()
		}
	}
	return nil
}

func (h *handle) detach() vfs.File {
	file := h.file
	if file != nil {
		h.cache.open.Remove(h.element)
		h.file, h.element = nil, nil
	}
	return file
}

// acquire returns the open file, which stays open until release.
func (h *handle) acquire() (vfs.File, error) {
	if file, err := h.acquireIfOpen(); file != nil || err != nil {
		return file, err
	}
	h.naming.Lock()
	defer h.naming.Unlock()
	if file, err := h.acquireIfOpen(); file != nil || err != nil {
		return file, err
	}
	file, err := h.cache.fs.OpenReadWrite(h.path)
	if err != nil {
		return nil, err
	}
	h.adopt(file)
	return file, nil
}

func (h *handle) acquireIfOpen() (vfs.File, error) {
	h.cache.mu.Lock()
	defer h.cache.mu.Unlock()
	if h.retired {
		return nil, ErrStale
	}
	if h.file != nil {
		h.refs++
		h.cache.open.MoveToFront(h.element)
	}
	return h.file, nil
}

func (h *handle) adopt(file vfs.File) {
	c := h.cache
	c.mu.Lock()
	h.file, h.element = file, c.open.PushFront(h)
	h.refs++
	c.unlockAndClose(c.surplus())
}

func (h *handle) release() {
	c := h.cache
	c.mu.Lock()
	if h.refs--; h.refs == 0 && h.retired {
		c.unlockAndClose(h.detach())
	} else {
		c.unlockAndClose(c.surplus())
	}
}

func (h *handle) use(action func(vfs.File) error) error {
	file, err := h.acquire()
	if err != nil {
		return err
	}
	defer h.release()
	return action(file)
}

// ReadAt fails with ErrStale if the file was retired before the read ended.
func (h *handle) ReadAt(p []byte, pos int64) (int, error) {
	file, err := h.acquire()
	if err != nil {
		return 0, err
	}
	defer h.release()
	n, err := file.ReadAt(p, pos)
	if err != nil && h.isRetired() {
		err = ErrStale
	}
	return n, err
}

func (h *handle) isRetired() bool {
	h.cache.mu.Lock()
	defer h.cache.mu.Unlock()
	return h.retired
}

func (h *handle) name() string {
	h.naming.Lock()
	defer h.naming.Unlock()
	return h.path
}

func (h *handle) rename(path string) error {
	h.naming.Lock()
	defer h.naming.Unlock()
	if h.path == path {
		return nil
	}
	if err := h.cache.fs.Rename(h.path, path); err != nil {
		return err
	}
	h.path = path
	return nil
}

// retire ends all new use and reports whether a reader still holds the file.
func (h *handle) retire() (held bool) {
	h.naming.Lock()
	defer h.naming.Unlock()
	c := h.cache
	c.mu.Lock()
	h.retired = true
	if h.refs > 0 {
		c.mu.Unlock()
		return true
	}
	c.unlockAndClose(h.detach())
	return false
}

// wipe empties a retired file if readers still hold it. The caller has durably
// unlinked it.
func (h *handle) wipe() error {
	h.cache.mu.Lock()
	file := h.file
	h.refs++
	h.cache.mu.Unlock()
	defer h.release()
	if file == nil {
		return nil
	}
	return file.Truncate(0)
}
