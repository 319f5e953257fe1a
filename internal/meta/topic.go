package meta

import (
	"slices"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/config"
)

// Topic is a topic with the state of its partitions.
type Topic struct {
	Name string  `json:"-"`
	ID   TopicID `json:"id"`
	// Settings holds only the topic's overrides.
	Settings   config.Values `json:"settings,omitempty"`
	Partitions []*Partition  `json:"-"`
}

// Internal reports whether the brokers keep their own state in the topic.
func (t *Topic) Internal() bool { return IsInternal(t.Name) }

// Partition returns nil if t is nil or has no such partition.
func (t *Topic) Partition(n int32) *Partition {
	if t == nil || n < 0 || int(n) >= len(t.Partitions) {
		return nil
	}
	return t.Partitions[n]
}

// Partition says where a partition lives and which copies can be trusted.
// ISR, Eligible and Unverified are disjoint subsets of Replicas.
type Partition struct {
	// Replicas starts with the preferred leader. During a reassignment it
	// includes both Adding and Removing, and Original is what a cancellation
	// goes back to.
	Replicas []int32 `json:"replicas"`
	Adding   []int32 `json:"adding,omitempty"`
	Removing []int32 `json:"removing,omitempty"`
	Original []int32 `json:"original,omitempty"`
	// Departed were replicas, and have yet to report that their copies are deleted.
	Departed []int32 `json:"departed,omitempty"`

	// Leader is a member of ISR, or NoNode, and then ISR is empty.
	Leader int32 `json:"leader"`
	// LeaderEpoch rises when the leader changes or registers again.
	LeaderEpoch batch.Epoch `json:"leader_epoch,omitempty"`
	// PartitionEpoch rises with every change to this struct.
	PartitionEpoch int32 `json:"epoch,omitempty"`

	ISR []int32 `json:"isr,omitempty"`
	// Eligible replicas left the in-sync set when it was too small to commit
	// more, so they still hold everything committed (KIP-966).
	Eligible []int32 `json:"eligible,omitempty"`
	// Unverified replicas were eligible until they stopped uncleanly.
	Unverified []int32 `json:"unverified,omitempty"`
	// LogEnds are reported while no replica is trusted to lead.
	LogEnds []LogEnd `json:"log_ends,omitempty"`

	// PurgedOffset bounds the dropping of tombstones and transaction markers:
	// only those below it may go.
	PurgedOffset batch.Offset `json:"purged,omitempty"`
	// StartOffset is a floor for the log start of every replica.
	StartOffset batch.Offset `json:"start,omitempty"`

	// AddedMs is set on the first partition that a growth of its topic added.
	AddedMs int64 `json:"added_ms,omitempty"`
	// GrowthEnds say where the log ended when the topic grew, oldest first.
	GrowthEnds []GrowthEnd `json:"growth_ends,omitempty"`
	// ForwardedOffset is an offset below which every tombstone has been forwarded
	// to the partitions that its key moved from.
	ForwardedOffset batch.Offset `json:"forwarded,omitempty"`
}

// LogEnd is how far one replica's log reaches.
type LogEnd struct {
	Node   int32        `json:"node"`
	Epoch  batch.Epoch  `json:"epoch"`
	Offset batch.Offset `json:"offset"`
}

// Loss is a copy of a partition that a starting broker finds short or unreadable.
type Loss struct {
	TopicID   TopicID
	Partition int32
	// Total says that its folder is gone.
	Total bool
}

// MayCommit reports whether the leader may move the high watermark. It must
// not while any replica outside the in-sync set is counted on to be complete,
// whatever min.insync.replicas has become since.
func (p *Partition) MayCommit(minISR int) bool {
	return len(p.ISR) >= min(minISR, len(p.Replicas)-len(p.Adding)) &&
		len(p.Eligible) == 0 && len(p.Unverified) == 0
}

// HasReplica reports whether the node keeps a copy.
func (p *Partition) HasReplica(node int32) bool { return slices.Contains(p.Replicas, node) }

// InSync reports whether the node is in the in-sync set.
func (p *Partition) InSync(node int32) bool { return slices.Contains(p.ISR, node) }

// CountsOn reports whether the node's copy could be elected as it is.
func (p *Partition) CountsOn(node int32) bool {
	return p.InSync(node) || slices.Contains(p.Eligible, node) || slices.Contains(p.Unverified, node)
}

// Reassigning reports whether replicas are being added or removed.
func (p *Partition) Reassigning() bool { return len(p.Adding)+len(p.Removing) > 0 }

// PartitionChange is what a leader asks for its partition.
type PartitionChange struct {
	TopicID     TopicID
	Partition   int32
	LeaderEpoch batch.Epoch
	// PartitionEpoch is checked if ISR or PurgedOffset is set: both are judged
	// against the in-sync set that the leader saw.
	PartitionEpoch int32

	// ISR is nil to keep the set. Without the leader in it, another member leads.
	// A leader that finds itself alone sends itself once it has fsynced, which
	// releases the eligible replicas if min.insync.replicas allows.
	ISR []int32
	// BrokerEpochs holds, for each node being added, the epoch it fetched under.
	BrokerEpochs map[int32]int64

	// These offsets only ever rise; lower values are ignored.
	PurgedOffset    batch.Offset
	StartOffset     batch.Offset
	ForwardedOffset batch.Offset
	// GrowthEnd is ignored unless it is for more partitions than those before.
	GrowthEnd GrowthEnd
}
