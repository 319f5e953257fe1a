// Package erase removes every record of given keys from every replica, and
// keeps a receipt.
//
// The leader of the internal topic __erasures coordinates. For each partition:
//
//  1. Its leader looks for the keys, writes tombstones if the topic is
//     compacted, and proposes a fence: the first tombstone, or else the log end.
//  2. The fence counts once the last stable offset has passed it under the same
//     leader epoch.
//  3. Each replica sweeps the keys' records below the fence, reads its files
//     back, and confirms. The leader goes first, so that no replica can copy
//     again what it has confirmed as gone.
//
// From the start the metadata says who has yet to confirm, which keeps a replica
// that has been away from serving (see Gate).
//
// Every step can be repeated, so a new coordinator carries on from what is
// stored. The keys themselves never are: an order holds their digests under a
// secret of its own, and both are swept before the receipt is complete.
package erase

import (
	"slices"
	"time"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/meta"
)

// The states of a receipt, and of a replica on it.
const (
	Pending  = "pending"
	Complete = "complete"
	// Incomplete: nothing is left to wait for, but a disk left the cluster before it
	// confirmed. It is stored as Complete, and derived when a receipt is read.
	Incomplete = "incomplete"

	// Damaged: the replica swept all that it can read, but holds damaged bytes
	// below the fence. It may serve, and has not confirmed.
	Damaged = "damaged"
	// Erased: the replica swept its copy and read it back.
	Erased = "erased"
	// Removed: the broker has deleted its whole copy.
	Removed = "removed"
	// Unregistered: an operator removed the broker from the cluster before it confirmed.
	Unregistered = "unregistered"
)

// Receipt is the record of an erasure. Nothing in it derives from the keys but counts.
type Receipt struct {
	ID        string   `json:"id"`
	State     string   `json:"state"`
	Topics    []string `json:"topics"`
	Reference string   `json:"reference,omitempty"`

	RequestedBy string    `json:"requested_by"`
	RequestedAt time.Time `json:"requested_at"`
	// CompletedAt is when the receipt stopped being pending.
	CompletedAt *time.Time `json:"completed_at,omitempty"`

	Keys      int `json:"keys"`
	KeysFound int `json:"keys_found"` // that had a record
	// RecordsRemoved counts one copy of each partition whose leader has confirmed.
	RecordsRemoved int64 `json:"records_removed"`
	Tombstones     int64 `json:"tombstones"`
	// TombstonesExpireAt is when the last of them, and so the last key, is due to go.
	TombstonesExpireAt *time.Time `json:"tombstones_expire_at,omitempty"`

	// Blocked is set while nothing can be done until a broker comes back
	// or damaged bytes are gone.
	Blocked        bool    `json:"blocked,omitempty"`
	MissingBrokers []int32 `json:"missing_brokers"`
	// UncheckedBrokers are those whose disk left the cluster before it confirmed.
	UncheckedBrokers []int32            `json:"unchecked_brokers,omitempty"`
	FormerDisks      []FormerDisk       `json:"former_disks,omitempty"`
	Partitions       []PartitionReceipt `json:"partitions"`
}

// PartitionReceipt is a partition's part of a receipt.
type PartitionReceipt struct {
	Topic     string       `json:"topic"`
	TopicID   meta.TopicID `json:"topic_id"`
	Partition int32        `json:"partition"`
	// Fence is the offset below which the keys are erased; nil until it counts.
	Fence *batch.Offset `json:"fence"`
	// Records counts the keys' records below the fence.
	Records    int64            `json:"records"`
	Tombstones int64            `json:"tombstones"`
	Replicas   []ReplicaReceipt `json:"replicas"`
	// WaitingFor says what holds a pending partition up, if anything does.
	WaitingFor string `json:"waiting_for,omitempty"`
}

// ReplicaReceipt is one broker's confirmation.
type ReplicaReceipt struct {
	Broker      int32      `json:"broker"`
	State       string     `json:"state"`
	ConfirmedAt *time.Time `json:"confirmed_at,omitempty"`
}

// Confirmed reports whether the broker has seen that its copy lacks the records.
func (r ReplicaReceipt) Confirmed() bool { return r.State == Erased || r.State == Removed }

// Awaited reports whether the receipt still waits for the broker.
func (r ReplicaReceipt) Awaited() bool { return r.State == Pending || r.State == Damaged }

// Progress counts the confirmations that are in, and all that are needed.
func (r *Receipt) Progress() (confirmed, total int) {
	for _, p := range r.Partitions {
		for _, replica := range p.Replicas {
			if total++; replica.Confirmed() {
				confirmed++
			}
		}
	}
	return confirmed, total
}

// awaitsReplicas reports whether any confirmation can still come.
func (r *Receipt) awaitsReplicas() bool {
	return slices.ContainsFunc(r.Partitions, func(p PartitionReceipt) bool {
		return slices.ContainsFunc(p.Replicas, ReplicaReceipt.Awaited)
	})
}

// uncheckedBrokers lists, in order, those whose disk left before it confirmed.
func (r *Receipt) uncheckedBrokers() []int32 {
	brokers := r.brokersWith(func(replica ReplicaReceipt) bool { return replica.State == Unregistered })
	for _, disk := range r.FormerDisks {
		if disk.Awaited {
			brokers = append(brokers, disk.Broker)
		}
	}
	slices.Sort(brokers)
	return slices.Compact(brokers)
}

// brokersWith lists, in order, those that have a replica that matches.
func (r *Receipt) brokersWith(matches func(ReplicaReceipt) bool) []int32 {
	brokers := []int32{}
	for _, p := range r.Partitions {
		for _, replica := range p.Replicas {
			if matches(replica) && !slices.Contains(brokers, replica.Broker) {
				brokers = append(brokers, replica.Broker)
			}
		}
	}
	slices.Sort(brokers)
	return brokers
}

// reportedState is the state that users see.
func (r *Receipt) reportedState() string {
	if r.State == Complete && len(r.uncheckedBrokers()) > 0 {
		return Incomplete
	}
	return r.State
}

// snapshot returns a copy that shares nothing changeable, with all that is derived filled in.
func (r *Receipt) snapshot() Receipt {
	out := *r
	out.State = r.reportedState()
	out.MissingBrokers = r.brokersWith(ReplicaReceipt.Awaited)
	out.UncheckedBrokers = r.uncheckedBrokers()
	out.FormerDisks = slices.Clone(r.FormerDisks)
	out.Partitions = slices.Clone(r.Partitions)
	out.RecordsRemoved, out.Tombstones = 0, 0
	for i, p := range r.Partitions {
		out.Partitions[i].Replicas = slices.Clone(p.Replicas)
		out.Tombstones += p.Tombstones
		if slices.ContainsFunc(p.Replicas, func(r ReplicaReceipt) bool { return r.Confirmed() || r.State == Damaged }) {
			out.RecordsRemoved += p.Records
		}
		for j, replica := range p.Replicas {
			if !replica.Confirmed() {
				out.Partitions[i].Replicas[j].ConfirmedAt = nil // Older receipts have the time of an unregistration here.
			}
		}
	}
	return out
}

func (p *PartitionReceipt) replica(broker int32) *ReplicaReceipt {
	if i := slices.IndexFunc(p.Replicas, func(r ReplicaReceipt) bool { return r.Broker == broker }); i >= 0 {
		return &p.Replicas[i]
	}
	return nil
}

// sweptBy reports whether a broker can no longer hand the keys' records out.
func (p *PartitionReceipt) sweptBy(broker int32) bool {
	r := p.replica(broker)
	return r != nil && r.State != Pending
}

func (p *PartitionReceipt) target() target {
	return target{Topic: p.Topic, TopicID: p.TopicID, Partition: p.Partition}
}

// target is a partition of one topic, and not of a later topic with its name.
type target struct {
	Topic     string       `json:"topic"`
	TopicID   meta.TopicID `json:"topic_id"`
	Partition int32        `json:"partition"`
}

func (t target) name() meta.TopicPartition {
	return meta.TopicPartition{Topic: t.Topic, Partition: t.Partition}
}

// in returns nil once the topic is deleted.
func (t target) in(image *meta.Image) *meta.Partition {
	if topic := image.TopicByID(t.TopicID); topic != nil && int(t.Partition) < len(topic.Partitions) {
		return topic.Partitions[t.Partition]
	}
	return nil
}

// lastMomentMs is the end of the year 9999, beyond which JSON has no times.
const lastMomentMs = 253402300799999

func moment(ms int64) *time.Time { return new(time.UnixMilli(min(ms, lastMomentMs)).UTC()) }
