package migrate

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/storage"
	"github.com/winnow/winnow/internal/vfs"
)

// readMetadata replays the newest snapshot in a metadata folder, and the log after it.
func readMetadata(fsys vfs.FS, folder string) (*metadata, error) {
	entries, err := fsys.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	m := newMetadata()
	var snapshot string
	for _, entry := range entries {
		var next batch.Offset
		var epoch batch.Epoch
		if _, err := fmt.Sscanf(entry.Name()+"\n", "%d-%d.checkpoint\n", &next, &epoch); err == nil {
			snapshot, m.next, m.epoch = entry.Name(), next, epoch
		}
	}
	if snapshot != "" {
		if err := scanWhole(fsys, filepath.Join(folder, snapshot), false, m.applyBatch); err != nil {
			return nil, err
		}
	}
	segments, err := segmentFiles(fsys, folder)
	for i := 0; i < len(segments) && err == nil; i++ {
		last := i == len(segments)-1
		if last || segments[i+1].base > m.next {
			err = scanWhole(fsys, segments[i].path, last, m.applyLogged)
		}
	}
	return m, err
}

func (m *metadata) applyLogged(b batch.Batch) error {
	switch {
	case b.NextOffset() <= m.next:
		return nil
	case b.BaseOffset() != m.next:
		return fmt.Errorf("offsets %d to %d are missing", m.next, b.BaseOffset()-1)
	}
	m.next, m.epoch = b.NextOffset(), b.LeaderEpoch()
	return m.applyBatch(b)
}

func (m *metadata) applyBatch(b batch.Batch) error {
	if b.Control() {
		return nil
	}
	for record, err := range b.Records() {
		if err == nil {
			err = m.apply(record.Value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

type segmentFile struct {
	base batch.Offset
	path string
}

// segmentFiles lists a log of Kafka, oldest first.
func segmentFiles(fsys vfs.FS, folder string) ([]segmentFile, error) {
	entries, err := fsys.ReadDir(folder)
	var files []segmentFile
	for _, entry := range entries {
		switch base, ext, _ := storage.SplitFileName(entry.Name()); ext {
		case ".log":
			files = append(files, segmentFile{base, filepath.Join(folder, entry.Name())})
		case ".log.swap":
			return nil, fmt.Errorf("%s was being compacted when Kafka stopped: start Kafka and stop it cleanly", folder)
		}
	}
	return files, err
}

// errDamaged follows the position of a batch that fails its checksum.
var errDamaged = errors.New("is damaged")

// scanWhole fails on any damage but a torn tail, and on that too unless mayBeTorn.
func scanWhole(fsys vfs.FS, path string, mayBeTorn bool, visit func(batch.Batch) error) error {
	file, err := fsys.Open(path)
	if err != nil {
		return err
	}
	size, err := file.Size()
	var damage error
	if err == nil {
		err = storage.ScanFile(file, size, 0, func(_ int64, b batch.Batch) error {
			if damage != nil {
				return damage
			}
			return visit(b)
		}, func(d storage.Damage) {
			if !mayBeTorn || d.Next != math.MaxInt64 {
				damage = fmt.Errorf("the batch at position %d %w", d.Position, errDamaged)
			}
		})
	}
	if err == nil {
		err = damage
	}
	if err = errors.Join(err, file.Close()); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}
