package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/storage"
	"github.com/winnow/winnow/internal/vfs"
	"github.com/winnow/winnow/internal/words"
)

// source is one log folder of a stopped Kafka node.
type source struct {
	path string
	storage.Identity
	partitions []meta.TopicPartition
	starts     map[meta.TopicPartition]batch.Offset
	lock       io.Closer
}

func openSource(fsys vfs.FS, path string) (*source, error) {
	if _, err := fsys.Stat(path); err != nil {
		return nil, err
	}
	id, err := storage.ReadIdentity(fsys, path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s has no meta.properties: give a folder that Kafka's log.dirs or metadata.log.dir names", path)
	} else if err != nil {
		return nil, fmt.Errorf("not a folder of Kafka in KRaft mode: %w", err)
	}
	if version, err := storage.ReadFormatVersion(fsys, path); version > 0 || err != nil {
		return nil, fmt.Errorf("%s is a folder of Winnow, which needs no import", path)
	}
	s := &source{path: path, Identity: id}
	if s.starts, err = storage.ReadKafkaLogStarts(fsys, path); err != nil {
		return nil, err
	}
	if s.partitions, err = storage.ListPartitions(fsys, path); err != nil {
		return nil, err
	}
	s.partitions = slices.DeleteFunc(s.partitions, func(tp meta.TopicPartition) bool { return tp.Topic == meta.QuorumTopic })
	// A running Kafka has a lock file. None is created, and one that may not be
	// opened for writing belongs to a copy or to a read-only disk.
	lockPath := filepath.Join(path, ".lock")
	if _, err := fsys.Stat(lockPath); err == nil {
		if s.lock, err = fsys.Lock(lockPath); errors.Is(err, vfs.ErrLocked) {
			return nil, fmt.Errorf("a broker is running on %s: stop it first", path)
		}
	}
	return s, nil
}

func (s *source) close() error {
	if s.lock == nil {
		return nil
	}
	return s.lock.Close()
}

func (s *source) folderOf(tp meta.TopicPartition) string { return filepath.Join(s.path, tp.String()) }

// newestMetadata reads the copy of the metadata log that reaches furthest.
func (im *importer) newestMetadata() (*metadata, error) {
	var newest *metadata
	for _, s := range im.sources {
		m, err := readMetadata(im.fs, s.folderOf(meta.TopicPartition{Topic: meta.QuorumTopic}))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("cannot read the topics' settings from Kafka's metadata log: %w", err)
		}
		if newest == nil || cmp.Or(cmp.Compare(m.epoch, newest.epoch), cmp.Compare(m.next, newest.next)) > 0 {
			newest = m
		}
	}
	if newest == nil {
		return nil, fmt.Errorf("no folder holds %s-0, so the settings of %s are unknown: add the folder that metadata.log.dir names",
			meta.QuorumTopic, cmp.Or(words.List(im.topicsOnDisk()), "the topics"))
	}
	return newest, nil
}

func (im *importer) topicsOnDisk() []string {
	var names []string
	for _, s := range im.sources {
		for _, tp := range s.partitions {
			names = append(names, tp.Topic)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

type missingCopy struct {
	meta.TopicPartition
	trusted []int32
}

func (m missingCopy) Error() string {
	return fmt.Sprintf("%s (last in sync on %s)", m.TopicPartition, words.Numbered("broker", m.trusted))
}

// planCopy picks the best of the copies that Kafka's controller trusted. Any
// other may lack acknowledged records, or hold deleted ones.
func (im *importer) planCopy(ctx context.Context, t *kafkaTopic, tp meta.TopicPartition) (planned plannedCopy, err error) {
	p := t.partitions[tp.Partition]
	if p == nil {
		return planned, fmt.Errorf("%s is not in the metadata log", tp)
	}
	copies, err := im.copiesOf(t.id, tp)
	if err != nil {
		return planned, err
	}
	for _, s := range copies {
		planned.knownStarts = append(planned.knownStarts, s.starts[tp])
	}
	copies = slices.DeleteFunc(copies, func(s *source) bool { return !slices.Contains(p.trusted(), s.NodeID) })
	if len(copies) == 0 {
		return planned, missingCopy{tp, slices.Sorted(slices.Values(p.trusted()))}
	}
	if planned.source, err = bestCopy(ctx, im.fs, copies, tp); err != nil {
		return planned, err
	}
	planned.bytes, err = checkSegments(im.fs, planned.folderOf(tp))
	return planned, err
}

func (im *importer) copiesOf(topic meta.TopicID, tp meta.TopicPartition) ([]*source, error) {
	var copies []*source
	for _, s := range im.sources {
		id, err := storage.ReadTopicID(im.fs, s.folderOf(tp))
		if err != nil {
			return nil, err
		}
		if id == topic || (id == meta.TopicID{} && im.neverWritten(s.folderOf(tp))) {
			copies = append(copies, s)
		}
	}
	return copies, nil
}

// neverWritten recognises a partition for which Kafka had yet to write the topic id.
func (im *importer) neverWritten(folder string) bool {
	files, err := segmentFiles(im.fs, folder)
	if err != nil || len(files) != 1 || files[0].base != 0 {
		return false
	}
	info, err := im.fs.Stat(files[0].path)
	return err == nil && info.Size() == 0
}

// checkSegments returns the bytes in a partition, unless Winnow could not read them.
func checkSegments(fsys vfs.FS, folder string) (bytes int64, err error) {
	files, err := segmentFiles(fsys, folder)
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("%s holds no segment", folder)
	}
	for i := 0; i < len(files) && err == nil; i++ {
		var size int64
		size, err = checkFormat(fsys, files[i].path)
		bytes += size
	}
	return bytes, err
}

// checkFormat looks at the first batch, since a log only ever moves to newer formats.
func checkFormat(fsys vfs.FS, path string) (size int64, err error) {
	const magicAt = 16
	file, err := fsys.Open(path)
	if err != nil {
		return 0, err
	}
	head := make(batch.Batch, magicAt+1)
	if size, err = file.Size(); err == nil && size >= int64(len(head)) {
		if _, err = file.ReadAt(head, 0); err == nil && head.Size() > batch.PrefixSize && head[magicAt] < 2 {
			err = fmt.Errorf("%s holds messages in the format of Kafka 0.10 or older, which Winnow does not read", path)
		}
	}
	return size, errors.Join(err, file.Close())
}
