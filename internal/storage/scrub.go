package storage

import (
	"sync"
	"time"
)

const (
	// scrubDelay lets the start-up have the disk to itself.
	scrubDelay          = time.Second
	scrubBytesPerSecond = 64 << 20
)

// scrubber checks, after a crash, the segments that recovery had no need to
// read, so that damage is reported before a consumer or the cleaner meets it.
// It is much faster than the patrol, which goes on for ever.
type scrubber struct {
	mu      sync.Mutex
	queue   []*Log
	running bool
}

func (s *scrubber) add(l *Log) {
	if len(l.Segments()) == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.queue = append(s.queue, l); !s.running {
		s.running = true
		l.store.background.spawn(func() { s.run(l.store.background) })
	}
}

func (s *scrubber) next() *Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running = len(s.queue) > 0; !s.running {
		s.queue = nil
		return nil
	}
	l := s.queue[0]
	s.queue = s.queue[1:]
	return l
}

func (s *scrubber) run(b *background) {
	pace := func(bytes int64) error { return b.sleep(time.Duration(bytes) * time.Second / scrubBytesPerSecond) }
	if b.sleep(scrubDelay) != nil {
		return
	}
	for l := s.next(); l != nil && b.ctx.Err() == nil; l = s.next() {
		if err := l.verify(pace); err != nil && b.ctx.Err() == nil {
			l.logger.Warn("cannot check the log's segments", "error", err)
		}
	}
}
