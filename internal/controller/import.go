package controller

import (
	"context"
	"errors"
	"fmt"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/meta"
)

// Seed is the metadata of partitions that come from elsewhere.
type Seed struct {
	ClusterID string
	// Node becomes every partition's only replica.
	Node            int32
	NextProducerID  int64
	ClusterSettings config.Values
	BrokerSettings  config.Values
	// FileDefaults become config.Layers.Imported.
	FileDefaults config.Values
	Topics       []SeedTopic
	// AddRecords writes what other packages keep in the metadata, such as ACLs.
	AddRecords func(*meta.Draft)
}

// SeedTopic is one topic of a Seed.
type SeedTopic struct {
	Name     string
	ID       meta.TopicID
	Settings config.Values
	// LeaderEpochs holds the highest epoch in each partition's log.
	LeaderEpochs []batch.Epoch
}

// Import fills an empty single-node store, in one transaction.
func Import(ctx context.Context, store meta.Store, seed Seed) error {
	d := meta.NewDraft(new(meta.Image), 0)
	d.SetCluster(meta.Cluster{ID: seed.ClusterID, NextProducerID: seed.NextProducerID})
	d.SetSettings(meta.NoNode, seed.ClusterSettings)
	d.SetSettings(seed.Node, seed.BrokerSettings)
	d.SetSettings(meta.ImportedDefaults, seed.FileDefaults)
	if seed.AddRecords != nil {
		seed.AddRecords(d)
	}
	replicas := []int32{seed.Node}
	for _, t := range seed.Topics {
		if err := checkNameIsFree(&d.Image, t.Name); err != nil {
			return err
		}
		if n := len(t.LeaderEpochs); n < 1 || n > meta.MaxTopicPartitions {
			return fmt.Errorf("topic %q has %d partitions, and may have 1 to %d", t.Name, n, meta.MaxTopicPartitions)
		}
		if t.ID == (meta.TopicID{}) || d.TopicByID(t.ID) != nil {
			return fmt.Errorf("topic %q has no id of its own", t.Name)
		}
		d.CreateTopic(t.Name, t.ID, t.Settings)
		for _, epoch := range t.LeaderEpochs {
			d.AddPartition(t.Name, meta.Partition{Replicas: replicas, Leader: meta.NoNode, LeaderEpoch: epoch, Eligible: replicas})
		}
	}
	txn, err := d.Txn()
	if err != nil {
		return err
	}
	if _, err = store.Commit(ctx, txn); errors.Is(err, meta.ErrConflict) {
		return errors.New("the metadata store is not empty")
	}
	return err
}
