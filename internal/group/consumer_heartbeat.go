package group

import (
	"cmp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/journal"
)

type (
	heartbeatRequest  = kmsg.ConsumerGroupHeartbeatRequest
	heartbeatResponse = kmsg.ConsumerGroupHeartbeatResponse
)

// maxSubscriptionBytes bounds the topic names that one member subscribes to.
const maxSubscriptionBytes = 4 << 20

// consumerHeartbeat serves the one request by which a member joins, follows its
// assignment and leaves. A field that is null has not changed. fresh is nil
// unless an unmatchedError has asked for it.
func (m *machine) consumerHeartbeat(s *journal.Step, client Client, req *heartbeatRequest, fresh *pattern) (heartbeatResponse, error) {
	err := m.checkHeartbeat(client, req)
	if err == nil && req.MemberEpoch >= epochJoin {
		err = m.checkMatched(s, req, fresh)
	}
	if err != nil {
		return heartbeatResponse{}, err
	}
	g, err := m.consumerGroup(s, req.Group, req.MemberEpoch == epochJoin)
	if err != nil {
		return heartbeatResponse{}, err
	}
	if req.MemberEpoch < 0 {
		return heartbeatResponse{MemberID: &req.MemberID, MemberEpoch: req.MemberEpoch}, g.leave(s, req)
	}

	owned := ownedPartitions(req)
	var member *consumerMember
	var isNew bool
	if req.MemberEpoch == epochJoin {
		member, isNew, err = g.enrol(s, cmp.Or(req.MemberID, m.newID()), text(req.InstanceID), false)
	} else {
		member, err = g.current(req, owned)
	}
	if err != nil {
		return heartbeatResponse{}, err
	}

	resubscribed := g.setProfile(s, member, member.updated(client, req))
	rematched := g.setPattern(s, member, fresh)
	g.refresh(s, isNew || resubscribed || rematched)
	changed := g.reconcile(s, member, owned)
	g.keepAlive(s, member)

	resp := heartbeatResponse{
		MemberID: new(member.id), MemberEpoch: member.epoch,
		HeartbeatIntervalMillis: int32(m.settings.consumerHeartbeat.Milliseconds()),
	}
	// A member that may have missed an answer sends every field again.
	resent := req.RebalanceTimeoutMillis != -1 && owned != nil
	if changed || resent || req.MemberEpoch == epochJoin {
		resp.Assignment = new(kmsg.ConsumerGroupHeartbeatResponseAssignment)
		for _, t := range member.assigned.byTopic() {
			resp.Assignment.Topics = append(resp.Assignment.Topics,
				kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic{TopicID: t.TopicID, Partitions: t.Partitions})
		}
	}
	return resp, nil
}

func (m *machine) checkHeartbeat(client Client, req *heartbeatRequest) error {
	if problem := heartbeatProblem(req); problem != "" {
		return errcode.New(kerr.InvalidRequest, "%s", problem)
	}
	// Some clients leave without repeating their instance id.
	if req.MemberEpoch == epochStaticAway && req.InstanceID == nil && !m.isStatic(req.Group, req.MemberID) {
		return errcode.New(kerr.InvalidRequest, "only a static member can leave for a while")
	}
	if req.ServerAssignor != nil && !slices.Contains(m.settings.assignors, *req.ServerAssignor) {
		return errcode.New(kerr.UnsupportedAssignor, "there is no assignor %q; this broker has %s",
			*req.ServerAssignor, strings.Join(m.settings.assignors, ", "))
	}
	return checkNames(client.ID, req.MemberID, text(req.InstanceID), text(req.RackID))
}

func (m *machine) isStatic(groupID, memberID string) bool {
	g := m.groups[groupID]
	return g != nil && g.consumer != nil && g.consumer.members[memberID] != nil && g.consumer.members[memberID].instanceID != ""
}

func heartbeatProblem(req *heartbeatRequest) string {
	joining := req.MemberEpoch == epochJoin
	size := 0
	for _, name := range req.SubscribedTopicNames {
		size += len(name) + 1
	}
	switch {
	case req.MemberID == "" && (req.Version >= 1 || !joining):
		return "the member id is empty"
	case req.InstanceID != nil && *req.InstanceID == "", req.RackID != nil && *req.RackID == "":
		return "an instance id or rack id may be null but not empty"
	case req.MemberEpoch < epochStaticAway:
		return "the member epoch is below -2"
	case joining && req.RebalanceTimeoutMillis < 0:
		return "a member that joins must give its rebalance timeout"
	case joining && (req.Topics == nil || len(req.Topics) > 0):
		return "a member that joins must give an empty list of partitions"
	case joining && req.SubscribedTopicNames == nil && req.SubscribedTopicRegex == nil:
		return "a member that joins must give topic names or a regular expression"
	case size > maxSubscriptionBytes:
		return "the subscribed topic names take more than 4 MiB"
	}
	return ""
}

// consumerGroup finds a group of the consumer protocol. For a member that is
// joining, it creates one or converts a classic one.
func (m *machine) consumerGroup(s *journal.Step, id string, joining bool) (*consumerGroup, error) {
	lookup := m.find
	if joining {
		lookup = m.create
	}
	g, err := lookup(id)
	switch {
	case err != nil:
		return nil, err
	case g.consumer != nil:
		return g.consumer, nil
	case !joining:
		return nil, errNotConsumerGroup(id)
	}
	err = m.upgrade(s, g)
	return g.consumer, err
}

func errNotConsumerGroup(id string) error {
	return errcode.New(kerr.GroupIDNotFound, "group %q uses the classic protocol", id)
}

func ownedPartitions(req *heartbeatRequest) assignment {
	if req.Topics == nil {
		return nil
	}
	owned := assignment{}
	for _, t := range req.Topics {
		for _, index := range t.Partitions {
			owned[partitionID{t.TopicID, index}] = 0
		}
	}
	return owned
}

// enrol finds or creates the member for a process that joins. A static member
// takes over its predecessor's place: by force if either speaks the classic
// protocol, and otherwise only if the predecessor has left.
func (g *consumerGroup) enrol(s *journal.Step, id, instanceID string, classic bool) (member *consumerMember, isNew bool, err error) {
	member, static := g.members[id], g.instances[instanceID]
	switch {
	case member != nil && member.instanceID != instanceID:
		return nil, false, errcode.New(kerr.InvalidRequest, "member %q has joined with another instance id", id)
	case member != nil && member.epoch != epochStaticAway:
		return member, false, nil
	case static != nil && static.epoch != epochStaticAway && !static.classic() && !classic:
		return nil, false, errcode.New(kerr.UnreleasedInstanceID, "instance id %q is in use by member %q", instanceID, static.id)
	case static != nil:
		g.rename(s, static, id)
		return static, false, nil
	case len(g.members) >= g.m.settings.maxConsumerSize:
		return nil, false, errcode.New(kerr.GroupMaxSizeReached, "group %q has its limit of %d members", g.id, len(g.members))
	}
	member = &consumerMember{id: id, profile: profile{instanceID: instanceID, rebalanceTimeoutMs: -1}}
	g.add(member)
	return member, true, nil
}

// current finds a member whose epoch must be up to date. The epoch before will
// do if the member has only missed an answer and claims nothing it should not have.
func (g *consumerGroup) current(req *heartbeatRequest, owned assignment) (*consumerMember, error) {
	member, err := g.member(req.MemberID, text(req.InstanceID))
	if err != nil || req.MemberEpoch == member.epoch {
		return member, err
	}
	if req.MemberEpoch < member.epoch && req.MemberEpoch == member.previousEpoch && owned != nil && owned.within(member.assigned) {
		return member, nil
	}
	return nil, errcode.New(kerr.FencedMemberEpoch,
		"the member is at epoch %d, not %d: it must give up its partitions and join again", member.epoch, req.MemberEpoch)
}

func (p profile) updated(client Client, req *heartbeatRequest) profile {
	p.clientID, p.clientHost = client.ID, client.Host
	p.protocols, p.sessionTimeoutMs = nil, 0
	p.rackID = *cmp.Or(req.RackID, &p.rackID)
	p.regex = *cmp.Or(req.SubscribedTopicRegex, &p.regex)
	p.assignor = *cmp.Or(req.ServerAssignor, &p.assignor)
	if req.RebalanceTimeoutMillis >= 0 {
		p.rebalanceTimeoutMs = req.RebalanceTimeoutMillis
	}
	if req.SubscribedTopicNames != nil {
		p.topics = distinct(req.SubscribedTopicNames)
	}
	return p
}

func (g *consumerGroup) leave(s *journal.Step, req *heartbeatRequest) error {
	member, err := g.member(req.MemberID, text(req.InstanceID))
	if err != nil {
		return err
	}
	if req.MemberEpoch == epochLeave {
		g.evict(s, member)
		return nil
	}
	g.release(member)
	member.epoch, member.revoking = epochStaticAway, nil
	g.hold(member)
	g.m.timers.Stop(&member.duty)
	g.storeAssignment(s, member)
	return nil
}
