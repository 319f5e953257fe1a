// Package migrate turns the folders of a stopped Kafka cluster into the data
// folder of one Winnow node. It never changes its sources.
package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/storage"
	"github.com/winnow/winnow/internal/vfs"
	"github.com/winnow/winnow/internal/words"
)

// shareStateTopic holds the state of share groups, which Winnow does not have.
const shareStateTopic = "__share_group_state"

// Options describe an import.
type Options struct {
	// Sources are the log folders of one or more nodes of one cluster.
	Sources []string
	// Into must be empty or missing.
	Into string
	// NodeID is that of the new node. If it is negative, the first broker's is kept.
	NodeID int32
	// Static comes from ReadDefaults, or is nil if Kafka ran on its own defaults.
	// These values are not in the metadata log.
	Static config.Values
	// Progress, if set, is called before each partition is copied.
	Progress func(doneBytes, totalBytes int64)
}

// Result describes a finished import.
type Result struct {
	Into       string  `json:"into"`
	ClusterID  string  `json:"cluster_id"`
	NodeID     int32   `json:"node_id"`
	Topics     []Topic `json:"topics"`
	ACLs       int     `json:"acls"`
	ScramUsers int     `json:"scram_users"`
	Quotas     int     `json:"quotas"`
	// Notes are sentences on what was left out or needs attention.
	Notes []string `json:"notes"`
}

// Topic describes an imported topic.
type Topic struct {
	Name       string        `json:"topic"`
	ID         meta.TopicID  `json:"topic_id"`
	Partitions int           `json:"partitions"`
	Records    int64         `json:"records"`
	Bytes      int64         `json:"bytes"`
	Settings   config.Values `json:"settings"`
	// ExpiredRecords are past their retention, and go when the broker starts.
	ExpiredRecords int64 `json:"expired_records"`
}

type importer struct {
	Options
	fs      vfs.FS
	sources []*source
	result  Result
}

// plan is all that will be copied. Making it checks everything that can be
// checked before anything is written.
type plan struct {
	defaults       config.Layers
	security       auth.Imported
	nextProducerID int64
	topics         []plannedTopic
	bytes          int64
}

type plannedTopic struct {
	*kafkaTopic
	settings config.Values
	copies   []plannedCopy // by partition
}

type plannedCopy struct {
	*source
	bytes int64
	// knownStarts are the log starts of all the copies. Kafka saves its own only
	// now and then, so a broker that was killed may have forgotten a deletion.
	knownStarts []batch.Offset
}

// Import copies the sources. If it fails, Into is left as it was.
func Import(ctx context.Context, opts Options) (_ Result, err error) {
	im := &importer{Options: opts, fs: vfs.OS, result: Result{Into: opts.Into, Topics: []Topic{}, Notes: []string{}}}
	defer func() {
		for _, s := range im.sources {
			err = errors.Join(err, s.close())
		}
	}()
	if err := im.openSources(); err != nil {
		return Result{}, err
	}
	m, err := im.newestMetadata()
	if err != nil {
		return Result{}, err
	}
	p, err := im.plan(ctx, m)
	if err != nil {
		return Result{}, err
	}
	if err := im.write(ctx, p); err != nil {
		return Result{}, err
	}
	return im.result, nil
}

func (im *importer) notef(format string, args ...any) {
	im.result.Notes = append(im.result.Notes, fmt.Sprintf(format, args...))
}

func (im *importer) openSources() error {
	if len(im.Sources) == 0 {
		return errors.New("no folder to import is given")
	}
	for _, path := range im.Sources {
		if slices.ContainsFunc(im.sources, func(s *source) bool { return resolved(s.path) == resolved(path) }) {
			continue
		}
		s, err := openSource(im.fs, path)
		if err != nil {
			return err
		}
		im.sources = append(im.sources, s)
		if len(s.partitions) > 0 && !storage.StoppedCleanly(im.fs, path) {
			im.notef("Kafka did not stop cleanly on %s: its last writes may be missing, and records deleted in its last minute may be back.", path)
		}
		if first := im.sources[0]; s.ClusterID != first.ClusterID {
			return fmt.Errorf("%s belongs to cluster %s, but %s to cluster %s", first.path, first.ClusterID, path, s.ClusterID)
		}
	}
	im.result.ClusterID = im.sources[0].ClusterID
	return nil
}

func (im *importer) plan(ctx context.Context, m *metadata) (*plan, error) {
	if err := im.checkAllKnown(m); err != nil {
		return nil, err
	}
	defaults, err := im.defaults(m)
	if err != nil {
		return nil, err
	}
	im.result.NodeID = im.NodeID
	if im.NodeID < 0 {
		im.result.NodeID = append(im.brokers(m), im.sources[0].NodeID)[0]
	}
	p := &plan{defaults: defaults, nextProducerID: m.nextProducerID}
	var missing []string
	for _, t := range m.sortedTopics() {
		if t.name == shareStateTopic {
			im.notef("Share groups are left out: Winnow does not have them.")
			continue
		}
		if t.name == meta.ErasuresTopic {
			return nil, fmt.Errorf("the name %s is reserved in Winnow: copy that topic to another name in Kafka, and delete it", t.name)
		}
		planned := plannedTopic{kafkaTopic: t}
		if planned.settings, err = im.topicSettings(t.name, m.topicSettings[t.name], defaults); err != nil {
			return nil, err
		}
		for i := range int32(len(t.partitions)) {
			tp := meta.TopicPartition{Topic: t.name, Partition: i}
			from, err := im.planCopy(ctx, t, tp)
			if absent, ok := errors.AsType[missingCopy](err); ok {
				missing = append(missing, absent.Error())
				continue
			} else if err != nil {
				return nil, err
			}
			planned.copies, p.bytes = append(planned.copies, from), p.bytes+from.bytes
		}
		p.topics = append(p.topics, planned)
	}
	if missing != nil {
		return nil, fmt.Errorf("no given folder holds an in-sync copy of %s", words.List(missing))
	}
	if p.security, err = im.planSecurity(m); err != nil {
		return nil, err
	}
	if im.Static == nil {
		im.notef("Kafka is taken to have run on its defaults, which keep records for 7 days where a topic does not say otherwise.")
	}
	return p, nil
}

// checkAllKnown refuses partitions that the metadata log does not describe. Kafka
// renames those of deleted topics, so these are newer than the log, or foreign.
func (im *importer) checkAllKnown(m *metadata) error {
	var unknown []string
	for _, s := range im.sources {
		for _, tp := range s.partitions {
			id, err := storage.ReadTopicID(im.fs, s.folderOf(tp))
			if err != nil {
				return err
			}
			t := m.topics[id]
			if (t == nil || t.partitions[tp.Partition] == nil) && !m.removed[id] && !im.neverWritten(s.folderOf(tp)) {
				unknown = append(unknown, tp.String())
			}
		}
	}
	if slices.Sort(unknown); unknown != nil {
		return fmt.Errorf("the metadata log does not have the settings of %s, and a guess could delete data: "+
			"add a controller's folder, or move what is left of deleted topics away", words.List(slices.Compact(unknown)))
	}
	return nil
}
