package migrate

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/controller"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/meta/boltstore"
	"github.com/winnow/winnow/internal/policy"
	"github.com/winnow/winnow/internal/storage"
	"github.com/winnow/winnow/internal/vfs"
	"github.com/winnow/winnow/internal/words"
)

// mountFolder is what a fresh file system has in its root.
const mountFolder = "lost+found"

// resolved returns the real, absolute path, as far as it exists.
func resolved(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(resolved(parent), filepath.Base(path))
	}
	return path
}

// checkTarget reports whether the folder exists already.
func (im *importer) checkTarget() (exists bool, err error) {
	for _, s := range im.sources {
		if strings.HasPrefix(resolved(im.Into)+"/", resolved(s.path)+"/") {
			return false, fmt.Errorf("%s lies in %s, which must stay unchanged", im.Into, s.path)
		}
	}
	entries, err := im.fs.ReadDir(im.Into)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if len(entries) > 1 || (len(entries) == 1 && entries[0].Name() != mountFolder) {
		err = fmt.Errorf("%s is not empty", im.Into)
	}
	return true, err
}

// write makes the metadata last. A folder that names a cluster and has no
// metadata does not start, so even a killed import cannot pass for a whole one.
func (im *importer) write(ctx context.Context, p *plan) error {
	existed, err := im.checkTarget()
	if err != nil {
		return err
	}
	store, err := storage.Open(storage.Options{Dirs: []string{im.Into}, NodeID: im.result.NodeID, FS: im.fs})
	if err != nil {
		return err
	}
	seed, err := im.copyTopics(ctx, store, p)
	if err = errors.Join(err, store.Close(-1)); err == nil {
		err = im.writeMetadata(ctx, seed)
	}
	if err != nil {
		return errors.Join(err, im.undo(existed))
	}
	return nil
}

func (im *importer) undo(keepFolder bool) error {
	if !keepFolder {
		return vfs.RemoveAll(im.fs, im.Into)
	}
	entries, err := im.fs.ReadDir(im.Into)
	for _, entry := range entries {
		if path := filepath.Join(im.Into, entry.Name()); !entry.IsDir() {
			err = errors.Join(err, im.fs.Remove(path))
		} else if entry.Name() != mountFolder {
			err = errors.Join(err, vfs.RemoveAll(im.fs, path))
		}
	}
	return err
}

func (im *importer) copyTopics(ctx context.Context, store *storage.Store, p *plan) (controller.Seed, error) {
	seed := controller.Seed{
		ClusterID: im.result.ClusterID, Node: im.result.NodeID, NextProducerID: p.nextProducerID,
		ClusterSettings: p.defaults.Cluster, BrokerSettings: p.defaults.Broker, FileDefaults: p.defaults.Imported,
		AddRecords: p.security.Store,
	}
	if dir := store.Dirs()[0]; dir.Err == nil && dir.FreeBytes < p.bytes {
		return seed, fmt.Errorf("%s has %s bytes free, and the copy needs %s", im.Into, words.Number(dir.FreeBytes), words.Number(p.bytes))
	}
	if err := store.BindCluster(seed.ClusterID); err != nil {
		return seed, err
	}
	var done int64
	for _, t := range p.topics {
		settings := p.defaults.WithTopic(t.settings).TopicSettings()
		topic := Topic{Name: t.name, ID: t.id, Partitions: len(t.copies), Settings: t.settings}
		epochs := make([]batch.Epoch, len(t.copies))
		for i, from := range t.copies {
			if im.Progress != nil {
				im.Progress(done, p.bytes)
			}
			tp := meta.TopicPartition{Topic: t.name, Partition: int32(i)}
			log, err := im.copyPartition(ctx, store, tp, t.id, from, settings)
			if err != nil {
				return seed, err
			}
			topic.count(log, settings)
			epochs[i], done = max(log.LatestEpoch(), t.partitions[tp.Partition].leaderEpoch), done+from.bytes
			for _, producer := range log.Producers() {
				seed.NextProducerID = max(seed.NextProducerID, producer.ID+1)
			}
		}
		if topic.ExpiredRecords > 0 {
			im.notef("Topic %s: retention will delete %s as soon as the broker starts.", t.name, words.Count(topic.ExpiredRecords, "record"))
		}
		im.result.Topics = append(im.result.Topics, topic)
		seed.Topics = append(seed.Topics, controller.SeedTopic{Name: t.name, ID: t.id, Settings: t.settings, LeaderEpochs: epochs})
	}
	return seed, nil
}

func (im *importer) copyPartition(ctx context.Context, store *storage.Store, tp meta.TopicPartition, id meta.TopicID, from plannedCopy, settings config.Topic) (*storage.Log, error) {
	if err := store.CopyIn(ctx, tp, id, from.folderOf(tp)); err != nil {
		return nil, err
	}
	log, err := store.OpenLog(tp, id, storage.SettingsFor(settings))
	if err != nil {
		return nil, err
	}
	if cut := from.bytes - log.Size(); cut > 0 {
		im.notef("%s: the last %s held no whole batch and were left out.", tp, words.Count(cut, "byte"))
	}
	for _, d := range log.Damage() {
		im.notef("%s: offsets %d to %d are damaged and cannot be read.", tp, d.First, d.Next-1)
	}
	start, end := from.starts[tp], log.Offsets().End
	for _, known := range from.knownStarts {
		if known <= end { // or else that copy has another history
			start = max(start, known)
		}
	}
	if start > end {
		err = log.ResetTo(start)
	} else if start > log.Offsets().Start {
		err = log.AdvanceStart(start)
	}
	log.SetHighWatermark(log.Offsets().End)
	return log, err
}

func (t *Topic) count(log *storage.Log, settings config.Topic) {
	offsets := log.Offsets()
	state := policy.State{
		Segments: log.Summaries(), Start: offsets.Start, End: offsets.End,
		HighWatermark: offsets.HighWatermark, LastStable: offsets.LastStable,
	}
	totals := state.Totals()
	t.Records += totals.Records
	t.Bytes += totals.Bytes
	t.ExpiredRecords += policy.Expired(state, policy.Settings{Topic: settings}, time.Now().UnixMilli()).Records
}

func (im *importer) writeMetadata(ctx context.Context, seed controller.Seed) error {
	path := filepath.Join(im.Into, boltstore.FileName)
	store, err := boltstore.Open(path + vfs.TempSuffix)
	if err != nil {
		return err
	}
	if err := errors.Join(controller.Import(ctx, store, seed), store.Close()); err != nil {
		return err
	}
	if err := im.fs.Rename(path+vfs.TempSuffix, path); err != nil {
		return err
	}
	return im.fs.SyncDir(im.Into)
}
