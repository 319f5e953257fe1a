package group

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/journal"
)

// An application changes protocol by a rolling restart. The first member to use
// the consumer protocol upgrades the group, classicBridge serves the others
// meanwhile, and the last such member to leave downgrades it again.

// upgrade turns a classic group into a consumer group. Its generation becomes
// the epoch, so the members' next requests are valid.
func (m *machine) upgrade(s *journal.Step, g *group) error {
	old, upgraded := g.classic, newConsumerGroup(m, g.id)
	refuse := func(reason string) error {
		return errcode.New(kerr.GroupIDNotFound, "group %q has classic members and cannot be upgraded: %s", g.id, reason)
	}
	if len(old.members) > 0 {
		if !m.settings.mayUpgrade {
			return refuse("group.consumer.migration.policy forbids it")
		}
		if old.protocolType != consumerProtocolType {
			return refuse("they are not consumers")
		}
		upgraded.epoch, upgraded.targetEpoch = old.generation, old.generation
	}
	for id, classic := range old.members {
		sub, subErr := decodeSubscription(classic.protocols[0].Metadata)
		partitions, userData, err := decodeAssignment(classic.assignment)
		if subErr != nil || err != nil || len(userData) > 0 {
			return refuse("their assignor has a format of its own")
		}
		held := assignmentOf(partitions, m.topics, old.generation)
		upgraded.members[id] = &consumerMember{
			id: id, epoch: old.generation, previousEpoch: old.generation, assigned: held, target: held,
			profile: profile{
				instanceID: classic.instanceID, rackID: sub.Rack, clientID: classic.clientID, clientHost: classic.clientHost,
				topics: distinct(sub.Topics), rebalanceTimeoutMs: classic.rebalanceTimeoutMs,
				protocols: classic.protocols, sessionTimeoutMs: classic.sessionTimeoutMs,
			},
		}
	}

	g.dropMembership(s)
	g.consumer = upgraded
	upgraded.storeEpoch(s)
	for _, member := range sorted(upgraded.members) {
		upgraded.storeMember(s, member)
	}
	upgraded.storeTargetEpoch(s)
	upgraded.resume(s)
	return nil
}

// downgradeIfAllClassic gives a group back to its members' own assignor.
func (m *machine) downgradeIfAllClassic(s *journal.Step, g *group) {
	old, downgraded := g.consumer, newClassicGroup(m, g.id)
	if !m.settings.mayDowngrade || len(old.members) == 0 {
		return
	}
	size := 0
	for id, member := range sorted(old.members) {
		if size += member.protocols.size(); !member.classic() || size > maxGroupBytes {
			return
		}
		// The newest epoch in use spares most members the loss of their partitions.
		downgraded.generation = max(downgraded.generation, member.epoch)
		downgraded.add(&classicMember{
			id: id, instanceID: member.instanceID, clientID: member.clientID, clientHost: member.clientHost,
			sessionTimeoutMs: member.sessionTimeoutMs, rebalanceTimeoutMs: member.rebalanceTimeoutMs,
			protocols: member.protocols, assignment: encodeAssignment(member.assigned.named(m.topics), member.protocols),
		})
	}
	downgraded.protocolType, downgraded.protocol = consumerProtocolType, downgraded.electProtocol()

	g.dropMembership(s)
	g.classic = downgraded
	// With no leader it rebalances on resuming, here or under the next coordinator.
	downgraded.leader = ""
	downgraded.enter(s, stateStable)
	downgraded.store(s)
	downgraded.resume(s)
}

// classicBridge serves a consumer group's classic members. Each goes through
// its own join and sync, with no barrier and no leader, and its member epoch
// passes for the generation.
type classicBridge struct{ *consumerGroup }

func (g classicBridge) join(s *journal.Step, client Client, req *kmsg.JoinGroupRequest, reply joinReply) error {
	sub, err := decodeSubscription(req.Protocols[0].Metadata)
	if err != nil || req.ProtocolType != consumerProtocolType || !g.sharesProtocol(req.Protocols) {
		return kerr.InconsistentGroupProtocol
	}
	if protocols(req.Protocols).size() > maxSubscriptionBytes {
		return kerr.GroupMaxSizeReached
	}
	instanceID := text(req.InstanceID)
	id := cmp.Or(req.MemberID, g.m.memberID(cmp.Or(instanceID, client.ID)))
	switch {
	case req.MemberID == "" && instanceID == "" && req.Version >= joinVersionIDRequired:
		reply.Send(s, joinFailure(id, kerr.MemberIDRequired))
		return nil
	case req.MemberID != "" && instanceID != "":
		if _, err := g.member(id, instanceID); err != nil {
			return err
		}
	}
	member, isNew, err := g.enrol(s, id, instanceID, true)
	if err != nil {
		return err
	}

	resubscribed := g.setProfile(s, member, profile{
		instanceID: instanceID, rackID: sub.Rack, clientID: client.ID, clientHost: client.Host,
		topics: distinct(sub.Topics), rebalanceTimeoutMs: rebalanceTimeoutMs(req),
		protocols: req.Protocols, sessionTimeoutMs: req.SessionTimeoutMillis,
	})
	g.refresh(s, isNew || resubscribed)
	g.reconcile(s, member, assignmentOf(sub.Owned, g.m.topics, 0))
	g.keepAlive(s, member)
	g.setDuty(s, member) // to sync
	reply.Send(s, kmsg.JoinGroupResponse{
		Generation: member.epoch, ProtocolType: new(consumerProtocolType), Protocol: new(req.Protocols[0].Name), MemberID: id,
	})
	// This may have been a static member, the last to go back to the classic protocol.
	g.m.downgradeIfAllClassic(s, g.m.groups[g.id])
	return nil
}

// sharesProtocol keeps the classic members able to agree after a downgrade.
func (g classicBridge) sharesProtocol(offered protocols) bool {
	for _, member := range g.members {
		if member.classic() {
			offered = offered.shared(member.protocols)
		}
	}
	return len(offered) > 0
}

func (g classicBridge) current(id, instanceID string, generation int32) (*consumerMember, error) {
	member, err := g.member(id, instanceID)
	switch {
	case err != nil:
		return nil, err
	case !member.classic():
		return nil, kerr.UnknownMemberID
	case generation != member.epoch:
		return nil, kerr.IllegalGeneration
	}
	return member, nil
}

func (g classicBridge) sync(s *journal.Step, req *kmsg.SyncGroupRequest, reply syncReply) error {
	member, err := g.current(req.MemberID, text(req.InstanceID), req.Generation)
	if err != nil {
		return err
	}
	if member.epoch < g.epoch && member.progress != progressRevoking {
		return kerr.RebalanceInProgress
	}
	g.m.timers.Stop(&member.duty)
	g.keepAlive(s, member)
	reply.Send(s, kmsg.SyncGroupResponse{
		ProtocolType: new(consumerProtocolType), Protocol: new(member.protocols[0].Name),
		MemberAssignment: encodeAssignment(member.assigned.named(g.m.topics), member.protocols),
	})
	return nil
}

// heartbeat sends a member to join again whenever that would take it further.
func (g classicBridge) heartbeat(s *journal.Step, req *kmsg.HeartbeatRequest) error {
	member, err := g.current(req.MemberID, text(req.InstanceID), req.Generation)
	if err != nil {
		return err
	}
	g.keepAlive(s, member)
	g.refresh(s, false)
	allReleased := member.progress == progressWaiting && g.takeFree(member, assignment{}) == progressSettled
	if member.epoch == g.epoch && member.progress != progressRevoking && !allReleased {
		return nil
	}
	if !member.duty.Running() {
		g.setDuty(s, member) // to join
	}
	return kerr.RebalanceInProgress
}

// leave also serves administrators, who remove members of either protocol with it.
func (g classicBridge) leave(s *journal.Step, id, instanceID string) error {
	if static := g.instances[instanceID]; static != nil && id == "" {
		id = static.id
	}
	member, err := g.member(id, instanceID)
	if err == nil {
		g.evict(s, member)
	}
	return err
}
