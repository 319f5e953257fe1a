package batch

import (
	"runtime"
	"sync"
	"time"
)

// A few kilobytes can decompress to a hundred megabytes, so the whole process
// shares a fixed number of slots for it. Whoever holds a slot waits only for a
// later kind in this list, and never for the memory of requests, which their
// callers already hold. The channels are made at start-up, since one made inside
// a synctest bubble is unusable outside it.
var (
	// wholeSlots are for decompressing a batch at once, to maxWholeBytes at most.
	wholeSlots = make(chan struct{}, runtime.GOMAXPROCS(0)+1)
	// streamSlots are for larger batches, each in about maxWindowBytes.
	streamSlots = newSlots(4)
	// oversizeSlot is for a stream whose codec needs more than maxWindowBytes, or
	// whose reader needs a record of more than maxWholeBytes in one piece.
	oversizeSlot = newSlots(1)
)

const (
	// maxWholeBytes also bounds the buffers that a Reader keeps.
	maxWholeBytes = 4 << 20
	// maxWindowBytes is what zstd's specification asks every decoder to support.
	maxWindowBytes = 8 << 20

	// Buffers of collectBytes are collected before their slot is passed on. At its
	// own pace the collector would let the next holder's pile up on them.
	collectBytes = 32 << 20

	// slotTimeout is how long the first in line waits before it goes on without a
	// slot. A stream's reader may itself be waiting, as for a slow client.
	slotTimeout = 10 * time.Second
)

type slots struct {
	line  sync.Mutex
	taken chan struct{}
}

func newSlots(count int) *slots { return &slots{taken: make(chan struct{}, count)} }

func (s *slots) acquire() (release func()) {
	s.line.Lock()
	defer s.line.Unlock()
	select {
	case s.taken <- struct{}{}:
		return func() { <-s.taken }
	case <-time.After(slotTimeout):
		return func() {}
	}
}

// reservation holds the slots of one stream.
type reservation struct {
	releaseStream, releaseOversize func()
	oversizeBytes                  int
}

func reserve() *reservation { return &reservation{releaseStream: streamSlots.acquire()} }

func (r *reservation) addOversize(size int) {
	r.oversizeBytes += size
	if r.releaseOversize == nil {
		r.releaseOversize = oversizeSlot.acquire()
	}
}

func (r *reservation) release() {
	if r.oversizeBytes >= collectBytes {
		runtime.GC()
	}
	if r.releaseOversize != nil {
		r.releaseOversize()
	}
	r.releaseStream()
}
