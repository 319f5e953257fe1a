// Package inspect reads the files of a stopped Winnow or Kafka broker. It
// changes nothing, takes no lock, and reports no record's value.
package inspect

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/storage"
	"github.com/winnow/winnow/internal/vfs"
)

// MaxListed bounds the batches or matches that are listed, and so the memory.
const MaxListed = 100_000

// Kind is what a path turned out to be.
type Kind string

// The kinds of path.
const (
	DataFolder      Kind = "data_folder"
	PartitionFolder Kind = "partition"
	SegmentFile     Kind = "segment"
	// TableFile is an index, a producer snapshot or a summary.
	TableFile Kind = "table"
)

// Report describes a path. A single segment is reported as a partition of one.
type Report struct {
	Path string `json:"path"`
	Kind Kind   `json:"kind"`
	// OK is false if a checksum failed or a file is cut short.
	OK         bool           `json:"ok"`
	Folder     *Folder        `json:"folder,omitempty"`
	Partitions []Partition    `json:"partitions,omitempty"`
	Table      *storage.Table `json:"table,omitempty"`
	// Faults name the files beside the segments that are needed and cannot be read.
	Faults []string `json:"faults,omitempty"`
	// UnlistedBatches were checked and counted, but came after MaxListed others.
	UnlistedBatches int64 `json:"unlisted_batches,omitempty"`
}

// Folder says whose a data folder is.
type Folder struct {
	// FormatVersion is Winnow's, and 0 for a folder of Kafka.
	FormatVersion int    `json:"format_version"`
	ClusterID     string `json:"cluster_id"`
	NodeID        int32  `json:"node_id"`
}

// Partition describes a partition's folder. Its totals leave out the files that
// are on their way in or out.
type Partition struct {
	Name    string `json:"name"`
	TopicID string `json:"topic_id,omitempty"`
	Totals
	Segments []Segment `json:"segments"`
}

// Totals count what some batches hold.
type Totals struct {
	// StartOffset is a partition's log start, or a segment's base.
	StartOffset batch.Offset `json:"start_offset"`
	EndOffset   batch.Offset `json:"end_offset"`
	Bytes       int64        `json:"bytes"`
	BatchCount  int64        `json:"batch_count"`
	batch.Stats
	DamagedBytes int64 `json:"damaged_bytes"`
}

// Options say how much to report.
type Options struct {
	FS vfs.FS
	// Batches lists every batch. That is always done for a single segment.
	Batches bool
}

type inspector struct {
	ctx context.Context
	Options
	// batches counts those that were to be listed.
	batches int64
}

// Path reads every batch under path, and checks its checksum.
func Path(ctx context.Context, path string, opts Options) (Report, error) {
	in := &inspector{ctx: ctx, Options: opts}
	report := Report{Path: path}
	info, err := in.FS.Stat(path)
	if err != nil {
		return Report{}, err
	}
	switch name := filepath.Base(path); {
	case info.IsDir():
		err = in.folder(&report)
	case holdsBatches(name):
		in.Batches, report.Kind = true, SegmentFile
		report.Partitions = make([]Partition, 1)
		report.Partitions[0], err = in.partition(filepath.Dir(path), []string{name}, 0)
	case storage.Tabulates(name):
		report.Kind = TableFile
		report.Table, err = in.table(path)
	default:
		err = fmt.Errorf("%s is not a segment, an index, a snapshot or a summary, going by its name", path)
	}
	report.OK, report.UnlistedBatches = len(report.Faults) == 0, max(0, in.batches-MaxListed)
	for _, p := range report.Partitions {
		for _, s := range p.Segments {
			report.OK = report.OK && len(s.Damage) == 0
		}
	}
	return report, err
}

// holdsBatches covers segments in every stage of their life, and the snapshots
// of Kafka's metadata.
func holdsBatches(name string) bool {
	parts := strings.Split(name, ".")
	if len(parts) < 2 {
		return false
	}
	_, _, numbered := storage.SplitFileName(parts[1] + ".")
	return parts[1] == "log" || (parts[1] == "checkpoint" && parts[0] != "") || (numbered && len(parts) == 3)
}

func (in *inspector) table(path string) (*storage.Table, error) {
	data, err := vfs.ReadFile(in.FS, path)
	if err != nil {
		return nil, err
	}
	table, err := storage.Tabulate(filepath.Base(path), data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return &table, nil
}

// content returns a folder's segment files and subfolders.
func (in *inspector) content(path string) (segments, folders []string, err error) {
	entries, err := in.FS.ReadDir(path)
	for _, entry := range entries {
		name := entry.Name()
		if _, _, numbered := storage.SplitFileName(name); numbered && holdsBatches(name) {
			segments = append(segments, name)
		} else if info, err := in.FS.Stat(filepath.Join(path, name)); err == nil && info.IsDir() {
			folders = append(folders, name)
		}
	}
	return segments, folders, err
}

func (in *inspector) folder(report *Report) error {
	path, err := filepath.Abs(report.Path)
	if err != nil {
		return err
	}
	segments, folders, err := in.content(path)
	if err != nil {
		return err
	}
	if report.Folder, err = in.identify(path); err != nil {
		return err
	}
	report.Kind = DataFolder
	_, named := storage.SplitFolderName(filepath.Base(path))
	if report.Folder == nil && (len(segments) > 0 || (named && len(folders) == 0)) {
		report.Kind, path, folders = PartitionFolder, filepath.Dir(path), []string{filepath.Base(path)}
	}
	if err := in.partitions(report, path, folders); err != nil {
		return err
	}
	if report.Folder == nil && report.Partitions == nil {
		return fmt.Errorf("%s is neither a data folder nor a partition's folder", report.Path)
	}
	return nil
}

// partitions adds those of the folders in dir that are partitions.
func (in *inspector) partitions(report *Report, dir string, folders []string) error {
	kafkaStarts, err := storage.ReadKafkaLogStarts(in.FS, dir)
	if err != nil {
		report.Faults = append(report.Faults, err.Error())
	}
	for _, name := range folders {
		path := filepath.Join(dir, name)
		tp, named := storage.SplitFolderName(name)
		segments, _, err := in.content(path)
		if err != nil && (named || !errors.Is(err, fs.ErrPermission)) {
			return err
		}
		if !named && len(segments) == 0 {
			continue
		}
		start, err := storage.ReadLogStart(in.FS, path)
		if err != nil {
			report.Faults = append(report.Faults, err.Error())
		}
		p, err := in.partition(path, segments, max(start, kafkaStarts[tp]))
		if err != nil {
			return err
		}
		report.Partitions = append(report.Partitions, p)
	}
	return nil
}

// identify returns nil unless path is a data folder.
func (in *inspector) identify(path string) (*Folder, error) {
	version, err := storage.ReadFormatVersion(in.FS, path)
	if err != nil {
		return nil, err
	}
	id, err := storage.ReadIdentity(in.FS, path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return &Folder{FormatVersion: version, ClusterID: id.ClusterID, NodeID: id.NodeID}, err
}

func (in *inspector) partition(path string, names []string, start batch.Offset) (Partition, error) {
	p := Partition{Name: filepath.Base(path), Segments: []Segment{}, Totals: Totals{StartOffset: start, EndOffset: start}}
	id, err := storage.ReadTopicID(in.FS, path)
	if err != nil {
		return p, err
	}
	if id != (meta.TopicID{}) {
		p.TopicID = id.String()
	}
	first := true
	for _, name := range names {
		s, err := in.segment(filepath.Join(path, name))
		if err != nil {
			return p, err
		}
		if p.Segments = append(p.Segments, s); s.Live || len(names) == 1 {
			if first {
				p.StartOffset, first = max(start, s.StartOffset), false
			}
			p.add(s.Totals)
		}
	}
	return p, nil
}

func (t *Totals) add(other Totals) {
	t.EndOffset = max(t.EndOffset, other.EndOffset)
	t.Bytes += other.Bytes
	t.BatchCount += other.BatchCount
	t.DamagedBytes += other.DamagedBytes
	t.Add(other.Stats)
}
