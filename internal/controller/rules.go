package controller

import (
	"cmp"
	"slices"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/meta"
)

// rules decides who leads a partition and who is trusted, from an image alone.
//
// The invariant: every replica in ISR or Eligible holds all committed records.
// It holds because the leader commits nothing while Eligible is not empty
// (meta.Partition.MayCommit), and because a replica that may have lost writes
// leaves both before its broker becomes active.
type rules struct {
	image  *meta.Image
	layers config.Layers
	// patient is set when absent replicas have had their chance to return.
	patient bool
}

func (c *Controller) rules(d *meta.Draft) rules {
	// A setting of this broker alone must not sway a decision for all.
	layers := c.layers(&d.Image)
	layers.Broker = nil
	return rules{image: &d.Image, layers: layers}
}

// partition is a working copy. Its slices are shared with images, so they are
// replaced and never modified.
type partition struct {
	meta.Partition
	rules
	topic   *meta.Topic
	number  int32
	changed bool
}

func (r rules) edit(t *meta.Topic, number int32) partition {
	return partition{Partition: *t.Partitions[number], rules: r, topic: t, number: number}
}

// save writes the partition to the draft if it has changed.
func (p *partition) save(d *meta.Draft) {
	if p.changed {
		d.SetPartition(meta.TopicPartition{Topic: p.topic.Name, Partition: p.number}, p.Partition)
	}
}

// editAll applies edit to every partition of topics, and reports whether the
// draft had room for all of the changes.
func (r rules) editAll(d *meta.Draft, topics []*meta.Topic, edit func(*partition)) bool {
	var p partition
	for _, t := range topics {
		for number := range t.Partitions {
			p = r.edit(t, int32(number))
			if edit(&p); p.changed && d.Full() {
				return false
			}
			p.save(d)
		}
	}
	return true
}

func (r rules) active(node int32) bool { return r.image.State(node) == meta.Active }

// minISR is min.insync.replicas for a partition with that many replicas.
func (p *partition) minISR(replicas int) int {
	return min(config.MinInSyncReplicas.In(p.layers.WithTopic(p.topic.Settings)), replicas)
}

func (p *partition) enoughInSync() bool {
	return len(p.ISR) > 0 && len(p.ISR) >= p.minISR(len(p.Replicas)-len(p.Adding))
}

// setISR keeps those who leave as eligible if too few remain to commit more.
// It does so too if one remains, until that one confirms: it may itself be dead
// already, with records that it never fsynced.
func (p *partition) setISR(isr []int32) {
	p.Eligible = without(slices.Concat(p.Eligible, p.ISR), isr...)
	p.Unverified = without(p.Unverified, isr...)
	p.ISR, p.changed = isr, true
	if len(isr) > 1 {
		p.confirmISR()
	}
}

// confirmISR lets the in-sync set commit on its own, if it is large enough.
func (p *partition) confirmISR() {
	if len(p.Eligible)+len(p.Unverified) > 0 && p.enoughInSync() {
		p.Eligible, p.Unverified, p.changed = nil, nil, true
	}
}

func (p *partition) setLeader(node int32) {
	p.Leader, p.LogEnds, p.changed = node, nil, true
	p.LeaderEpoch++
}

// settle brings a partition in line with the brokers' states.
func (p *partition) settle() {
	if !all(p.ISR, p.active) {
		// Stopping brokers stay only where nobody can take over.
		stay := only(p.ISR, p.active)
		if len(stay) == 0 {
			stay = only(p.ISR, p.image.Live)
		}
		if len(stay) < len(p.ISR) {
			p.setISR(stay)
		}
	}
	if len(p.ISR) == 0 {
		p.revive()
	}
	if len(p.ISR) > 1 {
		p.confirmISR() // min.insync.replicas may have been lowered.
	}
	p.finishReassignment()
	if !p.InSync(p.Leader) {
		if leader := p.first(p.InSync); leader != p.Leader {
			p.setLeader(leader)
		}
	}
}

// first returns the most preferred replica that ok accepts, or NoNode.
func (p *partition) first(ok func(int32) bool) int32 {
	if i := slices.IndexFunc(p.Replicas, ok); i >= 0 {
		return p.Replicas[i]
	}
	return meta.NoNode
}

// revive restarts the in-sync set from one replica, if one can be trusted.
func (p *partition) revive() {
	node := p.first(func(n int32) bool { return p.active(n) && slices.Contains(p.Eligible, n) })
	switch {
	case node != meta.NoNode:
		p.setISR([]int32{node})
	case len(p.Replicas) == 1 && len(p.Unverified) == 1 && p.active(p.Replicas[0]):
		p.restartFrom(p.Replicas[0])
	case p.heardEnough():
		p.restartFrom(p.longestLog().Node)
	case all(p.Replicas, p.heardFrom) && !slices.ContainsFunc(p.LogEnds, func(end meta.LogEnd) bool { return end.Offset > 0 }):
		// No copy holds anything, so there is nothing to wait for or to bring back.
		p.PurgedOffset, p.StartOffset = 0, 0
		p.restartFrom(p.Replicas[0])
	}
}

// needsLogEnds reports whether only comparing logs can give the partition a leader.
func needsLogEnds(p *meta.Partition) bool {
	return p.Leader == meta.NoNode && (len(p.Unverified) > 0 || len(p.Eligible) == 0)
}

func hasReported(p *meta.Partition, node int32) bool {
	return slices.ContainsFunc(p.LogEnds, func(end meta.LogEnd) bool { return end.Node == node })
}

// heardFrom reports whether the node's log end is known and it could lead.
func (p *partition) heardFrom(node int32) bool {
	return p.active(node) && hasReported(&p.Partition, node)
}

// heardEnough reports whether the longest log reported holds all that was
// committed. Of two replicas that were complete, one still is unless both lost
// power; and the last replica in sync had fsynced.
func (p *partition) heardEnough() bool {
	complete := len(only(p.Unverified, p.heardFrom))
	switch {
	case complete == 0:
		return false
	case all(p.Replicas, p.heardFrom):
		return true
	default:
		return p.patient && (complete >= 2 || complete == len(p.Unverified)+len(p.Eligible))
	}
}

// longestLog needs at least one report from an active broker. Like Raft, it
// compares the last epoch before the length.
func (p *partition) longestLog() meta.LogEnd {
	ends := slices.DeleteFunc(slices.Clone(p.LogEnds), func(end meta.LogEnd) bool { return !p.active(end.Node) })
	// Among equal logs, those that were in sync come first, then the preferred.
	rank := func(node int32) int {
		if slices.Contains(p.Unverified, node) {
			return slices.Index(p.Replicas, node)
		}
		return slices.Index(p.Replicas, node) + len(p.Replicas)
	}
	return slices.MaxFunc(ends, func(a, b meta.LogEnd) int {
		return cmp.Or(cmp.Compare(a.Epoch, b.Epoch), cmp.Compare(a.Offset, b.Offset), rank(b.Node)-rank(a.Node))
	})
}

// restartFrom makes one replica's log the truth that all others follow.
func (p *partition) restartFrom(node int32) {
	p.setISR([]int32{node})
	p.setLeader(node)
}

// distrust deals with a replica that may have lost the tail of its log. It is
// outside the in-sync set already.
func (p *partition) distrust(node int32) {
	if slices.Contains(p.Eligible, node) {
		p.Eligible, p.Unverified, p.changed = without(p.Eligible, node), with(p.Unverified, node), true
	}
}

// forget deals with a replica that has lost its whole log. It is outside the
// in-sync set already.
func (p *partition) forget(node int32) {
	if len(p.Replicas) == 1 {
		// Nothing is left to wait for: the partition starts again, empty.
		if p.distrust(node); p.PurgedOffset != 0 || p.StartOffset != 0 {
			p.PurgedOffset, p.StartOffset, p.changed = 0, 0, true
		}
		return
	}
	if slices.Contains(p.Eligible, node) || slices.Contains(p.Unverified, node) {
		p.Eligible, p.Unverified, p.changed = without(p.Eligible, node), without(p.Unverified, node), true
	}
}

func (p *partition) dropLogEnd(node int32) {
	if hasReported(&p.Partition, node) {
		p.LogEnds = slices.DeleteFunc(slices.Clone(p.LogEnds), func(end meta.LogEnd) bool { return end.Node == node })
		p.changed = true
	}
}

// Sets of nodes are short slices. These functions never modify their arguments.

func only(nodes []int32, keep func(int32) bool) (kept []int32) {
	for _, node := range nodes {
		if keep(node) {
			kept = append(kept, node)
		}
	}
	return kept
}

func all(nodes []int32, ok func(int32) bool) bool {
	return !slices.ContainsFunc(nodes, func(node int32) bool { return !ok(node) })
}

func without(nodes []int32, unwanted ...int32) []int32 {
	return only(nodes, func(node int32) bool { return !slices.Contains(unwanted, node) })
}

func with(nodes []int32, node int32) []int32 { return append(slices.Clip(nodes), node) }

func distinct(nodes []int32) bool {
	return len(slices.Compact(slices.Sorted(slices.Values(nodes)))) == len(nodes)
}
