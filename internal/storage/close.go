package storage

import (
	"errors"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/winnow/winnow/internal/vfs"
)

// closingLogs is how many logs are closed at once, so that their syncs overlap.
const closingLogs = 8

// Close syncs and describes every log, so that the next start reads no segment,
// and then marks the stop as clean. Further calls do nothing.
func (s *Store) Close(brokerEpoch int64) error {
	s.mu.Lock()
	closed, folders := s.closed, slices.Collect(maps.Values(s.folders))
	s.closed = true
	s.mu.Unlock()
	if closed {
		return nil
	}
	for _, f := range folders {
		f.awaitIdle()
	}
	s.background.stop()

	logs := s.openLogs()
	for _, l := range logs {
		l.halt(ErrClosed)
	}
	for _, d := range s.dirs {
		d.syncTogether(logs)
	}
	var group errgroup.Group
	group.SetLimit(closingLogs)
	for _, l := range logs {
		group.Go(l.close)
	}
	err := errors.Join(group.Wait(), s.removeDeleted(), s.SaveHighWatermarks())
	for _, d := range s.dirs {
		if err == nil && s.allDurable(d) {
			err = d.markCleanStop(brokerEpoch)
		}
	}
	return errors.Join(err, s.unlock())
}

func (f *folder) awaitIdle() {
	f.busy.Lock()
	defer f.busy.Unlock()
}

// allDurable is false if a log that this run never opened may still hold what
// a killed run left unsynced.
func (s *Store) allDurable(d *dataDir) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, f := range s.folders {
		if f.dir == d && f.log == nil && !d.durableAtOpen {
			return false
		}
	}
	return true
}

// syncTogether spares closed logs their own syncs, if there are many.
func (d *dataDir) syncTogether(logs []*Log) {
	var unsynced []*Segment
	for _, l := range logs {
		l.mu.Lock()
		if s := l.active(); l.dir == d && l.syncFailure == nil && s.synced.changes != s.changes {
			unsynced = append(unsynced, s)
		}
		l.mu.Unlock()
	}
	if len(unsynced) <= manyLogs || d.fs.SyncAll(d.path) != nil {
		return
	}
	for _, s := range unsynced {
		s.log.mu.Lock()
		s.synced = syncPoint{s.changes, s.summary.Bytes}
		s.log.mu.Unlock()
	}
}

func (l *Log) close() error {
	l.editing.Lock()
	defer l.editing.Unlock()
	err := l.leftovers.run()
	if err == nil {
		err = l.flush()
	}
	if err == nil {
		if err := l.saveEndSnapshot(); err != nil {
			l.logger.Warn("cannot write a producer snapshot, which will be rebuilt", "error", err)
		}
	}
	l.leftovers = nil
	retireFiles(l.halt(ErrClosed))
	return errors.Join(err, l.wipe(l.lingering))
}

// saveEndSnapshot replaces the snapshot of the previous stop.
func (l *Log) saveEndSnapshot() error {
	l.mu.Lock()
	end := l.end()
	needed := end != l.endSnapshot && l.active().file != nil
	var data []byte
	if needed {
		data = l.producers.encode()
	}
	previous := l.endSnapshot
	obsolete := previous != noOffset && !slices.ContainsFunc(l.segments, func(s *Segment) bool { return s.base == previous })
	l.mu.Unlock()
	if !needed {
		return nil
	}
	if err := vfs.WriteFile(l.fs, l.pathAt(end, snapshotExt), data); err != nil || !obsolete {
		return err
	}
	return l.removeFiles(previous, snapshotExt)
}
