package growth

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
)

// endRecorder puts in the metadata where each log ended when its topic grew.
type endRecorder struct {
	opts Options

	mu      sync.Mutex
	pending map[endKey]meta.PartitionChange
}

type endKey struct {
	topic            meta.TopicID
	partition, count int32
}

// note reads the ends at once, before anything more is written, and does not wait
// for the metadata store.
func (r *endRecorder) note(topic *meta.Topic, growths []meta.Growth) {
	if len(growths) == 0 {
		return
	}
	last := growths[len(growths)-1]
	r.mu.Lock()
	defer r.mu.Unlock()
	for number, state := range topic.Partitions[:last.From] {
		key := endKey{topic.ID, int32(number), last.To}
		_, recorded := state.EndAt(last)
		earlier, noted := r.pending[key]
		if recorded || state.Leader != r.opts.Controller.NodeID() || noted && earlier.LeaderEpoch == state.LeaderEpoch {
			continue
		}
		_, end := r.opts.Replicas.LogEnd(meta.TopicPartition{Topic: topic.Name, Partition: key.partition}, topic.ID)
		if end < 0 {
			continue // The log is offline. It is noted when another partition needs it.
		}
		if r.pending == nil {
			r.pending = map[endKey]meta.PartitionChange{}
		}
		r.pending[key] = meta.PartitionChange{
			TopicID: topic.ID, Partition: key.partition, LeaderEpoch: state.LeaderEpoch,
			GrowthEnd: meta.GrowthEnd{Partitions: last.To, Offset: end},
		}
	}
}

// record stores what has been noted, and reports whether any of it is left.
func (r *endRecorder) record(ctx context.Context) (left bool) {
	r.mu.Lock()
	changes := slices.SortedFunc(maps.Values(r.pending), func(a, b meta.PartitionChange) int {
		return int(a.GrowthEnd.Partitions - b.GrowthEnd.Partitions)
	})
	r.mu.Unlock()
	if len(changes) == 0 {
		return false
	}
	errs := r.opts.Controller.AlterPartitions(ctx, changes...)

	r.mu.Lock()
	defer r.mu.Unlock()
	for i, change := range changes {
		// After any other error the partition has another leader, which notes its own end.
		key := endKey{change.TopicID, change.Partition, change.GrowthEnd.Partitions}
		if errcode.Kind(errs[i]) != kerr.RequestTimedOut && r.pending[key].LeaderEpoch == change.LeaderEpoch {
			delete(r.pending, key)
		}
	}
	return len(r.pending) > 0
}
