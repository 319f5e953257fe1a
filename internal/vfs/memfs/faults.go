package memfs

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"sync/atomic"
)

// Op names a kind of call.
type Op string

const (
	OpCreate   Op = "create"
	OpOpen     Op = "open"
	OpLock     Op = "lock"
	OpRead     Op = "read"
	OpWrite    Op = "write"
	OpSync     Op = "sync"
	OpTruncate Op = "truncate"
	OpRemove   Op = "remove"
	OpRename   Op = "rename"
	OpMkdir    Op = "mkdir"
	OpList     Op = "list"
	OpStat     Op = "stat"
	OpSyncDir  Op = "syncdir"
	OpSyncAll  Op = "syncfs"
)

// Call is a call that is about to run. An open file goes by the name it was opened with.
type Call struct {
	Op   Op
	Name string
}

// Intercept runs hook before every call; an error from it fails that call.
// The hook may use m, for example to take a Crash image. Nil removes the hook.
func (m *FS) Intercept(hook func(Call) error) { m.hook.Store(&hook) }

func (m *FS) intercept(op Op, name string) error {
	if hook := m.hook.Load(); hook != nil && *hook != nil {
		return (*hook)(Call{op, name})
	}
	return nil
}

// FailNth returns a hook that fails one call, counting from 1.
func FailNth(n int, err error) func(Call) error {
	var calls atomic.Int64
	return func(Call) error {
		if calls.Add(1) == int64(n) {
			return err
		}
		return nil
	}
}

// SetCapacity limits the sum of all file sizes; writes past it fail with ENOSPC.
func (m *FS) SetCapacity(capacity int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.capacity = capacity
}

// Crash returns the disk as a power loss would leave it now; m is unchanged.
// With a nil rng nothing unsynced survives. Otherwise a random part does:
// single sectors, file sizes and changes to folders, in no particular order.
func (m *FS) Crash(rng *rand.Rand) *FS {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.withRoot(m.root.afterPowerLoss(rng))
}

// Kill returns the disk as the death of the process would leave it now: all
// that was written is there, and no more durable than before. m is unchanged.
func (m *FS) Kill() *FS {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.withRoot(m.root.clone(map[*node]*node{}))
}

func (m *FS) withRoot(root *node) *FS {
	image := New()
	image.root, image.capacity = root, m.capacity
	root.walk("/", func(_ string, n *node) { image.used += int64(len(n.data)) })
	return image
}

// Contents returns a copy of every file by its absolute name. Files that are
// unlinked but still open are there too, with " (unlinked)" after the name.
func (m *FS) Contents() map[string][]byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	files := map[string][]byte{}
	m.root.walk("/", func(name string, n *node) {
		if !n.isDir() {
			files[name] = slices.Clone(n.data)
		}
	})
	for f := range m.open {
		if f.node.removed {
			name := f.name + " (unlinked)"
			files[name] = append(files[name], f.node.data...)
		}
	}
	return files
}

// Find returns the sorted names of those Contents that hold needle.
func (m *FS) Find(needle []byte) []string {
	var names []string
	for name, data := range m.Contents() {
		if bytes.Contains(data, needle) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// OpenFiles counts the files and locks that are not closed.
func (m *FS) OpenFiles() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.open)
}
