package inspect

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/storage"
	"github.com/winnow/winnow/internal/vfs"
)

const (
	// MinRawKeyBytes is the shortest key that is looked for outside records.
	// Shorter ones turn up in any file by chance.
	MinRawKeyBytes = 4
	// maxDepth ends a loop of symbolic links.
	maxDepth = 8
)

var errTooDeep = errors.New("folders are nested deeper than in any data folder")

// Search is the result of looking for a key.
type Search struct {
	Path  string `json:"path"`
	Found bool   `json:"found"`
	// Files counts the files that were read.
	Files int `json:"files"`
	// DamagedBytes could not be decoded, and may hide the key in compressed form.
	DamagedBytes int64 `json:"damaged_bytes"`
	// Unreadable files and folders may hide it too.
	Unreadable []string `json:"unreadable"`
	Matches    []Match  `json:"matches"`
	// UnlistedMatches came after MaxListed others.
	UnlistedMatches int64 `json:"unlisted_matches,omitempty"`
}

// Match is one place that holds the key.
type Match struct {
	File string `json:"file"`
	// Type is "value" or "tombstone" for a record with that key. It is "bytes"
	// where the key's bytes occur in damage or in a file that holds no batches.
	Type string `json:"type"`
	// The rest is -1 for bytes.
	Offset      batch.Offset `json:"offset"`
	TimestampMs int64        `json:"timestamp_ms"`
	ValueBytes  int          `json:"value_bytes"`
}

type searcher struct {
	inspector
	key    []byte
	result Search
}

// Key looks in every file under path, whether or not a broker would still serve
// it. It finds aborted records and those below the log start too.
func Key(ctx context.Context, fsys vfs.FS, path string, key []byte) (Search, error) {
	s := searcher{inspector{ctx: ctx, Options: Options{FS: fsys}}, key, Search{Path: path, Unreadable: []string{}, Matches: []Match{}}}
	err := s.visit(path, 0)
	s.result.Found = len(s.result.Matches) > 0
	return s.result, err
}

func (s *searcher) visit(path string, depth int) error {
	info, err := s.FS.Stat(path)
	switch {
	case err != nil:
		return err
	case info.Mode().IsRegular():
		if err = s.searchFile(path); err == nil {
			s.result.Files++
		}
		return err
	case !info.IsDir():
		return nil
	case depth == maxDepth:
		return &fs.PathError{Op: "search", Path: path, Err: errTooDeep}
	}
	entries, err := s.FS.ReadDir(path)
	for i := 0; i < len(entries) && err == nil; i++ {
		inner := filepath.Join(path, entries[i].Name())
		if err = s.visit(inner, depth+1); errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist) {
			s.result.Unreadable, err = append(s.result.Unreadable, inner), nil
		}
	}
	return err
}

func (s *searcher) found(match Match) {
	if len(s.result.Matches) < MaxListed {
		s.result.Matches = append(s.result.Matches, match)
	} else {
		s.result.UnlistedMatches++
	}
}

// searchFile decodes what is named as a segment or begins as one, so that it sees
// into a renamed copy and does not take a broker's text log for damage.
func (s *searcher) searchFile(path string) error {
	name := filepath.Base(path)
	if _, _, numbered := storage.SplitFileName(name); numbered && holdsBatches(name) {
		return s.searchBatches(path)
	}
	return s.withFile(path, func(file vfs.File, size int64) error {
		head := make([]byte, batch.HeaderSize)
		n, err := file.ReadAt(head, 0)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if header, err := batch.ParseHeader(head[:n]); err == nil && int64(header.Size()) <= size {
			return s.searchBatches(path)
		}
		return s.searchBytes(path, file, 0, size)
	})
}

func (s *searcher) searchBatches(path string) error {
	return s.scan(path, func(_ int64, b batch.Batch) error {
		for r, err := range b.Records() {
			if err != nil {
				return err
			}
			if r.Key != nil && !b.Control() && bytes.Equal(r.Key, s.key) {
				match := Match{path, "value", r.Offset, r.TimestampMs, len(r.Value)}
				if r.Tombstone() {
					match.Type = "tombstone"
				}
				s.found(match)
			}
		}
		return nil
	}, func(file io.ReaderAt, d Damage) error {
		s.result.DamagedBytes += d.Bytes
		return s.searchBytes(path, file, d.Position, d.Bytes)
	})
}

func (s *searcher) searchBytes(path string, file io.ReaderAt, pos, n int64) error {
	if len(s.key) < MinRawKeyBytes {
		return nil
	}
	found, err := s.anyChunk(io.NewSectionReader(file, pos, n), len(s.key), func(chunk []byte) bool { return bytes.Contains(chunk, s.key) })
	if found {
		s.found(Match{path, "bytes", -1, -1, -1})
	}
	return err
}
