package group

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/winnow/winnow/internal/meta"
)

// partitionID names a partition in a way that survives no deletion of its topic.
type partitionID struct {
	topic meta.TopicID
	index int32
}

// assignment is a set of partitions. In what a member holds, the value is the
// member epoch at which it was given the partition; elsewhere it is unused.
type assignment map[partitionID]int32

// TopicAssignment is the part of an assignment that lies in one topic.
type TopicAssignment struct {
	Topic      string
	TopicID    meta.TopicID
	Partitions []int32
}

func (a assignment) has(p partitionID) bool {
	_, ok := a[p]
	return ok
}

func (a assignment) within(other assignment) bool {
	for p := range a {
		if !other.has(p) {
			return false
		}
	}
	return true
}

func (a assignment) equal(other assignment) bool { return len(a) == len(other) && a.within(other) }

func (a assignment) overlaps(other assignment) bool {
	for p := range a {
		if other.has(p) {
			return true
		}
	}
	return false
}

// byTopic groups the partitions in order, leaving the topics' names empty.
func (a assignment) byTopic() (topics []TopicAssignment) {
	ordered := slices.SortedFunc(maps.Keys(a), func(x, y partitionID) int {
		return cmp.Or(bytes.Compare(x.topic[:], y.topic[:]), cmp.Compare(x.index, y.index))
	})
	for _, p := range ordered {
		if len(topics) == 0 || topics[len(topics)-1].TopicID != p.topic {
			topics = append(topics, TopicAssignment{TopicID: p.topic})
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions, p.index)
	}
	return topics
}

// named is byTopic with names, and without the topics that no longer exist.
func (a assignment) named(topics catalog) (named []TopicAssignment) {
	for _, part := range a.byTopic() {
		if t, ok := topics.byID(part.TopicID); ok {
			part.Topic = t.name
			named = append(named, part)
		}
	}
	return named
}

// assignmentOf looks up partitions by name, leaving out unknown topics.
func assignmentOf(partitions []meta.TopicPartition, topics catalog, epoch int32) assignment {
	a := assignment{}
	for _, tp := range partitions {
		if t, ok := topics.byName(tp.Topic); ok {
			a[partitionID{t.id, tp.Partition}] = epoch
		}
	}
	return a
}
