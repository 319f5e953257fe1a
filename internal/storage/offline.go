package storage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/vfs"
)

const kafkaLogStartsFile = "log-start-offset-checkpoint"

// ReadLogStart returns the log start that a partition's folder has on record, if
// Winnow wrote it. A log starts at that or at its first segment, whichever is later.
func ReadLogStart(fsys vfs.FS, folder string) (batch.Offset, error) {
	st, err := readState(fsys, filepath.Join(folder, stateFile))
	return st.start, err
}

// ReadKafkaLogStarts is ReadLogStart for all the partitions in a data folder of Kafka.
func ReadKafkaLogStarts(fsys vfs.FS, dir string) (map[meta.TopicPartition]batch.Offset, error) {
	path := filepath.Join(dir, kafkaLogStartsFile)
	text, err := vfs.ReadFile(fsys, path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	starts, ok := decodeOffsetCheckpoint(string(text))
	if !ok {
		return nil, fmt.Errorf("%s: %w", path, errMalformed)
	}
	return starts, nil
}

// StoppedCleanly reports whether a data folder of Winnow or Kafka has the mark of a clean stop.
func StoppedCleanly(fsys vfs.FS, dir string) bool {
	_, err := fsys.Stat(filepath.Join(dir, cleanStopFile))
	return err == nil
}

// decodeOffsetCheckpoint reads a version, a count, and that many lines of topic,
// partition and offset. Kafka creates the file empty.
func decodeOffsetCheckpoint(text string) (map[meta.TopicPartition]batch.Offset, bool) {
	offsets := map[meta.TopicPartition]batch.Offset{}
	fields := strings.Fields(text)
	if len(fields) == 0 {
		return offsets, true
	}
	if len(fields)%3 != 2 || fields[0] != "0" || fields[1] != fmt.Sprint(len(fields)/3) {
		return nil, false
	}
	for line := range slices.Chunk(fields[2:], 3) {
		tp, offset := meta.TopicPartition{Topic: line[0]}, batch.Offset(0)
		if _, err := fmt.Sscanf(line[1]+" "+line[2], "%d %d", &tp.Partition, &offset); err != nil {
			return nil, false
		}
		offsets[tp] = offset
	}
	return offsets, true
}

// CopyIn creates a partition from the segments and producer snapshots in another
// broker's folder. OpenLog then builds the rest, and takes arrival to be unknown.
func (s *Store) CopyIn(ctx context.Context, tp meta.TopicPartition, id meta.TopicID, source string) error {
	files, err := listFolder(s.fs, source)
	if err != nil {
		return err
	}
	return s.withFolder(tp, func(f *folder) error {
		if f.dir != nil {
			return fmt.Errorf("partition %s exists already", tp)
		}
		if err := s.prepareFolder(f, tp, id); err != nil {
			return err
		}
		target := f.dir.pathOf(tp.String())
		for _, file := range files.numbered {
			if name := offsetName(file.base, file.ext); file.ext == logExt || file.ext == snapshotExt {
				if err := errors.Join(copyFile(s.fs, filepath.Join(source, name), filepath.Join(target, name)), ctx.Err()); err != nil {
					return err
				}
			}
		}
		return errors.Join(vfs.SyncFile(s.fs, filepath.Join(target, topicIDFile)), s.fs.SyncDir(target), s.fs.SyncDir(f.dir.path))
	})
}

func copyFile(fsys vfs.FS, from, to string) (err error) {
	src, err := fsys.Open(from)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, src.Close()) }()
	size, err := src.Size()
	if err != nil {
		return err
	}
	dst, err := fsys.Create(to)
	if err != nil {
		return err
	}
	return errors.Join(vfs.CopyRange(dst, 0, src, 0, size), dst.Sync(), dst.Close())
}
