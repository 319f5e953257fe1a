package storage

import (
	"errors"
	"syscall"
	"time"

	"github.com/winnow/winnow/internal/batch"
)

const (
	patrolBytesPerSecond = 4 << 20
	// patrolStepBytes are read between two pauses. A smaller segment counts as that much.
	patrolStepBytes = 256 << 10
	// After each round the patrol rests this many times as long as it took, within limits.
	patrolRestFactor = 10
	leastPatrolRest  = 10 * time.Second
	mostPatrolRest   = 24 * time.Hour
)

// StartPatrol has every segment read again and again, slowly, until the store
// closes. Bytes that were good once go out by sendfile unseen, so nothing else
// would find one that decays while another replica still has it.
func (s *Store) StartPatrol() {
	for _, d := range s.dirs {
		s.background.spawn(func() { s.patrol(d) })
	}
}

func (s *Store) patrol(d *dataDir) {
	for rest := leastPatrolRest; s.background.sleep(rest) == nil; {
		began := time.Now()
		for _, l := range s.openLogs() {
			if l.dir == d {
				l.patrol()
			}
		}
		rest = min(max(patrolRestFactor*time.Since(began), leastPatrolRest), mostPatrolRest)
	}
}

func (l *Log) patrol() {
	l.mu.Lock()
	segments := l.segments
	l.mu.Unlock()
	unreadable := false
	for _, s := range segments {
		err := s.patrol()
		if l.store.background.ctx.Err() != nil {
			return
		}
		if err != nil && !errors.Is(err, ErrStale) {
			l.logger.Error("cannot read a segment", "segment", s.base, "error", err)
			unreadable = unreadable || errors.Is(err, syscall.EIO)
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	// A reset may have replaced what could not be read.
	l.unreadable = unreadable && l.segments[0] == segments[0]
}

func (s *Segment) patrol() error {
	s.log.mu.Lock()
	// After a failed sync the unsynced bytes are the writer's to check.
	skip := s.summary.Bytes == 0 || s.log.syncFailure != nil || s.log.halted != nil
	size := s.summary.Bytes
	s.log.mu.Unlock()
	if skip {
		return nil
	}
	// What had to come from the disk must not push out what consumers are reading.
	if cached, known := s.CachedBytes(); known && cached < size/2 {
		defer s.Evict()
	}
	pause := func(bytes int) error {
		return s.log.store.background.sleep(time.Duration(bytes) * time.Second / patrolBytesPerSecond)
	}
	unpaused := 0
	err := s.Scan(func(_ int64, b batch.Batch) error {
		if unpaused += len(b); unpaused < patrolStepBytes {
			return nil
		}
		defer func() { unpaused = 0 }()
		return pause(unpaused)
	})
	return errors.Join(err, pause(patrolStepBytes))
}

// Unreadable reports whether the disk failed a read in the last patrol of the log.
func (l *Log) Unreadable() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.unreadable
}
