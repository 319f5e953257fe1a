package group

import (
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/meta"
)

// Classic consumers embed their subscriptions and assignments in JoinGroup and
// SyncGroup as opaque bytes. Those come from clients unchecked, so they are read
// here, with nothing allocated on the word of a declared count. Fields that
// later versions append are ignored.

var errEmbedded = errors.New("the bytes do not follow the consumer protocol")

// newestEmbeddedVersion is the last version of the assignment format.
const newestEmbeddedVersion = 3

type subscription struct {
	Topics []string
	Owned  []meta.TopicPartition
	Rack   string
}

func decodeSubscription(data []byte) (sub subscription, err error) {
	r := kbin.Reader{Src: data}
	version := r.Int16()
	for n := r.ArrayLen(); n > 0 && r.Ok(); n-- {
		sub.Topics = append(sub.Topics, r.String())
	}
	r.NullableBytes() // the assignor's own data
	if !r.Ok() {
		return sub, errEmbedded
	}
	// Some clients claim a version whose fields they do not write.
	if version >= 1 {
		sub.Owned = readPartitions(&r)
	}
	if version >= 3 {
		r.Int32() // generation
		sub.Rack = text(r.NullableString())
	}
	return sub, nil
}

// sameSubscription reports whether two subscriptions name the same topics.
func sameSubscription(a, b []byte) bool {
	before, _ := decodeSubscription(a)
	after, _ := decodeSubscription(b)
	return slices.Equal(distinct(before.Topics), distinct(after.Topics))
}

// decodeAssignment returns an assignment's partitions and the assignor's own data.
func decodeAssignment(data []byte) (partitions []meta.TopicPartition, userData []byte, err error) {
	if len(data) == 0 {
		return nil, nil, nil
	}
	r := kbin.Reader{Src: data}
	r.Int16()
	partitions, userData = readPartitions(&r), r.NullableBytes()
	if !r.Ok() {
		return nil, nil, errEmbedded
	}
	return partitions, userData, nil
}

func readPartitions(r *kbin.Reader) (partitions []meta.TopicPartition) {
	for topics := r.ArrayLen(); topics > 0 && r.Ok(); topics-- {
		name := r.String()
		for n := r.ArrayLen(); n > 0 && r.Ok(); n-- {
			partitions = append(partitions, meta.TopicPartition{Topic: name, Partition: r.Int32()})
		}
	}
	return partitions
}

// encodeAssignment writes an assignment in the version of the member's subscription.
func encodeAssignment(topics []TopicAssignment, subscribed protocols) []byte {
	r := kbin.Reader{Src: subscribed[0].Metadata}
	version := r.Int16()
	out := kmsg.ConsumerMemberAssignment{Version: min(version, newestEmbeddedVersion)}
	for _, t := range topics {
		out.Topics = append(out.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: t.Topic, Partitions: t.Partitions})
	}
	return out.AppendTo(nil)
}

// distinct returns the names sorted and without repeats.
func distinct(names []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(names)))
}
