package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/vfs"
)

// deletions is what deleted partitions may have left on the disk.
type deletions struct {
	// running is held for reading by each deletion, and for writing to finish all.
	running sync.RWMutex

	// Guarded by Store.mu.
	unfinished bool
	lingering  []*handle
}

// Delete durably removes a partition, whether or not its log is open.
func (s *Store) Delete(tp meta.TopicPartition) error {
	return s.withFolder(tp, func(f *folder) error {
		if f.dir != nil {
			return s.deleteFolder(f, tp)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.unplace(tp)
		return nil
	})
}

func (s *Store) deleteFolder(f *folder, tp meta.TopicPartition) error {
	s.deletions.running.RLock()
	defer s.deletions.running.RUnlock()
	d := f.dir
	var held []*handle
	if l := f.log; l != nil {
		l.editing.Lock()
		l.leftovers, held = nil, slices.Concat(l.lingering, retireFiles(l.halt(ErrClosed)))
		l.editing.Unlock()
	}
	// One rename takes all of it away, so that a crash cannot leave a part.
	doomed := d.pathOf(doomedName())
	err := s.fs.Rename(d.pathOf(tp.String()), doomed)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	s.mu.Lock()
	f.log, f.condemned, s.deletions.unfinished = nil, err != nil, true
	if f.held = append(f.held, held...); err != nil {
		s.mu.Unlock()
		return err
	}
	held, f.held = f.held, nil
	delete(d.watermarks, partitionKey{f.topicID, tp.Partition})
	d.watermarksMoved.Store(true)
	s.counts[d]--
	f.dir, f.topicID = nil, meta.TopicID{}
	s.deletions.lingering = append(s.deletions.lingering, held...)
	s.mu.Unlock()

	if err = s.fs.SyncDir(d.path); err == nil {
		err = vfs.RemoveAll(s.fs, doomed)
	}
	if err != nil || len(held) > 0 {
		s.background.spawn(s.finishDeletionsLater)
	}
	return err
}

func (s *Store) finishDeletionsLater() {
	if s.background.sleep(lingerTime) == nil {
		s.background.insist(s.removeDeleted, func(err error) {
			s.logger.Warn("cannot remove a deleted partition, and will try again", "error", err)
		})
	}
}

// FinishDeletions returns nil once nothing is left of any partition that Delete
// was called for: no file, no reader, and nothing that a power loss would bring back.
func (s *Store) FinishDeletions() error {
	if err := s.removeDeleted(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for tp, f := range s.folders {
		if f.condemned {
			return fmt.Errorf("the folder of %s could not be deleted", tp)
		}
	}
	return nil
}

func (s *Store) removeDeleted() error {
	s.deletions.running.Lock()
	defer s.deletions.running.Unlock()
	s.mu.Lock()
	unfinished, lingering := s.deletions.unfinished, s.deletions.lingering
	s.mu.Unlock()
	if !unfinished {
		return nil
	}
	for _, d := range s.dirs {
		if err := d.removeDeleted(); err != nil {
			return err
		}
	}
	for _, h := range lingering {
		if err := h.wipe(); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.deletions.unfinished, s.deletions.lingering = false, nil
	return nil
}

// removeDeleted syncs first, so that no folder is emptied under its old name.
func (d *dataDir) removeDeleted() error {
	entries, err := d.fs.ReadDir(d.path)
	var steps chores
	sync := func() error { return d.fs.SyncDir(d.path) }
	for _, entry := range entries {
		if doomedPattern.MatchString(entry.Name()) {
			steps.add(func() error { return vfs.RemoveAll(d.fs, d.pathOf(entry.Name())) })
		}
	}
	if err != nil {
		return err
	}
	if len(steps) > 0 {
		steps = slices.Insert(steps, 0, sync)
	}
	steps.add(sync)
	return steps.run()
}
