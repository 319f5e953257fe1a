package group

import (
	"bytes"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/journal"
)

// The states of a group, under the names that Kafka's tools show.
const (
	stateEmpty       = "Empty"
	stateStable      = "Stable"
	statePreparing   = "PreparingRebalance"  // classic: waiting for members to join
	stateCompleting  = "CompletingRebalance" // classic: waiting for the leader's assignment
	stateAssigning   = "Assigning"           // consumer: the target assignment is out of date
	stateReconciling = "Reconciling"         // consumer: some member is not at its target
)

// consumerProtocolType marks the classic groups whose members are consumers, and
// whose subscriptions and assignments the coordinator can therefore read.
const consumerProtocolType = "consumer"

type (
	joinReply = journal.Reply[kmsg.JoinGroupResponse]
	syncReply = journal.Reply[kmsg.SyncGroupResponse]
)

// classicGroup is a group under the classic protocol:
//
//	Empty -> PreparingRebalance -> CompletingRebalance -> Stable
//
// Any change of membership leads back to PreparingRebalance. The group is stored
// only when it becomes Stable or Empty, so a new coordinator resumes from there.
type classicGroup struct {
	m  *machine
	id string

	state        string
	stateSinceMs int64 // -1 if unknown
	generation   int32
	protocolType string
	protocol     string
	leader       string

	members   map[string]*classicMember
	instances map[string]*classicMember // static members by instance id
	// invited holds the member ids that were handed out and not yet used.
	invited map[string]*journal.Timer

	// phase limits the wait for joins, and then the wait for syncs.
	phase journal.Timer
	// gathering is set while a group that was empty waits for more members.
	gathering bool
	newcomers bool // someone joined during the current wait
}

type classicMember struct {
	id, instanceID       string
	clientID, clientHost string
	sessionTimeoutMs     int32
	rebalanceTimeoutMs   int32
	protocols            protocols
	assignment           []byte

	// While a request is parked the member cannot send heartbeats, so its
	// session timer is stopped and the group's phase timer stands in.
	joining joinReply
	syncing syncReply
	synced  bool // in the current generation
	session journal.Timer
}

// protocols are a member's assignors, most wanted first, each with its subscription.
type protocols []kmsg.JoinGroupRequestProtocol

func (ps protocols) index(name string) int {
	return slices.IndexFunc(ps, func(p kmsg.JoinGroupRequestProtocol) bool { return p.Name == name })
}

func (ps protocols) metadata(name string) []byte {
	if i := ps.index(name); i >= 0 {
		return ps[i].Metadata
	}
	return nil
}

func (ps protocols) equal(other protocols) bool {
	return slices.EqualFunc(ps, other, func(a, b kmsg.JoinGroupRequestProtocol) bool {
		return a.Name == b.Name && bytes.Equal(a.Metadata, b.Metadata)
	})
}

func (ps protocols) size() (total int) {
	for _, p := range ps {
		total += len(p.Name) + len(p.Metadata)
	}
	return total
}

// shared returns the protocols that other has too.
func (ps protocols) shared(other protocols) protocols {
	return slices.DeleteFunc(slices.Clone(ps), func(p kmsg.JoinGroupRequestProtocol) bool {
		return other.index(p.Name) < 0
	})
}

func newClassicGroup(m *machine, id string) *classicGroup {
	return &classicGroup{
		m: m, id: id, state: stateEmpty, stateSinceMs: -1,
		members:   map[string]*classicMember{},
		instances: map[string]*classicMember{},
		invited:   map[string]*journal.Timer{},
	}
}

func (g *classicGroup) resume(s *journal.Step) {
	for _, member := range sorted(g.members) {
		g.keepAlive(s, member)
	}
	if len(g.members) > 0 && g.leader == "" {
		g.rebalance(s)
	}
}

// dissolve turns away parked requests, stops all timers and deletes the group's record.
func (g *classicGroup) dissolve(s *journal.Step) {
	for _, member := range sorted(g.members) {
		member.turnAway(s, kerr.RebalanceInProgress)
		g.m.timers.Stop(&member.session)
	}
	for _, timer := range g.invited {
		g.m.timers.Stop(timer)
	}
	g.m.timers.Stop(&g.phase)
	if g.protocolType != "" {
		s.Delete(groupKey(recordClassicGroup, g.id))
	}
}

func (g *classicGroup) enter(s *journal.Step, state string) {
	g.state, g.stateSinceMs = state, s.NowMs
}

// member finds the sender of a request.
func (g *classicGroup) member(id, instanceID string) (*classicMember, error) {
	member := g.members[id]
	if instanceID != "" {
		member = g.instances[instanceID]
	}
	switch {
	case member == nil:
		return nil, kerr.UnknownMemberID
	case member.id != id:
		return nil, kerr.FencedInstanceID
	}
	return member, nil
}

// current is member for a request that must belong to the current generation.
func (g *classicGroup) current(id, instanceID string, generation int32) (*classicMember, error) {
	member, err := g.member(id, instanceID)
	if err == nil && generation != g.generation {
		return nil, kerr.IllegalGeneration
	}
	return member, err
}

func (g *classicGroup) add(member *classicMember) {
	g.members[member.id] = member
	if member.instanceID != "" {
		g.instances[member.instanceID] = member
	}
	if g.leader == "" {
		g.leader = member.id
	}
}

func (g *classicGroup) remove(s *journal.Step, member *classicMember) {
	member.turnAway(s, kerr.UnknownMemberID)
	g.m.timers.Stop(&member.session)
	delete(g.members, member.id)
	delete(g.instances, member.instanceID)
	if g.leader == member.id {
		g.leader = ""
	}
}

// turnAway fails the member's parked request, if it has one.
func (member *classicMember) turnAway(s *journal.Step, err error) {
	if member.joining != nil {
		member.joining.Send(s, joinFailure(member.id, err))
	}
	if member.syncing != nil {
		member.syncing.Send(s, syncFailure(err))
	}
	member.joining, member.syncing = nil, nil
}

// keepAlive starts a new session for a member that is not parked.
func (g *classicGroup) keepAlive(s *journal.Step, member *classicMember) {
	if member.joining != nil || member.syncing != nil {
		g.m.timers.Stop(&member.session)
		return
	}
	g.m.timers.Set(&member.session, s.Now.Add(millis(member.sessionTimeoutMs)), func(s *journal.Step) {
		g.remove(s, member)
		g.rebalance(s)
	})
}

func (g *classicGroup) rebalanceTimeout() (longest time.Duration) {
	for _, member := range g.members {
		longest = max(longest, millis(member.rebalanceTimeoutMs))
	}
	return longest
}

func (g *classicGroup) heartbeat(s *journal.Step, req *kmsg.HeartbeatRequest) error {
	member, err := g.current(req.MemberID, text(req.InstanceID), req.Generation)
	if err != nil {
		return err
	}
	g.keepAlive(s, member)
	if g.state == statePreparing {
		return kerr.RebalanceInProgress
	}
	return nil
}

// leave removes a member. An administrator may name a static one by instance id alone.
func (g *classicGroup) leave(s *journal.Step, id, instanceID string) error {
	if g.withdrawInvitation(id) {
		g.endJoinIfComplete(s)
		return nil
	}
	if static := g.instances[instanceID]; static != nil && id == "" {
		id = static.id
	}
	member, err := g.member(id, instanceID)
	if err != nil {
		return err
	}
	g.remove(s, member)
	g.rebalance(s)
	return nil
}

// admitCommit decides whether the sender may commit offsets now.
func (g *classicGroup) admitCommit(s *journal.Step, c *Commit) error {
	anonymous := c.Generation < 0 && c.MemberID == "" && c.InstanceID == ""
	switch {
	case c.Generation < 0 && g.state == stateEmpty, anonymous && c.Transaction != nil:
		return nil
	case anonymous:
		return kerr.UnknownMemberID
	}
	member, err := g.current(c.MemberID, c.InstanceID, c.Generation)
	switch {
	case err != nil, c.Transaction != nil:
		return err
	case g.state == stateCompleting:
		return kerr.RebalanceInProgress
	}
	g.keepAlive(s, member)
	return nil
}

// subscribedTopics returns what the members consume, if that can be known.
func (g *classicGroup) subscribedTopics() (topics map[string]bool, known bool) {
	if len(g.members) > 0 && g.protocolType != consumerProtocolType {
		return nil, false
	}
	topics = map[string]bool{}
	for _, member := range g.members {
		subscription, err := decodeSubscription(member.protocols[0].Metadata)
		if err != nil {
			return nil, false
		}
		for _, name := range subscription.Topics {
			topics[name] = true
		}
	}
	return topics, true
}

func joinFailure(memberID string, err error) kmsg.JoinGroupResponse {
	return kmsg.JoinGroupResponse{ErrorCode: errcode.Of(err), Generation: -1, MemberID: memberID}
}

func syncFailure(err error) kmsg.SyncGroupResponse {
	return kmsg.SyncGroupResponse{ErrorCode: errcode.Of(err)}
}
