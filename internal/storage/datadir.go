package storage

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"sync/atomic"

	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/vfs"
)

// manyLogs is the number of logs from which one sync of the whole file system
// is cheaper than a sync of each.
const manyLogs = 64

// dataDir is one of the folders in log.dirs.
type dataDir struct {
	spaceGuard
	lock     io.Closer
	identity Identity
	// unclaimed is set if it came with no format file.
	unclaimed bool
	// orphaned is set if it came with partitions but no identity.
	orphaned bool
	// cleanEpoch is the broker epoch of the last run, if that stopped cleanly.
	cleanEpoch int64
	clean      bool
	// durableAtOpen tells that the last run left nothing unsynced.
	durableAtOpen   bool
	watermarks      map[partitionKey]int64 // of logs not yet opened; guarded by Store.mu
	watermarksMoved atomic.Bool
	seen            seen // guarded by Store.saving
}

func (d *dataDir) pathOf(name string) string { return filepath.Join(d.path, name) }

// open locks the folder and checks whose it is. It changes nothing in a folder
// that it refuses, beyond creating the lock file.
func (d *dataDir) open(nodeID int32) (partitions []meta.TopicPartition, err error) {
	if err := vfs.MkdirAll(d.fs, d.path); err != nil {
		return nil, fmt.Errorf("cannot create the data folder: %w", err)
	}
	if d.lock, err = d.fs.Lock(d.pathOf(lockFile)); errors.Is(err, vfs.ErrLocked) {
		return nil, fmt.Errorf("the data folder %s is %w", d.path, vfs.ErrLocked)
	} else if err != nil {
		return nil, fmt.Errorf("cannot lock the data folder: %w", err)
	}
	if partitions, err = ListPartitions(d.fs, d.path); err != nil {
		return nil, err
	}
	version, err := ReadFormatVersion(d.fs, d.path)
	if err != nil {
		return nil, err
	}
	d.unclaimed = version == 0
	if err = d.checkIdentity(nodeID, version > 0); err == nil && d.unclaimed {
		err = d.checkUnused(partitions)
	}
	if err != nil {
		return nil, err
	}
	return partitions, errors.Join(d.readSeen(nodeID), d.readWatermarks(), d.info().Err)
}

// ListPartitions names the partitions in a data folder, Winnow's or Kafka's.
func ListPartitions(disk vfs.FS, path string) (partitions []meta.TopicPartition, err error) {
	entries, err := disk.ReadDir(path)
	for _, entry := range entries {
		if tp, ok := SplitFolderName(entry.Name()); ok && !entry.Type().IsRegular() {
			partitions = append(partitions, tp)
		}
	}
	return partitions, err
}

func (d *dataDir) checkIdentity(nodeID int32, own bool) error {
	id, err := ReadIdentity(d.fs, d.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		id.NodeID = nodeID
	case err != nil:
		return err
	case own && id.NodeID != nodeID:
		return d.errOtherNode(id.NodeID, nodeID)
	}
	if id.DirectoryID == "" {
		var random meta.TopicID
		if _, err := rand.Read(random[:]); err != nil {
			return err
		}
		id.DirectoryID = random.String()
	}
	d.identity = id
	return nil
}

func (d *dataDir) errOtherNode(owner, nodeID int32) error {
	return fmt.Errorf("the data folder %s belongs to node %d, but node.id is %d", d.path, owner, nodeID)
}

// checkUnused refuses a folder that is another's. Winnow's metadata would not
// know Kafka's partitions, which would therefore be deleted as strays.
func (d *dataDir) checkUnused(partitions []meta.TopicPartition) error {
	if d.identity.ClusterID != "" {
		return fmt.Errorf("the data folder %s has no %s, so it is Kafka's: copy it with winnow import, or use an empty folder", d.path, formatFile)
	}
	if len(partitions) > 0 {
		return fmt.Errorf("the data folder %s holds %s, which Winnow did not write: use an empty folder, or winnow import for one of Kafka",
			d.path, partitions[0])
	}
	return nil
}

// claim marks a new folder as Winnow's.
func (d *dataDir) claim() error {
	if !d.unclaimed {
		return nil
	}
	return vfs.ReplaceFile(d.fs, d.pathOf(formatFile), fmt.Appendf(nil, "version=%d\n", FormatVersion))
}

type cleanStop struct {
	Version     int   `json:"version"`
	BrokerEpoch int64 `json:"brokerEpoch"`
}

// begin durably takes the mark of a clean stop away, before anything is written.
func (d *dataDir) begin(partitions int) error {
	data, err := vfs.ReadFile(d.fs, d.pathOf(cleanStopFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var stop cleanStop
	d.clean = json.Unmarshal(data, &stop) == nil
	d.cleanEpoch = stop.BrokerEpoch
	if !d.clean && partitions > manyLogs {
		d.durableAtOpen = d.fs.SyncAll(d.path) == nil
	}
	d.durableAtOpen = d.durableAtOpen || d.clean
	if err := vfs.RemoveIfExists(d.fs, d.pathOf(cleanStopFile)); err != nil {
		return err
	}
	return d.removeDeleted()
}

func (d *dataDir) markCleanStop(brokerEpoch int64) error {
	data, err := json.Marshal(cleanStop{BrokerEpoch: brokerEpoch})
	if err != nil {
		return err
	}
	return vfs.ReplaceFile(d.fs, d.pathOf(cleanStopFile), data)
}
