package storage

import (
	"container/list"
	"sync"
)

const (
	indexCacheBytes = 32 << 20
	// indexOverheadBytes bounds the number of entries, however small their indexes.
	indexOverheadBytes = 1 << 10
)

// indexCache bounds the memory of indexes that are also on the disk, by
// dropping those that were loaded first.
type indexCache struct {
	mu     sync.Mutex
	loaded list.List // of cachedIndex
	bytes  int
}

type cachedIndex struct {
	segment *Segment
	bytes   int
}

// admit takes the locks of other logs, so the caller must not hold a Log.mu.
func (c *indexCache) admit(s *Segment, x index) {
	entry := cachedIndex{s, cap(x.offsets) + cap(x.times) + indexOverheadBytes}
	var evicted []*Segment
	c.mu.Lock()
	c.unlist(s)
	s.cached = c.loaded.PushBack(entry)
	for c.bytes += entry.bytes; c.bytes > indexCacheBytes && c.loaded.Len() > 1; {
		oldest := c.loaded.Front().Value.(cachedIndex).segment
		c.unlist(oldest)
		evicted = append(evicted, oldest)
	}
	c.mu.Unlock()
	for _, s := range evicted {
		s.dropIndex()
	}
}

// forget lets go of a segment that has left its log, and frees its room for others.
func (c *indexCache) forget(s *Segment) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unlist(s)
}

func (c *indexCache) unlist(s *Segment) {
	if s.cached != nil {
		c.bytes -= c.loaded.Remove(s.cached).(cachedIndex).bytes
		s.cached = nil
	}
}
