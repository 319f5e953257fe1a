package group

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/journal"
)

// maxProtocols bounds the assignors that one member offers.
const maxProtocols = 64

// classicServer answers the classic protocol's requests. A consumer group does
// so too, for the members that have not been upgraded yet.
type classicServer interface {
	join(s *journal.Step, client Client, req *kmsg.JoinGroupRequest, reply joinReply) error
	sync(s *journal.Step, req *kmsg.SyncGroupRequest, reply syncReply) error
	heartbeat(s *journal.Step, req *kmsg.HeartbeatRequest) error
	leave(s *journal.Step, memberID, instanceID string) error
}

func (g *group) classicServer() classicServer {
	if g.consumer != nil {
		return classicBridge{g.consumer}
	}
	return g.classic
}

func (m *machine) join(s *journal.Step, client Client, req *kmsg.JoinGroupRequest, reply joinReply) error {
	if err := m.checkJoin(client, req); err != nil {
		return err
	}
	g, err := m.create(req.Group)
	if err != nil {
		return err
	}
	if g.consumer != nil && g.empty() {
		g.dropMembership(s)
		g.classic = newClassicGroup(m, g.id)
	}
	return g.classicServer().join(s, client, req, reply)
}

func (m *machine) checkJoin(client Client, req *kmsg.JoinGroupRequest) error {
	session := millis(req.SessionTimeoutMillis)
	switch {
	case session < m.settings.minSession || session > m.settings.maxSession:
		return kerr.InvalidSessionTimeout
	case req.MemberID != "" && m.groups[req.Group] == nil:
		return kerr.UnknownMemberID
	case req.ProtocolType == "" || len(req.Protocols) == 0 || len(req.Protocols) > maxProtocols:
		return kerr.InconsistentGroupProtocol
	}
	names := []string{client.ID, req.MemberID, text(req.InstanceID), req.ProtocolType}
	for _, p := range req.Protocols {
		names = append(names, p.Name)
	}
	return checkNames(names...)
}

func (m *machine) sync(s *journal.Step, req *kmsg.SyncGroupRequest, reply syncReply) error {
	g := m.groups[req.Group]
	if g == nil {
		return kerr.UnknownMemberID
	}
	return g.classicServer().sync(s, req, reply)
}

func (m *machine) heartbeat(s *journal.Step, req *kmsg.HeartbeatRequest) error {
	g := m.groups[req.Group]
	if g == nil {
		return kerr.UnknownMemberID
	}
	return g.classicServer().heartbeat(s, req)
}

func (m *machine) leave(s *journal.Step, groupID string, member kmsg.LeaveGroupRequestMember) error {
	g := m.groups[groupID]
	if g == nil {
		return kerr.UnknownMemberID
	}
	return g.classicServer().leave(s, member.MemberID, text(member.InstanceID))
}
