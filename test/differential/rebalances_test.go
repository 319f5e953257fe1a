//go:build interop

package differential

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/test/harness"
)

// playRebalances has members of a classic group come and go, and looks at the
// group in each phase of every rebalance. The first member stays, because a
// broker is free to choose its successor as leader.
func playRebalances(s *session) {
	group, topic := s.prefix+"group", s.createTopic("t", 2)
	var members []*waitingMember
	for range 5 {
		if len(members) > 1 && s.IntN(3) == 0 {
			leaving := 1 + s.IntN(len(members)-1)
			request := versioned(s, kmsg.NewPtrLeaveGroupRequest(), 0)
			request.Group, request.MemberID = group, members[leaving].id
			request.Members = []kmsg.LeaveGroupRequestMember{{MemberID: request.MemberID}}
			s.ask(request)
			members = slices.Delete(members, leaving, leaving+1)
		} else {
			newcomer := &waitingMember{member: &member{session: s, group: group, topic: topic}, own: harness.Dial(s.t, s.node.Addr)}
			newcomer.id = s.ask(newcomer.joinRequest()).(*kmsg.JoinGroupResponse).MemberID
			members = append(members, newcomer)
			newcomer.begin(newcomer.joinRequest())
			newcomer.awaitMembers(len(members))
		}
		rebalance(s, members)
	}
}

func rebalance(s *session, members []*waitingMember) {
	leader := members[0]
	look := func() {
		leader.heartbeat()
		s.commitOffset(leader.group, leader.id, leader.generation, place{leader.topic, 0})
		s.describeGroup(leader.group)
	}
	look()

	var assignments []kmsg.SyncGroupRequestGroupAssignment
	for _, m := range members {
		if m.pending == nil {
			m.begin(m.joinRequest())
		}
	}
	for i, m := range members {
		m.generation = m.finish().(*kmsg.JoinGroupResponse).Generation
		if s.IntN(5) > 0 { // The leader may leave a member out.
			assignments = append(assignments, kmsg.SyncGroupRequestGroupAssignment{MemberID: m.id, MemberAssignment: fmt.Append(nil, "share ", i)})
		}
	}
	look()

	for _, m := range slices.Backward(members) {
		request := versioned(s, kmsg.NewPtrSyncGroupRequest(), 0)
		request.Group, request.MemberID, request.Generation = m.group, m.id, m.generation
		request.ProtocolType, request.Protocol = new("consumer"), new("range")
		if m == leader {
			request.GroupAssignment = assignments
		}
		m.begin(request)
	}
	for _, m := range members {
		m.finish()
	}
	look()
}

// A waitingMember has a connection of its own, on which a request can wait for the other members'.
type waitingMember struct {
	*member
	own     *harness.Conn
	pending kmsg.Request
}

func (m *waitingMember) joinRequest() kmsg.Request {
	// From version 4 a member learns its id before it waits.
	request := versioned(m.session, kmsg.NewPtrJoinGroupRequest(), 4)
	request.Group, request.MemberID, request.ProtocolType = m.group, m.id, "consumer"
	request.SessionTimeoutMillis, request.RebalanceTimeoutMillis = 600_000, 600_000
	subscription := kmsg.ConsumerMemberMetadata{Topics: []string{m.topic}, UserData: m.noise(2)}
	for _, name := range []string{"range", fmt.Sprint("own", m.Uint32())} {
		request.Protocols = append(request.Protocols, kmsg.JoinGroupRequestProtocol{Name: name, Metadata: subscription.AppendTo(nil)})
	}
	return request
}

func (m *waitingMember) begin(request kmsg.Request) {
	m.own.Send(request)
	m.pending = request
}

func (m *waitingMember) finish() kmsg.Response {
	response, err := m.own.Receive(m.pending)
	harness.Check(m.t, err)
	m.record(m.pending, response)
	m.pending = nil
	return response
}

func (m *waitingMember) awaitMembers(count int) {
	harness.Eventually(m.t, func() error {
		described := m.askQuietly(&kmsg.DescribeGroupsRequest{Groups: []string{m.group}}).(*kmsg.DescribeGroupsResponse)
		// A first member waits for nobody, but Kafka ends its join a moment later.
		if g := described.Groups[0]; len(g.Members) != count || count == 1 && g.State != "CompletingRebalance" {
			return fmt.Errorf("%d of %d members have joined, and the group is in %s", len(g.Members), count, g.State)
		}
		return nil
	})
}
