package storage

import (
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/vfs"
)

// Folder is a partition on the disk.
type Folder struct {
	meta.TopicPartition
	// TopicID is zero if its file was lost. OpenLog then adopts the folder.
	TopicID meta.TopicID
	// Dir is the data folder that holds it.
	Dir string
}

// folder is the slot of one partition name.
type folder struct {
	// busy is held while the partition is opened or deleted. It comes before Store.mu.
	busy sync.Mutex

	// Changed under both locks.
	dir     *dataDir // nil while nothing is on the disk
	topicID meta.TopicID
	log     *Log
	// adopted is set if the topic id is a guess.
	adopted bool
	// condemned is set while a deletion has failed to take the folder away.
	condemned bool
	held      []*handle // by its readers
}

func (s *Store) addFolder(d *dataDir, tp meta.TopicPartition) error {
	if other := s.folders[tp]; other != nil {
		return fmt.Errorf("partition %s is in both %s and %s", tp, other.dir.path, d.path)
	}
	path := d.pathOf(tp.String())
	id, err := ReadTopicID(s.fs, path)
	if err == nil && id == (meta.TopicID{}) {
		err = s.checkNotForeign(path)
	}
	s.folders[tp] = &folder{dir: d, topicID: id}
	s.counts[d]++
	return err
}

// checkNotForeign keeps a folder such as backup-1 from being deleted as a stray.
func (s *Store) checkNotForeign(path string) error {
	entries, err := s.fs.ReadDir(path)
	if len(entries) > 0 && !slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return belongsToLog(entry.Name()) }) {
		return fmt.Errorf("%s is named like a partition, but holds other files: move it out of the data folder", path)
	}
	return err
}

// List returns the partitions on the disk, open or not, in order.
func (s *Store) List() []Folder {
	s.mu.Lock()
	defer s.mu.Unlock()
	var list []Folder
	for tp, f := range s.folders {
		if f.dir != nil {
			list = append(list, Folder{tp, f.topicID, f.dir.path})
		}
	}
	slices.SortFunc(list, func(a, b Folder) int { return a.Compare(b.TopicPartition) })
	return list
}

func (s *Store) openLogs() []*Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	var logs []*Log
	for _, f := range s.folders {
		if f.log != nil {
			logs = append(logs, f.log)
		}
	}
	return logs
}

// withFolder runs action with the slot of tp to itself.
func (s *Store) withFolder(tp meta.TopicPartition, action func(*folder) error) error {
	s.mu.Lock()
	f := s.folders[tp]
	if f == nil {
		f = &folder{}
		s.folders[tp] = f
	}
	s.mu.Unlock()

	f.busy.Lock()
	defer f.busy.Unlock()
	s.mu.Lock()
	closed, current := s.closed, s.folders[tp] == f
	s.mu.Unlock()
	if closed {
		return ErrClosed
	}
	if !current {
		return s.withFolder(tp, action)
	}
	err := action(f)
	if f.dir == nil {
		s.mu.Lock()
		delete(s.folders, tp)
		s.mu.Unlock()
	}
	return err
}

// OpenLog opens a partition's log, and creates it if need be, which takes no
// sync. It first deletes a folder of that name that belongs to another topic id.
func (s *Store) OpenLog(tp meta.TopicPartition, id meta.TopicID, settings Settings) (*Log, error) {
	var opened *Log
	err := s.withFolder(tp, func(f *folder) error {
		if f.log == nil || f.topicID != id {
			if err := s.prepareFolder(f, tp, id); err != nil {
				return err
			}
			if err := s.loadLog(f, tp, settings); err != nil {
				return err
			}
		}
		opened = f.log
		opened.SetSettings(settings)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("cannot open the log of %s: %w", tp, err)
	}
	return opened, nil
}

// prepareFolder leaves f on the disk with the given topic id.
func (s *Store) prepareFolder(f *folder, tp meta.TopicPartition, id meta.TopicID) error {
	if f.dir != nil && f.topicID == id {
		return nil
	}
	if f.dir != nil {
		if adopted, err := s.adopt(f, tp, id); adopted || err != nil {
			return err
		}
		if err := s.deleteFolder(f, tp); err != nil {
			return err
		}
	}
	s.mu.Lock()
	d := s.place(tp, s.dirs)
	s.mu.Unlock()
	path := d.pathOf(tp.String())
	if err := s.fs.Mkdir(path); err != nil {
		return err
	}
	err := vfs.WriteFile(s.fs, path+"/"+topicIDFile, encodeTopicID(id))
	s.mu.Lock()
	defer s.mu.Unlock()
	f.dir = d
	delete(s.placed, tp)
	if err == nil {
		f.topicID = id
	}
	return err
}

// adopt gives an id to a folder whose own was durable once and has been lost.
func (s *Store) adopt(f *folder, tp meta.TopicPartition, id meta.TopicID) (bool, error) {
	if f.topicID != (meta.TopicID{}) {
		return false, nil
	}
	path := f.dir.pathOf(tp.String())
	files, err := listFolder(s.fs, path)
	if err != nil || !files.founded() {
		return false, err
	}
	s.logger.Warn("a partition's topic id is missing or damaged, so the current one is assumed", "folder", path)
	if err := vfs.ReplaceFile(s.fs, path+"/"+topicIDFile, encodeTopicID(id)); err != nil {
		return false, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	f.topicID, f.adopted = id, true
	return true, nil
}

func (s *Store) loadLog(f *folder, tp meta.TopicPartition, settings Settings) error {
	key := partitionKey{f.topicID, tp.Partition}
	saved, exact := s.savedWatermark(key)
	l := &Log{
		store: s, dir: f.dir, fs: s.fs, logger: s.logger.With("partition", tp.String()),
		path: f.dir.pathOf(tp.String()), tp: tp, topicID: f.topicID,
		settings: settings, highWatermark: saved, lostData: f.adopted,
	}
	l.editing.Lock()
	defer l.editing.Unlock()
	if err := l.load(); err != nil {
		retireFiles(l.halt(ErrClosed))
		return err
	}
	l.mu.Lock()
	if exact && l.end() < saved {
		l.lostData = true
		l.logger.Error(lossMessage, "folder", l.path, "end_offset", l.end(), "end_offset_at_stop", saved)
	}
	l.mu.Unlock()
	s.mu.Lock()
	f.log, f.adopted, f.condemned, f.held = l, false, false, nil
	for _, d := range s.dirs {
		delete(d.watermarks, key)
	}
	s.mu.Unlock()
	if !f.dir.clean {
		s.scrubber.add(l)
	}
	return nil
}
