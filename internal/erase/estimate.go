package erase

import (
	"context"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
)

// Estimate is what an erasure would remove now.
type Estimate struct {
	Topics []string `json:"topics"`
	// TopicIDs are those of Topics. An erasure that is given them covers no other topic.
	TopicIDs  []meta.TopicID `json:"topic_ids"`
	Keys      int            `json:"keys"`
	KeysFound int            `json:"keys_found"`
	// UnmatchedKeys are the places in the request, from 0, of the keys that have no record.
	UnmatchedKeys []int `json:"unmatched_keys"`
	Records       int64 `json:"records"`
	// Partitions lists those that hold any of the keys.
	Partitions []PartitionCount `json:"partitions"`
	// Unread has a sentence for each partition that could not be searched whole.
	Unread []string `json:"unread"`
}

// PartitionCount is a partition's part of an estimate.
type PartitionCount struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Records   int64  `json:"records"`
}

// Estimate counts what Submit would remove, and changes nothing. It fails
// rather than leave a partition out.
func (c *Coordinator) Estimate(ctx context.Context, req Request) (Estimate, error) {
	targets, err := req.targets()
	if err != nil {
		return Estimate{}, err
	}
	image, byLeader := c.opts.Controller.Image(), map[int32][]task{}
	for i, t := range targets {
		state := t.in(image)
		if state == nil || state.Leader == meta.NoNode {
			return Estimate{}, errcode.New(kerr.LeaderNotAvailable, "%s has no leader, so its records cannot be counted", t.name())
		}
		byLeader[state.Leader] = append(byLeader[state.Leader], task{Kind: taskCount, Target: t, Index: i})
	}

	keys, results := newKeySet(req.Keys), make([]result, len(targets))
	var found bitset
	var mu sync.Mutex
	var wg sync.WaitGroup
	for leader, tasks := range byLeader {
		wg.Go(func() {
			done := c.assign(ctx, leader, keys, tasks)
			mu.Lock()
			defer mu.Unlock()
			found.merge(done.Found)
			for i, t := range tasks {
				results[t.Index] = done.Results[i]
			}
		})
	}
	wg.Wait()

	estimate := Estimate{
		Topics: topicsOf(targets), Keys: keys.size(), KeysFound: found.count(),
		UnmatchedKeys: unmatched(req.Keys, keys, found), Partitions: []PartitionCount{}, Unread: []string{},
	}
	for _, topic := range req.Topics {
		estimate.TopicIDs = append(estimate.TopicIDs, topic.ID)
	}
	for i, t := range targets {
		if problem := results[i].Problem; problem != "" {
			return Estimate{}, errcode.New(kerr.LeaderNotAvailable, "cannot count the records of %s: %s", t.name(), problem)
		}
		if unread := results[i].Unread; unread != "" {
			estimate.Unread = append(estimate.Unread, fmt.Sprintf("In %s, %s.", t.name(), unread))
		}
		if records := results[i].Proposal.Records; records > 0 {
			estimate.Records += records
			estimate.Partitions = append(estimate.Partitions, PartitionCount{Topic: t.Topic, Partition: t.Partition, Records: records})
		}
	}
	return estimate, nil
}

// unmatched returns the indexes of the keys that were not found, repeats included.
func unmatched(keys [][]byte, set keySet, found bitset) []int {
	indexes := []int{}
	find := set.index().finder()
	for i, key := range keys {
		number, _ := find(key)
		if !found.has(number) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}
