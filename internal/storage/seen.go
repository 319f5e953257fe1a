package storage

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/vfs"
)

const seenTag = "WSEE"

// readSeen learns how many changes of the metadata the folder has followed. A
// damaged file only takes that safeguard away until the next save.
func (d *dataDir) readSeen(nodeID int32) error {
	data, err := vfs.ReadFile(d.fs, d.pathOf(seenFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	body := newDecoder(seenTag, data)
	owner, changes := int32(body.int()), body.int()
	if body.finish() == nil {
		if owner != nodeID {
			// The identity, which people may write anew after a loss, names the wrong node.
			return d.errOtherNode(owner, nodeID)
		}
		d.seenChanges = changes
	}
	return nil
}

// CheckSeen refuses metadata that has had fewer changes than a folder has
// followed. Partitions that were created or moved here since would pass for
// deleted ones, and leader epochs and producer ids would be given out twice.
func (s *Store) CheckSeen(changes int64) error {
	s.saving.Lock()
	defer s.saving.Unlock()
	for _, d := range s.dirs {
		if changes < d.seenChanges {
			return fmt.Errorf("%w: it has had %d changes, and %s counts %d; restore the newer metadata, or data folders of the same age",
				meta.ErrRewound, changes, d.pathOf(seenFile), d.seenChanges)
		}
	}
	return nil
}

// SaveSeen notes in each folder that the metadata has had this many changes.
func (s *Store) SaveSeen(changes int64) error {
	s.saving.Lock()
	defer s.saving.Unlock()
	var errs []error
	for _, d := range s.dirs {
		if changes <= d.seenChanges {
			continue
		}
		body := newEncoder(seenTag)
		body.ints(int64(d.identity.NodeID), changes)
		if err := vfs.ReplaceFile(s.fs, d.pathOf(seenFile), body.finish()); err != nil {
			errs = append(errs, err)
		} else {
			d.seenChanges = changes
		}
	}
	return errors.Join(errs...)
}
