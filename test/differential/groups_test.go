//go:build interop

package differential

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A member is the only one of its group, so that no request waits for another.
type member struct {
	*session
	group, topic string
	id           string
	instance     *string
	generation   int32
}

func (s *session) newMember() *member {
	return &member{session: s, group: s.prefix + "group", topic: s.createTopic("t", 2), instance: pick(s, nil, nil, new("static"))}
}

func (m *member) anyID() string { return mostly(m.session, m.id, "stranger") }

func (m *member) anyGeneration() int32 {
	return mostly(m.session, m.generation, m.generation+1, m.generation-1)
}

// adminStep is something that is done to a group, or by it, under either protocol.
func (m *member) adminStep() {
	at := place{m.topic, 0}
	pick(m.session,
		func() { m.commitOffset(m.group, m.anyID(), m.anyGeneration(), at) },
		func() { m.commitOffset(m.group, m.anyID(), m.anyGeneration(), at) },
		func() { m.commitOffset(m.group, "", noGeneration, at) },
		func() { m.fetchOffsets(m.group, m.topic) },
		func() { m.deleteOffset(m.group, at) },
		func() { m.deleteGroup(m.group) },
		func() { m.describeGroup(m.group) },
		m.describeConsumerGroup, m.listGroups,
	)()
}

func playClassicGroup(s *session) {
	m := s.newMember()
	s.play(m.join, m.join, m.sync, m.sync, m.heartbeat, m.heartbeat, m.leave, m.adminStep, m.adminStep, m.adminStep)
}

func (m *member) join() {
	request := versioned(m.session, kmsg.NewPtrJoinGroupRequest(), m.oldestFor(5))
	request.Group, request.MemberID, request.InstanceID = mostly(m.session, m.group, m.group, ""), m.anyID(), m.instance
	request.SessionTimeoutMillis, request.RebalanceTimeoutMillis = mostly[int32](m.session, 600_000, 600_000, 1, 1<<30), 600_000
	request.ProtocolType = mostly(m.session, "consumer", "consumer", "connect", "")
	subscription := kmsg.ConsumerMemberMetadata{Topics: []string{mostly(m.session, m.topic, "other")}}
	request.Protocols = []kmsg.JoinGroupRequestProtocol{{Name: mostly(m.session, "range", "sticky"), Metadata: subscription.AppendTo(nil)}}
	if m.instance != nil && m.IntN(3) == 0 {
		request.MemberID = "" // as after a restart
	}
	response := m.ask(request).(*kmsg.JoinGroupResponse)
	if response.ErrorCode == kerr.MemberIDRequired.Code {
		request.MemberID = response.MemberID
		response = m.ask(request).(*kmsg.JoinGroupResponse)
	}
	if response.ErrorCode == 0 {
		m.id, m.generation = response.MemberID, response.Generation
	}
}

// oldestFor returns the version from which a request can name a static member, if this is one.
func (m *member) oldestFor(static int16) int16 {
	if m.instance != nil {
		return static
	}
	return 0
}

func (m *member) sync() {
	request := versioned(m.session, kmsg.NewPtrSyncGroupRequest(), m.oldestFor(3))
	request.Group, request.MemberID, request.InstanceID, request.Generation = m.group, m.anyID(), m.instance, m.anyGeneration()
	request.ProtocolType, request.Protocol = mostly(m.session, new("consumer"), nil), mostly(m.session, new("range"), nil, new("sticky"))
	assignment := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: m.topic, Partitions: []int32{0, 1}}}}
	request.GroupAssignment = mostly(m.session, []kmsg.SyncGroupRequestGroupAssignment{{MemberID: m.id, MemberAssignment: assignment.AppendTo(nil)}}, nil)
	m.ask(request)
}

func (m *member) heartbeat() {
	request := versioned(m.session, kmsg.NewPtrHeartbeatRequest(), m.oldestFor(3))
	request.Group, request.MemberID, request.InstanceID, request.Generation = m.group, m.anyID(), m.instance, m.anyGeneration()
	m.ask(request)
}

func (m *member) leave() {
	request := versioned(m.session, kmsg.NewPtrLeaveGroupRequest(), m.oldestFor(3))
	request.Group, request.MemberID = m.group, m.anyID()
	request.Members = []kmsg.LeaveGroupRequestMember{{MemberID: request.MemberID, InstanceID: m.instance}}
	m.ask(request)
	if request.MemberID == m.id {
		m.id = ""
	}
}

// The member epochs that join and leave a group of the consumer protocol.
const (
	joinEpoch        = 0
	leaveEpoch       = -1
	staticLeaveEpoch = -2
)

func playConsumerGroup(s *session) {
	m := s.newMember()
	m.id = s.prefix + "member"
	var owned []kmsg.ConsumerGroupHeartbeatRequestTopic
	beat := func(epoch int32) {
		request := kmsg.NewPtrConsumerGroupHeartbeatRequest()
		request.Version, request.Group, request.MemberID, request.MemberEpoch, request.InstanceID = 1, m.group, m.id, epoch, m.instance
		if epoch == joinEpoch {
			request.RebalanceTimeoutMillis = mostly[int32](s, 600_000, 600_000, -1)
			request.SubscribedTopicNames = mostly(s, []string{m.topic}, nil, []string{"missing"})
			request.ServerAssignor = pick(s, nil, mostly(s, new("range"), new("unheard")))
			request.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
		} else {
			request.MemberID, request.Topics = m.anyID(), owned
			request.SubscribedTopicNames = mostly(s, nil, []string{m.topic}, []string{"missing"})
		}
		response := s.ask(request).(*kmsg.ConsumerGroupHeartbeatResponse)
		if response.ErrorCode == 0 {
			m.generation = max(response.MemberEpoch, joinEpoch)
		}
		if response.Assignment != nil {
			owned = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
			for _, assigned := range response.Assignment.Topics {
				owned = append(owned, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: assigned.TopicID, Partitions: assigned.Partitions})
			}
		}
	}
	usual := func() { beat(mostly(s, m.generation, m.generation+1, joinEpoch)) }
	s.play(usual, usual, usual, usual, func() { beat(pick[int32](s, leaveEpoch, staticLeaveEpoch)) }, m.adminStep, m.adminStep, m.adminStep)
}

func (m *member) describeConsumerGroup() {
	request := versioned(m.session, kmsg.NewPtrConsumerGroupDescribeRequest(), 0)
	request.Groups = []string{m.group}
	m.ask(request)
}
