package storage

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/vfs"
)

// FormatVersion is the version of the data folders that this build writes.
const FormatVersion = 1

// manyLogs is the number of logs from which one sync of the whole file system
// is cheaper than a sync of each.
const manyLogs = 64

// dataDir is one of the folders in log.dirs.
type dataDir struct {
	spaceGuard
	lock     io.Closer
	identity Identity
	// cleanEpoch is the broker epoch of the last run, if that stopped cleanly.
	cleanEpoch int64
	clean      bool
	// durableAtOpen tells that the last run left nothing unsynced.
	durableAtOpen   bool
	watermarks      map[partitionKey]int64 // guarded by Store.mu
	watermarksMoved atomic.Bool
}

// Identity is the content of meta.properties.
type Identity struct {
	ClusterID   string
	NodeID      int32
	DirectoryID string
}

// ReadIdentity reads the meta.properties of a data folder of Winnow or Kafka.
func ReadIdentity(fsys vfs.FS, dir string) (Identity, error) {
	path := filepath.Join(dir, identityFile)
	data, err := vfs.ReadFile(fsys, path)
	if err != nil {
		return Identity{}, err
	}
	values, err := config.ParseProperties(data)
	if err != nil {
		return Identity{}, fmt.Errorf("%s: %w", path, err)
	}
	node, err := strconv.ParseInt(values["node.id"], 10, 32)
	if err != nil || values["version"] != "1" || values["cluster.id"] == "" {
		return Identity{}, fmt.Errorf("%s must have version=1, a cluster.id and a node.id", path)
	}
	return Identity{values["cluster.id"], int32(node), values["directory.id"]}, nil
}

func (id Identity) encode() []byte {
	return fmt.Appendf(nil, "version=1\ncluster.id=%s\nnode.id=%d\ndirectory.id=%s\n", id.ClusterID, id.NodeID, id.DirectoryID)
}

func encodeTopicID(id meta.TopicID) []byte { return fmt.Appendf(nil, "version: 0\ntopic_id: %s\n", id) }

// ReadTopicID reads the topic id in a partition's folder. It is zero if the
// file is missing or damaged.
func ReadTopicID(fsys vfs.FS, folder string) (meta.TopicID, error) {
	data, err := vfs.ReadFile(fsys, filepath.Join(folder, topicIDFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return meta.TopicID{}, err
	}
	_, text, _ := strings.Cut(string(data), "topic_id:")
	if id, err := meta.ParseTopicID(strings.TrimSpace(text)); err == nil {
		return id, nil
	}
	return meta.TopicID{}, nil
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
	entries, err := d.fs.ReadDir(d.path)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if tp, ok := SplitFolderName(entry.Name()); ok && !entry.Type().IsRegular() && tp.Topic != meta.QuorumTopic {
			partitions = append(partitions, tp)
		}
	}
	if err := d.checkIdentity(nodeID); err != nil {
		return nil, err
	}
	if err := d.checkFormat(len(partitions) > 0); err != nil {
		return nil, err
	}
	return partitions, errors.Join(d.readWatermarks(), d.info().Err)
}

func (d *dataDir) checkIdentity(nodeID int32) error {
	id, err := ReadIdentity(d.fs, d.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		id.NodeID = nodeID
	case err != nil:
		return err
	case id.NodeID != nodeID:
		return fmt.Errorf("the data folder %s belongs to node %d, but node.id is %d", d.path, id.NodeID, nodeID)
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

// ReadFormatVersion returns the format of a data folder, or 0 if it is not Winnow's.
func ReadFormatVersion(fsys vfs.FS, dir string) (int, error) {
	path := filepath.Join(dir, formatFile)
	data, err := vfs.ReadFile(fsys, path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	values, _ := config.ParseProperties(data)
	version, err := strconv.Atoi(values["version"])
	if err != nil || version < 1 {
		return 0, fmt.Errorf("%s does not hold a format version", path)
	}
	if version > FormatVersion {
		return 0, fmt.Errorf("the data folder %s has format version %d, but this Winnow reads only up to %d: use a newer one",
			dir, version, FormatVersion)
	}
	return version, nil
}

// checkFormat refuses Kafka's partitions, which Winnow's metadata does not know
// and which would therefore be deleted as strays.
func (d *dataDir) checkFormat(hasPartitions bool) error {
	version, err := ReadFormatVersion(d.fs, d.path)
	if version > 0 || err != nil {
		return err
	}
	if hasPartitions {
		return fmt.Errorf("the data folder %s holds partitions that Winnow did not write: copy them with winnow import", d.path)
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
