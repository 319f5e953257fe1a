package group

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"hash/fnv"
	"maps"
	"slices"
	"time"

	"github.com/winnow/winnow/internal/journal"
)

// An assignment takes time in proportion to the group's partitions and its
// members' subscriptions. Where those add up to more than largeGroup, the
// changes of one assignInterval share an assignment.
const (
	largeGroup     = 5000
	assignInterval = time.Second
)

// setProfile stores what a member says about itself, and reports whether that
// bears on the assignment.
func (g *consumerGroup) setProfile(s *journal.Step, member *consumerMember, p profile) (resubscribed bool) {
	old := member.profile
	member.profile = p
	if encoded := p.encode(); !bytes.Equal(encoded, old.encode()) {
		s.Put(memberKey(recordMemberProfile, g.id, member.id), encoded)
	}
	if p.regex != old.regex {
		g.dropUnusedPatterns(s)
	}
	return !slices.Equal(p.topics, old.topics) || p.regex != old.regex || p.assignor != old.assignor
}

// subscription returns the names that a member subscribes to, sorted.
func (g *consumerGroup) subscription(member *consumerMember) []string {
	switch matched := g.patterns[member.regex]; {
	case matched == nil:
		return member.topics
	case len(member.topics) == 0:
		return matched.topics
	default:
		return distinct(slices.Concat(member.topics, matched.topics))
	}
}

func (g *consumerGroup) subscribedTopics() map[string]bool {
	names := map[string]bool{}
	var last []string // most members subscribe alike
	for _, member := range g.members {
		if topics := g.subscription(member); !slices.Equal(topics, last) {
			for _, name := range topics {
				names[name] = true
			}
			last = topics
		}
	}
	return names
}

// hashTopics sums up all that the assignment depends on outside the group.
func (g *consumerGroup) hashTopics() int64 {
	h := fnv.New64a()
	for name := range sorted(g.subscribedTopics()) {
		if t, ok := g.m.topics.byName(name); ok {
			h.Write(binary.BigEndian.AppendUint32(t.id[:], uint32(t.partitions)))
		}
	}
	return int64(h.Sum64())
}

// advance starts a new group epoch.
func (g *consumerGroup) advance(s *journal.Step) {
	g.epoch++
	g.changedMs = s.NowMs
	g.topicsHash, g.topicsVersion = g.hashTopics(), g.m.topicsVersion
	g.storeEpoch(s)
}

// refresh makes the target assignment current, unless a large group has just had
// one. resubscribed says that a member has just joined or changed what it wants.
func (g *consumerGroup) refresh(s *journal.Step, resubscribed bool) {
	if resubscribed || g.topicsVersion != g.m.topicsVersion && g.hashTopics() != g.topicsHash {
		g.advance(s)
	}
	g.topicsVersion = g.m.topicsVersion
	if g.targetEpoch < g.epoch && !s.Now.Before(g.nextAssignment) {
		g.retarget(s)
	}
}

func (g *consumerGroup) retarget(s *journal.Step) {
	// Static members go by instance id, so that a restart does not reorder them.
	members := slices.SortedFunc(maps.Values(g.members), func(a, b *consumerMember) int {
		return cmp.Or(cmp.Compare(a.instanceID, b.instanceID), cmp.Compare(a.id, b.id))
	})
	claimants := make([]*claimant, len(members))
	for i, member := range members {
		claimants[i] = &claimant{previous: member.target}
		for _, name := range g.subscription(member) {
			if t, ok := g.m.topics.byName(name); ok {
				claimants[i].topics = append(claimants[i].topics, t)
			}
		}
	}
	assignors[g.assignor()](claimants)
	size := 0
	for i, member := range members {
		size += len(claimants[i].topics) + len(claimants[i].share)
		target := make(assignment, len(claimants[i].share))
		for _, p := range claimants[i].share {
			target[p] = 0
		}
		if member.target == nil || !target.equal(member.target) {
			member.target = target
			g.storeTarget(s, member)
		}
	}
	if size > largeGroup {
		g.nextAssignment = s.Now.Add(assignInterval)
	}
	g.targetEpoch = g.epoch
	g.storeTargetEpoch(s)
}

// assignor returns the one that most members ask for, or else the default.
func (g *consumerGroup) assignor() string {
	votes := map[string]int{}
	for _, member := range g.members {
		votes[member.assignor]++
	}
	return slices.MaxFunc(g.m.settings.assignors, func(a, b string) int { return cmp.Compare(votes[a], votes[b]) })
}
