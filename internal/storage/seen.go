package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/vfs"
)

const seenTag = "WSEE"

// seen is what a data folder remembers of the rest of its node, so that a part
// which is swapped, lost or older is not believed.
type seen struct {
	nodeID int32
	// changes is how many the metadata has had.
	changes int64
	// timeline is the one that it was on then, or empty if that is unknown.
	timeline string
	dirs     []string
}

func (s seen) encode() []byte {
	e := newEncoder(seenTag)
	e.ints(int64(s.nodeID), s.changes, int64(len(s.dirs)))
	for _, path := range s.dirs {
		e.bytes([]byte(path))
	}
	e.bytes([]byte(s.timeline))
	return e.finish()
}

func decodeSeen(data []byte) (s seen, intact bool) {
	d := newDecoder(seenTag, data)
	s.nodeID, s.changes = int32(d.int()), d.int()
	for range d.count(8) {
		s.dirs = append(s.dirs, string(d.bytes()))
	}
	if d.version >= 2 {
		s.timeline = string(d.bytes())
	}
	return s, d.finish() == nil
}

// readSeen takes a damaged file for a missing one, which the next save replaces.
func (d *dataDir) readSeen(nodeID int32) error {
	data, err := vfs.ReadFile(d.fs, d.pathOf(seenFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	last, intact := decodeSeen(data)
	if !intact {
		return nil
	}
	if last.nodeID != nodeID {
		// The identity, which people may write anew after a loss, names the wrong node.
		return d.errOtherNode(last.nodeID, nodeID)
	}
	d.seen = last
	return nil
}

// checkNoneVanished refuses what is most likely a mount point without its disk.
// Its partitions would start again, in files that the disk hides once it is back.
func (s *Store) checkNoneVanished() error {
	for _, d := range s.dirs {
		if d.unclaimed && slices.ContainsFunc(s.dirs, func(other *dataDir) bool { return slices.Contains(other.seen.dirs, d.path) }) {
			return fmt.Errorf("the data folder %s was in use at the last run, and is now empty: mount its disk, or if that is lost, write version=%d into %s",
				d.path, FormatVersion, d.pathOf(formatFile))
		}
	}
	return nil
}

// checkNoneLeftOut refuses to run without a folder that still has partitions.
// They would start again, and no deadline or erasure would reach the old records.
func (s *Store) checkNoneLeftOut() error {
	for _, d := range s.dirs {
		if !slices.Contains(d.seen.dirs, d.path) {
			continue // It has moved, and the old paths may be another node's by now.
		}
		for _, path := range d.seen.dirs {
			if s.includes(path) {
				continue
			}
			// A folder that cannot be listed is as good as gone.
			if partitions, _ := ListPartitions(s.fs, path); len(partitions) > 0 {
				return fmt.Errorf("the data folder %s was in use at the last run and holds %s, but is not in log.dirs: add it, or move it away",
					path, partitions[0])
			}
		}
	}
	return nil
}

// includes also knows a folder by another name, or by a copy of it.
func (s *Store) includes(path string) bool {
	id, err := ReadIdentity(s.fs, path)
	return slices.ContainsFunc(s.dirs, func(d *dataDir) bool {
		return d.path == path || err == nil && id.DirectoryID == d.identity.DirectoryID
	})
}

// History is what meta.Image tells of the metadata's past.
type History interface {
	Changes() int64
	Timeline(changes int64) string
}

// CheckSeen refuses metadata that lacks changes which a folder has followed.
// Partitions that were created or moved here since would pass for deleted
// ones, and leader epochs and producer ids would be given out twice.
func (s *Store) CheckSeen(metadata History) error {
	changes := metadata.Changes()
	s.saving.Lock()
	defer s.saving.Unlock()
	for _, d := range s.dirs {
		if changes < d.seen.changes {
			return fmt.Errorf("%w: it has had %d changes, and %s counts %d; restore the newer metadata, or data folders of the same age",
				meta.ErrRewound, changes, d.pathOf(seenFile), d.seen.changes)
		}
		timeline := metadata.Timeline(d.seen.changes)
		if timeline != d.seen.timeline && timeline != "" && d.seen.timeline != "" {
			return fmt.Errorf("%w, and changed since: its change %d is not the one that %s has seen; "+
				"restore the newer metadata, or data folders of the same age",
				meta.ErrRewound, d.seen.changes, d.pathOf(seenFile))
		}
	}
	return nil
}

// SaveSeen notes in each folder how far the metadata has come. It costs nothing
// unless that is further than before, as it is after every start.
func (s *Store) SaveSeen(metadata History) error {
	changes := metadata.Changes()
	s.saving.Lock()
	defer s.saving.Unlock()
	now := seen{nodeID: s.dirs[0].identity.NodeID, changes: changes, timeline: metadata.Timeline(changes)}
	for _, d := range s.dirs {
		now.dirs = append(now.dirs, d.path)
	}
	var errs []error
	for _, d := range s.dirs {
		if changes <= d.seen.changes {
			continue
		}
		if err := vfs.ReplaceFile(s.fs, d.pathOf(seenFile), now.encode()); err != nil {
			errs = append(errs, err)
		} else {
			d.seen = now
		}
	}
	return errors.Join(errs...)
}
