package group

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/journal"
	"github.com/winnow/winnow/internal/meta"
)

// Expire drops the offsets that no member has needed for the retention time,
// and the groups that are left with neither members nor offsets.
func (m *machine) Expire(s *journal.Step) {
	clear(m.guards) // those of failed verifications; a live one is simply retried
	for id, g := range sorted(m.groups) {
		if subscribed, known := g.subscribedTopics(); known {
			idleSinceMs := g.emptySinceMs()
			g.dropOffsets(s, func(tp meta.TopicPartition, o offset) bool {
				return !subscribed[tp.Topic] && !g.unstable(tp) && o.expired(s.NowMs, idleSinceMs, m.settings.retentionMs)
			})
		}
		if g.empty() && !g.hasOffsets() && (g.classic == nil || len(g.classic.invited) == 0) {
			g.dropMembership(s)
			delete(m.groups, id)
		}
	}
}

func (o offset) expired(nowMs, idleSinceMs, retentionMs int64) bool {
	if o.expireMs >= 0 {
		return nowMs >= o.expireMs
	}
	return nowMs-max(o.CommittedMs, idleSinceMs) >= retentionMs
}

// emptySinceMs returns when the last member left, or -1.
func (g *group) emptySinceMs() int64 {
	switch {
	case !g.empty():
		return -1
	case g.consumer != nil:
		return g.consumer.changedMs
	}
	return g.classic.stateSinceMs
}

func (g *group) subscribedTopics() (topics map[string]bool, known bool) {
	if g.consumer != nil {
		return g.consumer.subscribedTopics(), true
	}
	return g.classic.subscribedTopics()
}

// topicsChanged has consumer groups look at their topics again with their next heartbeat.
func (m *machine) topicsChanged(*journal.Step) { m.topicsVersion++ }

// topicsDeleted also drops the offsets of topics that are gone, which takes a
// look at every offset.
func (m *machine) topicsDeleted(s *journal.Step) {
	m.topicsChanged(s)
	for _, g := range sorted(m.groups) {
		g.dropOffsets(s, func(_ meta.TopicPartition, o offset) bool { return m.orphaned(o) })
	}
}

// deleteOffsets forgets the group's positions in topics that it does not consume.
func (m *machine) deleteOffsets(s *journal.Step, groupID string, partitions []meta.TopicPartition) ([]error, error) {
	g, err := m.find(groupID)
	if err != nil {
		return nil, err
	}
	subscribed, known := g.subscribedTopics()
	if !known {
		return nil, kerr.NonEmptyGroup
	}
	errs := make([]error, len(partitions))
	doomed := map[meta.TopicPartition]bool{}
	for i, tp := range partitions {
		switch t, exists := m.topics.byName(tp.Topic); {
		case !exists || tp.Partition < 0 || tp.Partition >= t.partitions:
			errs[i] = kerr.UnknownTopicOrPartition
		case subscribed[tp.Topic]:
			errs[i] = kerr.GroupSubscribedToTopic
		default:
			doomed[tp] = true
		}
	}
	g.dropOffsets(s, func(tp meta.TopicPartition, _ offset) bool { return doomed[tp] })
	return errs, nil
}

// dropOffsets deletes the partitions that have a doomed offset, committed or pending.
func (g *group) dropOffsets(s *journal.Step, doomed func(meta.TopicPartition, offset) bool) {
	found := offsets{}
	for _, set := range slices.AppendSeq([]offsets{g.offsets}, maps.Values(g.pending)) {
		for tp, o := range set {
			if doomed(tp, o) {
				found[tp] = o
			}
		}
	}
	for _, tp := range found.partitions() {
		s.Delete(offsetKey(g.id, tp))
		g.forgetOffset(tp)
	}
}

// forgetOffset applies a tombstone, which supersedes pending offsets as well.
func (g *group) forgetOffset(tp meta.TopicPartition) {
	delete(g.offsets, tp)
	for producerID, pending := range g.pending {
		if delete(pending, tp); len(pending) == 0 {
			delete(g.pending, producerID)
		}
	}
}
