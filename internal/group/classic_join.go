package group

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/journal"
)

const (
	// From this version of JoinGroup a new member first fetches its id, so that
	// a client which keeps timing out leaves no trail of members behind.
	joinVersionIDRequired = 4
	// From this version a static leader that restarts can be told to lead
	// without assigning.
	joinVersionSkipAssignment = 9
)

// join admits a new member or takes a known one's new subscription. Unless it
// returns an error, it answers through reply, now or when the join phase ends.
func (g *classicGroup) join(s *journal.Step, client Client, req *kmsg.JoinGroupRequest, reply joinReply) error {
	instanceID := text(req.InstanceID)
	known := g.members[req.MemberID]
	if req.MemberID == "" {
		known = g.instances[instanceID]
	}
	if err := g.checkFit(req, known); err != nil {
		return err
	}
	switch {
	case req.MemberID == "" && known != nil:
		g.replaceStatic(s, known, client, req, reply)
	case req.MemberID == "" && instanceID != "":
		g.admit(s, g.m.memberID(instanceID), client, req, reply)
	case req.MemberID == "" && req.Version >= joinVersionIDRequired:
		id := g.m.memberID(client.ID)
		g.invite(s, id, millis(req.SessionTimeoutMillis))
		reply.Send(s, joinFailure(id, kerr.MemberIDRequired))
	case req.MemberID == "":
		g.admit(s, g.m.memberID(client.ID), client, req, reply)
	case instanceID == "" && g.withdrawInvitation(req.MemberID):
		g.admit(s, req.MemberID, client, req, reply)
	default:
		member, err := g.member(req.MemberID, instanceID)
		if err != nil {
			return err
		}
		g.rejoin(s, member, req, reply)
	}
	return nil
}

// checkFit refuses a join that shares no protocol with the members, or for
// which there is no room. known is the member that is joining again, if any.
func (g *classicGroup) checkFit(req *kmsg.JoinGroupRequest, known *classicMember) error {
	common := protocols(req.Protocols)
	size := common.size()
	for _, member := range g.members {
		if common = common.shared(member.protocols); member != known {
			size += member.protocols.size() + len(member.id) + len(member.instanceID) + len(member.clientID)
		}
	}
	switch {
	case known == nil && len(g.members) >= g.m.settings.maxClassicSize,
		req.MemberID == "" && len(g.invited) >= maxMembers,
		size > maxGroupBytes:
		return kerr.GroupMaxSizeReached
	case len(common) == 0, req.ProtocolType == "", len(g.members) > 0 && req.ProtocolType != g.protocolType:
		return kerr.InconsistentGroupProtocol
	}
	return nil
}

func (g *classicGroup) invite(s *journal.Step, id string, patience time.Duration) {
	timer := new(journal.Timer)
	g.invited[id] = timer
	g.m.timers.Set(timer, s.Now.Add(patience), func(s *journal.Step) {
		delete(g.invited, id)
		g.endJoinIfComplete(s)
	})
}

func (g *classicGroup) withdrawInvitation(id string) bool {
	timer, ok := g.invited[id]
	if ok {
		g.m.timers.Stop(timer)
		delete(g.invited, id)
	}
	return ok
}

func (g *classicGroup) admit(s *journal.Step, id string, client Client, req *kmsg.JoinGroupRequest, reply joinReply) {
	member := &classicMember{id: id, instanceID: text(req.InstanceID), clientID: client.ID, clientHost: client.Host}
	member.update(req)
	g.protocolType, g.newcomers = req.ProtocolType, true
	g.add(member)
	g.park(s, member, reply)
}

func (g *classicGroup) rejoin(s *journal.Step, member *classicMember, req *kmsg.JoinGroupRequest, reply joinReply) {
	// A member that asks again with nothing new has only missed the answer. The
	// leader of a stable group is different: it has seen the topics change.
	repeated := g.state == stateCompleting || g.state == stateStable && member.id != g.leader
	if repeated && member.protocols.equal(req.Protocols) {
		g.keepAlive(s, member)
		reply.Send(s, g.joinResponse(member))
		return
	}
	member.update(req)
	g.park(s, member, reply)
}

// replaceStatic gives a restarted static member a new id, which fences the
// process that held the old one. A stable group carries on without a rebalance.
func (g *classicGroup) replaceStatic(s *journal.Step, member *classicMember, client Client, req *kmsg.JoinGroupRequest, reply joinReply) {
	member.turnAway(s, kerr.FencedInstanceID)
	formerLeader := g.leader
	sameTopics := g.protocolType != consumerProtocolType ||
		sameSubscription(member.protocols.metadata(g.protocol), protocols(req.Protocols).metadata(g.protocol))
	g.remove(s, member)
	member.id, member.clientID, member.clientHost = g.m.memberID(member.instanceID), client.ID, client.Host
	member.update(req)
	g.add(member)
	if g.state != stateStable || g.electProtocol() != g.protocol || !sameTopics {
		g.park(s, member, reply)
		return
	}

	g.store(s)
	g.keepAlive(s, member)
	resp := g.joinResponse(member)
	if req.Version >= joinVersionSkipAssignment {
		resp.SkipAssignment = member.id == g.leader
	} else {
		// An older client would assign if it learned that it leads, and a
		// stable group would never hand that assignment out.
		resp.LeaderID, resp.Members = formerLeader, nil
	}
	reply.Send(s, resp)
}

func (member *classicMember) update(req *kmsg.JoinGroupRequest) {
	member.protocols = req.Protocols
	member.sessionTimeoutMs, member.rebalanceTimeoutMs = req.SessionTimeoutMillis, rebalanceTimeoutMs(req)
}

func rebalanceTimeoutMs(req *kmsg.JoinGroupRequest) int32 {
	if req.Version == 0 {
		return req.SessionTimeoutMillis
	}
	return req.RebalanceTimeoutMillis
}

// park holds a member's join until the others have joined too.
func (g *classicGroup) park(s *journal.Step, member *classicMember, reply joinReply) {
	member.turnAway(s, kerr.RebalanceInProgress)
	member.joining = reply
	g.keepAlive(s, member)
	g.rebalance(s)
}

// rebalance begins the join phase unless it is under way, and ends it if it can.
func (g *classicGroup) rebalance(s *journal.Step) {
	if g.state != statePreparing {
		wasEmpty := g.state == stateEmpty
		g.enter(s, statePreparing)
		for _, member := range sorted(g.members) {
			if member.syncing != nil {
				member.turnAway(s, kerr.RebalanceInProgress)
				g.keepAlive(s, member)
			}
		}
		if wasEmpty && g.m.settings.initialDelay > 0 {
			g.gather(s, s.Now.Add(g.rebalanceTimeout()))
		} else {
			g.m.timers.Set(&g.phase, s.Now.Add(g.rebalanceTimeout()), g.endJoin)
		}
	}
	g.endJoinIfComplete(s)
}

// gather holds a group's first rebalance for as long as members keep arriving,
// so that an application which is starting up rebalances once.
func (g *classicGroup) gather(s *journal.Step, limit time.Time) {
	g.gathering, g.newcomers = true, false
	wait := min(g.m.settings.initialDelay, limit.Sub(s.Now))
	g.m.timers.Set(&g.phase, s.Now.Add(wait), func(s *journal.Step) {
		if g.newcomers && s.Now.Before(limit) {
			g.gather(s, limit)
		} else {
			g.endJoin(s)
		}
	})
}

func (g *classicGroup) endJoinIfComplete(s *journal.Step) {
	if g.state != statePreparing || len(g.invited) > 0 || g.gathering && len(g.members) > 0 {
		return
	}
	for _, member := range g.members {
		if member.joining == nil {
			return
		}
	}
	g.endJoin(s)
}

// endJoin starts the next generation. Dynamic members that did not join are
// out; static ones keep their place until their session ends.
func (g *classicGroup) endJoin(s *journal.Step) {
	g.gathering = false
	g.m.timers.Stop(&g.phase)
	for _, member := range sorted(g.members) {
		if member.joining == nil && member.instanceID == "" {
			g.remove(s, member)
		}
	}
	if len(g.members) == 0 {
		g.generation++
		g.protocol = ""
		g.enter(s, stateEmpty)
		g.store(s)
		return
	}
	if !g.electLeader() {
		// Only absent static members are left. They will join or expire.
		g.m.timers.Set(&g.phase, s.Now.Add(max(g.rebalanceTimeout(), time.Second)), g.endJoin)
		return
	}
	g.generation++
	g.protocol = g.electProtocol()
	g.enter(s, stateCompleting)
	for _, member := range sorted(g.members) {
		member.synced = false
		if member.joining != nil {
			member.joining.Send(s, g.joinResponse(member))
			member.joining = nil
			g.keepAlive(s, member)
		}
	}
	g.m.timers.Set(&g.phase, s.Now.Add(g.rebalanceTimeout()), g.evictUnsynced)
}

// electLeader keeps the leader if it has joined, or else picks a member that has.
func (g *classicGroup) electLeader() bool {
	if leader := g.members[g.leader]; leader != nil && leader.joining != nil {
		return true
	}
	for id, member := range sorted(g.members) {
		if member.joining != nil {
			g.leader = id
			return true
		}
	}
	return false
}

// electProtocol lets each member vote for its favourite among the protocols
// that all support. The leader's order breaks a tie.
func (g *classicGroup) electProtocol() string {
	common := g.members[g.leader].protocols
	for _, member := range g.members {
		common = common.shared(member.protocols)
	}
	votes := map[string]int{}
	for _, member := range g.members {
		votes[member.protocols.shared(common)[0].Name]++
	}
	winner := common[0].Name
	for _, p := range common {
		if votes[p.Name] > votes[winner] {
			winner = p.Name
		}
	}
	return winner
}

func (g *classicGroup) joinResponse(to *classicMember) kmsg.JoinGroupResponse {
	resp := kmsg.JoinGroupResponse{
		Generation: g.generation, ProtocolType: new(g.protocolType), Protocol: new(g.protocol),
		LeaderID: g.leader, MemberID: to.id,
	}
	if to.id == g.leader {
		for id, member := range sorted(g.members) {
			resp.Members = append(resp.Members, kmsg.JoinGroupResponseMember{
				MemberID: id, InstanceID: nullable(member.instanceID), ProtocolMetadata: member.protocols.metadata(g.protocol),
			})
		}
	}
	return resp
}
