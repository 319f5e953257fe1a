package group

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/journal"
)

// Member epochs with a meaning of their own.
const (
	epochJoin       = 0
	epochLeave      = -1
	epochStaticAway = -2 // a static member has stopped and keeps its partitions for a session
)

// progress says how far a member is from its target. The values are stored.
type progress int8

const (
	progressSettled  progress = iota
	progressRevoking          // it must give partitions up before its epoch can advance
	progressWaiting           // it is at the target's epoch, but others still hold some of its partitions
)

// consumerGroup is a group under the consumer protocol. Three epochs chase each
// other: the group's rises with every change of members or topics, the target
// assignment is then computed for that epoch, and each member's follows once it
// has given up what is no longer its own.
//
// Invariant: no partition is held by two members (see holders).
type consumerGroup struct {
	m  *machine
	id string

	epoch       int32
	targetEpoch int32
	changedMs   int64 // when epoch last rose
	// nextAssignment is the earliest time for a new target.
	nextAssignment time.Time

	members   map[string]*consumerMember
	instances map[string]*consumerMember // static members by instance id
	// holders maps each partition to the member that has it, or has yet to confirm giving it up.
	holders  map[partitionID]*consumerMember
	patterns map[string]*pattern // by regular expression

	topicsHash    int64  // of the subscribed topics' ids and sizes
	topicsVersion uint64 // the machine's, when topicsHash was computed
}

type consumerMember struct {
	id string
	profile

	epoch, previousEpoch int32
	progress             progress
	assigned             assignment
	revoking             assignment
	target               assignment

	session journal.Timer
	// duty limits the time for what the member was last asked to do.
	duty journal.Timer
}

// profile is what a member says about itself.
type profile struct {
	instanceID, rackID   string
	clientID, clientHost string
	topics               []string // sorted
	regex                string
	assignor             string
	rebalanceTimeoutMs   int32

	// A member that speaks the classic protocol has these too.
	protocols        protocols
	sessionTimeoutMs int32
}

func (p *profile) classic() bool { return len(p.protocols) > 0 }

func newConsumerGroup(m *machine, id string) *consumerGroup {
	return &consumerGroup{
		m: m, id: id, epoch: 1, targetEpoch: 1,
		members:   map[string]*consumerMember{},
		instances: map[string]*consumerMember{},
		holders:   map[partitionID]*consumerMember{},
		patterns:  map[string]*pattern{},
	}
}

func (g *consumerGroup) resume(s *journal.Step) {
	for _, member := range sorted(g.members) {
		g.add(member)
		g.keepAlive(s, member)
		if member.progress == progressRevoking {
			g.setDuty(s, member)
		}
	}
}

// dissolve stops all timers and deletes the group's records.
func (g *consumerGroup) dissolve(s *journal.Step) {
	for _, member := range sorted(g.members) {
		g.remove(s, member)
	}
	g.dropUnusedPatterns(s)
	s.Delete(groupKey(recordTargetEpoch, g.id))
	s.Delete(groupKey(recordTopicSizes, g.id))
	s.Delete(groupKey(recordConsumerGroup, g.id))
}

func (g *consumerGroup) state() string {
	if len(g.members) == 0 {
		return stateEmpty
	}
	if g.epoch > g.targetEpoch {
		return stateAssigning
	}
	for _, member := range g.members {
		if member.progress != progressSettled || member.epoch != g.targetEpoch {
			return stateReconciling
		}
	}
	return stateStable
}

// member finds the sender of a request.
func (g *consumerGroup) member(id, instanceID string) (*consumerMember, error) {
	member := g.members[id]
	if instanceID != "" {
		member = g.instances[instanceID]
	}
	switch {
	case member == nil:
		return nil, errcode.New(kerr.UnknownMemberID, "group %q has no member %q", g.id, id)
	case member.id != id:
		return nil, errcode.New(kerr.FencedInstanceID, "instance id %q now belongs to another member", instanceID)
	}
	return member, nil
}

func (g *consumerGroup) add(member *consumerMember) {
	g.members[member.id] = member
	if member.instanceID != "" {
		g.instances[member.instanceID] = member
	}
	g.hold(member)
}

func (g *consumerGroup) remove(s *journal.Step, member *consumerMember) {
	g.m.timers.Stop(&member.session, &member.duty)
	g.release(member)
	delete(g.members, member.id)
	delete(g.instances, member.instanceID)
	s.Delete(memberKey(recordMemberAssignment, g.id, member.id))
	s.Delete(memberKey(recordMemberTarget, g.id, member.id))
	s.Delete(memberKey(recordMemberProfile, g.id, member.id))
}

// evict removes a member for good, and has the others take over its partitions.
func (g *consumerGroup) evict(s *journal.Step, member *consumerMember) {
	g.remove(s, member)
	g.dropUnusedPatterns(s)
	g.advance(s)
	if !member.classic() {
		g.m.downgradeIfAllClassic(s, g.m.groups[g.id])
	}
}

// rename passes a static member's place to the process that has restarted.
func (g *consumerGroup) rename(s *journal.Step, member *consumerMember, id string) {
	g.remove(s, member)
	if member.epoch == epochStaticAway {
		member.epoch = epochJoin
	}
	member.id = id
	g.add(member)
	g.storeMember(s, member)
}

// held returns what the member has, or has yet to confirm giving up.
func (member *consumerMember) held() assignment {
	held := assignment{}
	maps.Copy(held, member.assigned)
	maps.Copy(held, member.revoking)
	return held
}

func (g *consumerGroup) hold(member *consumerMember) {
	for _, held := range []assignment{member.assigned, member.revoking} {
		for p := range held {
			g.holders[p] = member
		}
	}
}

func (g *consumerGroup) release(member *consumerMember) {
	for _, held := range []assignment{member.assigned, member.revoking} {
		for p := range held {
			delete(g.holders, p)
		}
	}
}

func (g *consumerGroup) keepAlive(s *journal.Step, member *consumerMember) {
	timeout := g.m.settings.consumerSession
	if member.classic() {
		timeout = millis(member.sessionTimeoutMs)
	}
	g.evictAfter(s, member, &member.session, timeout)
}

func (g *consumerGroup) setDuty(s *journal.Step, member *consumerMember) {
	g.evictAfter(s, member, &member.duty, millis(member.rebalanceTimeoutMs))
}

func (g *consumerGroup) evictAfter(s *journal.Step, member *consumerMember, t *journal.Timer, timeout time.Duration) {
	g.m.timers.Set(t, s.Now.Add(timeout), func(s *journal.Step) { g.evict(s, member) })
}

// reconcile takes a member one step towards its target and reports whether its
// partitions changed. owned is what it says it has, or nil if it did not say.
func (g *consumerGroup) reconcile(s *journal.Step, member *consumerMember, owned assignment) bool {
	mayOwn := func(partitions assignment) bool {
		return len(partitions) > 0 && (owned == nil || partitions.overlaps(owned))
	}
	if member.progress == progressSettled && member.epoch == g.targetEpoch || mayOwn(member.revoking) {
		return false
	}

	kept, revoking := assignment{}, assignment{}
	for p, since := range member.assigned {
		if member.target.has(p) {
			kept[p] = since
		} else {
			revoking[p] = since
		}
	}
	epoch, reached := member.epoch, progressRevoking
	if !mayOwn(revoking) {
		epoch, reached, revoking = g.targetEpoch, g.takeFree(member, kept), nil
	}
	changed := !kept.equal(member.assigned)
	if !changed && epoch == member.epoch && reached == member.progress {
		return false
	}

	g.release(member)
	if epoch != member.epoch {
		member.previousEpoch, member.epoch = member.epoch, epoch
	}
	member.progress, member.assigned, member.revoking = reached, kept, revoking
	g.hold(member)
	g.storeAssignment(s, member)
	if g.m.timers.Stop(&member.duty); reached == progressRevoking {
		g.setDuty(s, member)
	}
	return changed
}

// takeFree adds to held those of the member's target partitions that nobody else holds.
func (g *consumerGroup) takeFree(member *consumerMember, held assignment) progress {
	reached := progressSettled
	for p := range member.target {
		if holder := g.holders[p]; holder != nil && holder != member {
			reached = progressWaiting
		} else if !held.has(p) {
			held[p] = g.targetEpoch
		}
	}
	return reached
}

// admitCommit decides whether the sender may commit offsets. An epoch that has
// just been overtaken is good for partitions that the member has held ever since.
func (g *consumerGroup) admitCommit(c *Commit) error {
	if c.Generation < 0 && (len(g.members) == 0 || c.Transaction != nil && c.MemberID == "" && c.InstanceID == "") {
		return nil
	}
	member, err := g.member(c.MemberID, "")
	switch {
	case err != nil:
		return err
	case !member.classic() && !c.KnowsEpochs && c.Transaction == nil:
		return kerr.UnsupportedVersion
	case c.Generation == member.epoch:
		return nil
	case c.Generation > member.epoch:
		return member.staleEpoch()
	}
	held := member.held()
	if slices.ContainsFunc(c.Offsets, func(o Committed) bool {
		t, _ := g.m.topics.byName(o.Topic)
		since, ok := held[partitionID{t.id, o.Partition}]
		return !ok || since > c.Generation
	}) {
		return member.staleEpoch()
	}
	return nil
}

func (g *consumerGroup) admitFetch(f *Fetch) error {
	if f.MemberID == "" && f.MemberEpoch < 0 {
		return nil
	}
	member, err := g.member(f.MemberID, "")
	if err == nil && f.MemberEpoch != member.epoch {
		return member.staleEpoch()
	}
	return err
}

func (member *consumerMember) staleEpoch() error {
	if member.classic() {
		return kerr.IllegalGeneration
	}
	return kerr.StaleMemberEpoch
}
