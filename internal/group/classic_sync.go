package group

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/journal"
)

// sync hands a member its assignment, once the leader has sent them all. Unless
// it returns an error, it answers through reply.
func (g *classicGroup) sync(s *journal.Step, req *kmsg.SyncGroupRequest, reply syncReply) error {
	member, err := g.current(req.MemberID, text(req.InstanceID), req.Generation)
	switch {
	case err != nil:
		return err
	case req.ProtocolType != nil && *req.ProtocolType != g.protocolType, req.Protocol != nil && *req.Protocol != g.protocol:
		return kerr.InconsistentGroupProtocol
	case g.state == statePreparing:
		return kerr.RebalanceInProgress
	case assignmentBytes(req) > maxGroupBytes:
		return kerr.GroupMaxSizeReached
	}

	member.turnAway(s, kerr.RebalanceInProgress)
	member.syncing, member.synced = reply, true
	switch {
	case g.state == stateStable:
		g.answerSync(s, member)
	case member.id == g.leader:
		g.assign(s, req.GroupAssignment)
	default:
		g.keepAlive(s, member)
	}
	return nil
}

func assignmentBytes(req *kmsg.SyncGroupRequest) (total int) {
	for _, a := range req.GroupAssignment {
		total += len(a.MemberAssignment)
	}
	return total
}

func (g *classicGroup) assign(s *journal.Step, assignments []kmsg.SyncGroupRequestGroupAssignment) {
	for _, member := range g.members {
		member.assignment = nil
	}
	for _, a := range assignments {
		if member := g.members[a.MemberID]; member != nil {
			member.assignment = a.MemberAssignment
		}
	}
	g.enter(s, stateStable)
	g.store(s)
	for _, member := range sorted(g.members) {
		if member.syncing != nil {
			g.answerSync(s, member)
		}
	}
}

func (g *classicGroup) answerSync(s *journal.Step, member *classicMember) {
	member.syncing.Send(s, kmsg.SyncGroupResponse{
		ProtocolType: new(g.protocolType), Protocol: new(g.protocol), MemberAssignment: member.assignment,
	})
	member.syncing = nil
	g.keepAlive(s, member)
}

// evictUnsynced removes the members that joined and never asked for their
// assignment. Heartbeats alone must not let them sit on partitions.
func (g *classicGroup) evictUnsynced(s *journal.Step) {
	before := len(g.members)
	for _, member := range sorted(g.members) {
		if !member.synced {
			g.remove(s, member)
		}
	}
	if len(g.members) < before {
		g.rebalance(s)
	}
}
