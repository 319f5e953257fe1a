package storage

import (
	"errors"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/vfs"
)

// A roll must not wait for the disk, so a new segment is written under a
// pending name, and gets its real one once its predecessor is durable. Hence a
// power loss can tear only the last ".log" file and the pending ones after it,
// and bad bytes anywhere else are damage, which never costs later batches.

// Sync returns once every batch below upTo is durable. Concurrent calls share
// one sync, and appends go on meanwhile.
func (l *Log) Sync(upTo batch.Offset) error {
	if done, err := l.isDurable(upTo); done || err != nil {
		return err
	}
	l.syncing.Lock()
	defer l.syncing.Unlock()
	if done, err := l.isDurable(upTo); done || err != nil {
		return err
	}
	return l.syncSegments(true)
}

func (l *Log) isDurable(upTo batch.Offset) (bool, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if upTo == everything {
		return false, l.halted
	}
	return max(l.durable, l.start) >= min(upTo, l.end()), l.halted
}

// everything makes Sync cover the names of empty segments too.
const everything batch.Offset = math.MaxInt64

func (l *Log) syncAll() error { return l.Sync(everything) }

// syncSegments makes closed segments durable, oldest first, and then perhaps
// the active one. The caller holds l.syncing.
func (l *Log) syncSegments(activeToo bool) error {
	for {
		l.mu.Lock()
		waiting := l.segments[len(l.sealed()):]
		activeToo = activeToo || l.syncFailure != nil
		unwritten := waiting[0].file == nil
		l.mu.Unlock()
		if unwritten {
			return nil
		}
		err := l.publish(waiting[0])
		if err == nil && (activeToo || len(waiting) > 1) {
			err = waiting[0].sync()
		}
		if err != nil || len(waiting) == 1 {
			return err
		}
		if err := l.publish(waiting[1]); err != nil {
			return err
		}
		l.mu.Lock()
		l.unsealed--
		l.mu.Unlock()
	}
}

// publish durably gives a segment its real name.
func (l *Log) publish(s *Segment) error {
	if !s.pending {
		return nil
	}
	err := l.found()
	if err == nil {
		err = s.file.rename(l.pathAt(s.base, logExt))
	}
	if err == nil {
		err = l.syncDir()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	s.pending = err != nil
	return err
}

// found makes the folder and its topic id durable. That waits until there is
// something to keep, so creating a partition costs no sync.
func (l *Log) found() error {
	if l.founded {
		return nil
	}
	if err := vfs.WriteFileSync(l.fs, l.pathOf(topicIDFile), encodeTopicID(l.topicID)); err != nil {
		return err
	}
	err := errors.Join(l.syncDir(), l.fs.SyncDir(l.dir.path))
	l.founded = err == nil
	return err
}

func (l *Log) syncDir() error { return l.fs.SyncDir(l.path) }

// sync makes the segment's bytes durable. The caller holds log.syncing.
//
// After a failed sync the kernel may consider unwritten pages clean, and a
// second sync would succeed without them. So they are first written again.
func (s *Segment) sync() error {
	l := s.log
	if s.suspect {
		if err := s.writeUnsyncedAgain(); err != nil {
			return err
		}
	}
	l.mu.Lock()
	point, next := syncPoint{s.changes, s.summary.Bytes}, s.summary.NextOffset
	l.mu.Unlock()
	if point != s.synced {
		// A file that does not open, as for want of descriptors, has lost nothing.
		file, err := s.file.acquire()
		if err != nil {
			return err
		}
		l.store.syncs.Add(1)
		err = file.Sync()
		s.file.release()
		if err != nil {
			return s.syncFailed(err)
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	s.synced, l.durable, l.syncFailure = point, next, nil
	return nil
}

// syncFailed stops appends until a sync succeeds. It writes the bytes again at
// once, so that they are dirty for the next run even if this one ends here.
func (s *Segment) syncFailed(cause error) error {
	l := s.log
	l.store.syncFailures.Add(1)
	l.logger.Error("cannot sync the log, so writes are refused until a sync succeeds", "error", cause)
	l.mu.Lock()
	s.suspect, l.syncFailure = true, cause
	l.tidyLater()
	l.mu.Unlock()
	return errors.Join(cause, s.writeUnsyncedAgain())
}

func (s *Segment) writeUnsyncedAgain() error {
	v, _ := s.lockedView()
	scan := v.scanner()
	defer scan.close()
	scan.pos = s.synced.bytes
	err := s.file.use(func(file vfs.File) error {
		for scan.pos < v.Bytes {
			if _, skipped := scan.skipKnown(); skipped {
				continue
			}
			pos := scan.pos
			b, err := scan.read()
			if b == nil && err == nil {
				err = errcode.New(kerr.KafkaStorageError,
					"%s lost unsynced data at position %d when a sync failed; restart the broker", s.file.name(), pos)
			}
			if err == nil {
				_, err = file.WriteAt(b, pos)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	s.suspect = err != nil
	return err
}

// seal makes every closed segment durable.
func (l *Log) seal() error {
	l.syncing.Lock()
	defer l.syncing.Unlock()
	return l.syncSegments(false)
}
