package vfs

import (
	"io/fs"
	"sync"
	"time"
)

// slotWait is how long an open waits before it goes over the limit. Those who
// hold the slots may each be waiting for a second one.
const slotWait = time.Second

// Limit returns fsys with room for n open files and folders. A further one waits
// for another to close, so that a burst of work on many partitions does not take
// the descriptors that connections and etcd need.
func Limit(fsys FS, n int) FS { return limitedFS{fsys, make(chan struct{}, n)} }

type limitedFS struct {
	FS
	slots chan struct{}
}

type limitedFile struct {
	File
	release func()
}

func (l limitedFS) acquire() (release func()) {
	select {
	case l.slots <- struct{}{}:
	default:
		select {
		case l.slots <- struct{}{}:
		case <-time.After(slotWait):
			return func() {}
		}
	}
	return func() { <-l.slots }
}

func (l limitedFS) open(open func(string) (File, error), name string) (File, error) {
	release := l.acquire()
	file, err := open(name)
	if err != nil {
		release()
		return nil, err
	}
	return &limitedFile{file, sync.OnceFunc(release)}, nil
}

func (l limitedFS) Create(name string) (File, error)        { return l.open(l.FS.Create, name) }
func (l limitedFS) Open(name string) (File, error)          { return l.open(l.FS.Open, name) }
func (l limitedFS) OpenReadWrite(name string) (File, error) { return l.open(l.FS.OpenReadWrite, name) }

func (l limitedFS) ReadDir(name string) ([]fs.DirEntry, error) {
	defer l.acquire()()
	return l.FS.ReadDir(name)
}

func (l limitedFS) SyncDir(name string) error {
	defer l.acquire()()
	return l.FS.SyncDir(name)
}

func (f *limitedFile) Close() error {
	defer f.release()
	return f.File.Close()
}
