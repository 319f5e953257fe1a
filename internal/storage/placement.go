package storage

import (
	"slices"

	"github.com/winnow/winnow/internal/meta"
)

// DirOf returns the data folder that holds a partition or was chosen for it, or "".
func (s *Store) DirOf(tp meta.TopicPartition) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if d := s.dirOf(tp); d != nil {
		return d.path
	}
	return ""
}

// Place returns the data folder in which OpenLog will find or create a partition.
// It does not touch the disk. A new partition goes where there are fewest, and to a
// folder that avoid names only if it names them all.
func (s *Store) Place(tp meta.TopicPartition, avoid func(dir string) bool) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	usable := slices.DeleteFunc(slices.Clone(s.dirs), func(d *dataDir) bool { return avoid(d.path) })
	if len(usable) == 0 {
		usable = s.dirs
	}
	return s.place(tp, usable).path
}

// The rest needs mu.

func (s *Store) dirOf(tp meta.TopicPartition) *dataDir {
	if f := s.folders[tp]; f != nil && f.dir != nil {
		return f.dir
	}
	return s.placed[tp]
}

func (s *Store) place(tp meta.TopicPartition, among []*dataDir) *dataDir {
	d := s.dirOf(tp)
	if d == nil {
		d = slices.MinFunc(among, func(a, b *dataDir) int { return s.counts[a] - s.counts[b] })
		s.placed[tp] = d
		s.counts[d]++
	}
	return d
}

func (s *Store) unplace(tp meta.TopicPartition) {
	if d := s.placed[tp]; d != nil {
		delete(s.placed, tp)
		s.counts[d]--
	}
}
