package harness

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// FindInDir lists the files under dir that hold needle, as it is or inside a
// compressed batch.
func FindInDir(t T, dir, needle string) []string {
	t.Helper()
	return find(t, needle, func() map[string]string { return namedFiles(t, dir) })
}

// Find is FindInDir over the node's folder, which includes its log output, and
// over the unlinked files that its process still holds.
func (n *Node) Find(needle string) []string {
	n.t.Helper()
	return find(n.t, needle, func() map[string]string {
		files := namedFiles(n.t, n.Dir)
		maps.Copy(files, namedFiles(n.t, n.DataDir))
		if n.Running() {
			maps.Copy(files, unlinkedFiles(n.PID()))
		}
		return files
	})
}

// Find is Node.Find over every node.
func (c *Cluster) Find(needle string) []string {
	c.t.Helper()
	var found []string
	for _, node := range c.Nodes {
		found = append(found, node.Find(needle)...)
	}
	return found
}

// find searches the files that list gives, as a map from name to path. A
// running broker could rename a file past a single search, so it goes on until
// a listing shows no name that it has not read.
func find(t T, needle string, list func() map[string]string) []string {
	t.Helper()
	var found []string
	read := map[string]bool{}
	for fresh := true; fresh && len(found) == 0; {
		fresh = false
		for name, path := range list() {
			if read[name] {
				continue
			}
			content, err := os.ReadFile(path)
			if errors.Is(err, fs.ErrNotExist) {
				fresh = true
				continue
			}
			Check(t, err)
			read[name], fresh = true, true
			if holds(content, []byte(needle)) {
				found = append(found, name)
			}
		}
	}
	slices.Sort(found)
	return found
}

func namedFiles(t T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	Check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			files[path] = path
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}))
	return files
}

// holds looks for a batch at every position and trusts no checksum, so that it
// also sees into damaged and partly written files. It shares no code with the
// broker that it checks.
func holds(content, needle []byte) bool {
	if bytes.Contains(content, needle) {
		return true
	}
	decompressor := kgo.DefaultDecompressor()
	for ; len(content) > batchHeaderBytes; content = content[1:] {
		// Skipping to the next magic byte makes short work of a voter's padded log.
		skip := bytes.IndexByte(content[magicAt:], magic)
		if skip < 0 || len(content)-skip <= batchHeaderBytes {
			break
		}
		content = content[skip:]
		codec, payload := compressedBatchAt(content)
		if codec == kgo.CodecNone {
			continue
		}
		if records, err := decompressor.Decompress(payload, codec); err == nil && bytes.Contains(records, needle) {
			return true
		}
	}
	return false
}

const batchHeaderBytes, magicAt, magic = 61, 16, 2

func compressedBatchAt(b []byte) (kgo.CompressionCodecType, []byte) {
	const lengthAt, lengthEnd, attributesAt = 8, 12, 21
	if b[attributesAt] != 0 {
		return kgo.CodecNone, nil
	}
	size := lengthEnd + int(binary.BigEndian.Uint32(b[lengthAt:]))
	if size <= batchHeaderBytes || size > len(b) {
		return kgo.CodecNone, nil
	}
	return kgo.CompressionCodecType(b[attributesAt+1] & 7), b[batchHeaderBytes:size]
}
