package storage

import (
	"slices"
	"strings"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/vfs"
)

// listing is the content of a partition's folder.
type listing struct {
	numbered []numberedFile // by base offset
	others   []string
}

type numberedFile struct {
	base batch.Offset
	ext  string
}

func listFolder(fsys vfs.FS, path string) (listing, error) {
	entries, err := fsys.ReadDir(path)
	var files listing
	for _, entry := range entries {
		if entry.IsDir() {
			continue
		}
		if base, ext, ok := SplitFileName(entry.Name()); ok {
			files.numbered = append(files.numbered, numberedFile{base, ext})
		} else {
			files.others = append(files.others, entry.Name())
		}
	}
	return files, err
}

func (files listing) bases(ext string) []batch.Offset {
	var bases []batch.Offset
	for _, f := range files.numbered {
		if f.ext == ext {
			bases = append(bases, f.base)
		}
	}
	return bases
}

// summariesAlone returns the bases that have a summary but no segment.
func (files listing) summariesAlone() []batch.Offset {
	segments := slices.Concat(files.bases(logExt), files.bases(pendingExt))
	slices.Sort(segments)
	return slices.DeleteFunc(files.bases(summaryExt), func(base batch.Offset) bool {
		_, found := slices.BinarySearch(segments, base)
		return found
	})
}

// founded reports whether the folder has held anything durable.
func (files listing) founded() bool {
	return slices.Contains(files.others, stateFile) || len(files.bases(logExt)) > 0
}

// swapEnd returns the base of the last segment that a swap file replaces.
func (f numberedFile) swapEnd() (batch.Offset, bool) {
	last, ext, ok := SplitFileName(strings.TrimPrefix(f.ext, "."))
	return last, ok && ext == swapExt
}
