package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/vfs"
)

// FormatVersion is the version of the data folders that this build writes.
const FormatVersion = 1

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

// encodeTopicID gives Kafka's two lines and a third, which Kafka does not read.
// A folder with an unknown id is deleted, so damage must not pass for one.
func encodeTopicID(id meta.TopicID) []byte {
	return fmt.Appendf(nil, "version: 0\ntopic_id: %s\ncrc32c: %08x\n", id, checksum(id[:]))
}

func decodeTopicID(data []byte) meta.TopicID {
	fields := strings.Fields(string(data))
	if len(fields) < 4 || fields[2] != "topic_id:" {
		return meta.TopicID{}
	}
	id, err := meta.ParseTopicID(fields[3])
	if err != nil || (len(fields) > 4 && !slices.Equal(fields, strings.Fields(string(encodeTopicID(id))))) {
		return meta.TopicID{}
	}
	return id
}

// ReadTopicID reads the topic id in a partition's folder. It is zero if the
// file is missing or damaged.
func ReadTopicID(fsys vfs.FS, folder string) (meta.TopicID, error) {
	data, err := vfs.ReadFile(fsys, filepath.Join(folder, topicIDFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return meta.TopicID{}, err
	}
	return decodeTopicID(data), nil
}
