package group

import (
	"cmp"
	"errors"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/journal"
	"github.com/winnow/winnow/internal/journal/journaltest"
	"github.com/winnow/winnow/internal/meta"
)

// TestScripts plays the rebalances in testdata. Each client is named by the
// script, and remembers its member id and its generation or epoch.
func TestScripts(t *testing.T) {
	journaltest.Scripts(t, func(t *testing.T) func(*journaltest.Command) {
		p := &player{world: newWorld(t), clients: map[string]*scriptClient{}}
		commands := map[string]func(*scriptClient){
			"set": p.set, "topic": p.topic, "join": p.join, "sync": p.sync, "heartbeat": p.heartbeat, "leave": p.leave,
			"beat": p.beat, "commit": p.commit, "marker": p.marker, "fetch": p.fetch,
			"describe": p.describe, "delete": p.delete, "delete-offsets": p.deleteOffsets,
		}
		return func(c *journaltest.Command) {
			if p.c = c; p.Run(c) {
				return
			}
			if p.clients[c.Subject] == nil || c.Has("new") {
				p.clients[c.Subject] = &scriptClient{name: c.Subject, generation: -1}
			}
			client := p.clients[c.Subject]
			client.instance = c.Text("instance", client.instance)
			commands[c.Name](client)
		}
	})
}

type player struct {
	*world
	c       *journaltest.Command
	clients map[string]*scriptClient
}

type scriptClient struct {
	name, id, instance string
	generation         int32
}

// partitions reads an option such as a-0,a-1.
func (p *player) partitions(option string) (partitions []meta.TopicPartition) {
	for _, item := range p.c.List(option, "") {
		name, index, _ := strings.Cut(item, "-")
		partitions = append(partitions, meta.TopicPartition{Topic: name, Partition: int32(index[0] - '0')})
	}
	return partitions
}

func (p *player) set(*scriptClient) {
	p.settings.initialDelay = millis(p.c.Int("initial-delay-ms", 0))
	p.settings.maxClassicSize = int(p.c.Int("max-size", maxMembers))
	p.settings.maxConsumerSize = p.settings.maxClassicSize
	p.settings.mayUpgrade = !p.c.Has("no-upgrade")
	p.Machine.settings = p.settings
}

func (p *player) topic(*scriptClient) { p.setTopic(p.c.Subject, p.c.Int("partitions", 1)) }

func (p *player) join(client *scriptClient) {
	req := &kmsg.JoinGroupRequest{
		Version: int16(p.c.Int("v", 9)), Group: testGroup, MemberID: client.id, InstanceID: nullable(client.instance),
		SessionTimeoutMillis: p.c.Int("session-ms", 10_000), RebalanceTimeoutMillis: 60_000, ProtocolType: p.c.Text("type", "consumer"),
	}
	for _, name := range p.c.List("protocols", "range") {
		req.Protocols = append(req.Protocols, kmsg.JoinGroupRequestProtocol{Name: name, Metadata: subscribe(p.c.List("topics", "a"), p.partitions("owned"))})
	}
	p.world.join(client.name, req, func(resp kmsg.JoinGroupResponse) {
		err := kerr.ErrorForCode(resp.ErrorCode)
		switch {
		case errors.Is(err, kerr.MemberIDRequired) && !p.c.Has("once"):
			client.id = resp.MemberID
			p.join(client)
		case err != nil:
			p.c.Printf("%s: join %s", client.name, journaltest.Outcome(err))
		default:
			client.id, client.generation = resp.MemberID, resp.Generation
			var members []string
			for _, member := range resp.Members {
				members = append(members, member.MemberID)
			}
			if resp.SkipAssignment {
				members = append(members, "(skip assignment)")
			}
			p.c.Printf("%s: joined as %s, generation %d, %s, leader %q %v", client.name, client.id, resp.Generation, *resp.Protocol, resp.LeaderID, members)
		}
	})
}

// sync takes the leader's assignments as options named after the clients.
func (p *player) sync(client *scriptClient) {
	req := &kmsg.SyncGroupRequest{Group: testGroup, MemberID: client.id, InstanceID: nullable(client.instance), Generation: client.generation}
	for name, other := range p.clients {
		if partitions := p.partitions(name); partitions != nil {
			req.GroupAssignment = append(req.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: other.id, MemberAssignment: handOut(partitions)})
		}
	}
	p.world.sync(req, func(resp kmsg.SyncGroupResponse) {
		partitions, _, _ := decodeAssignment(resp.MemberAssignment)
		p.c.Printf("%s: sync %s %v", client.name, journaltest.Outcome(kerr.ErrorForCode(resp.ErrorCode)), partitions)
	})
}

func (p *player) report(event func(*machine, *journal.Step) error) {
	p.c.Printf("%s", journaltest.Outcome(p.try(event)))
}

func (p *player) reportEach(event func(*machine, *journal.Step) ([]error, error)) {
	p.report(func(m *machine, s *journal.Step) error {
		errs, err := event(m, s)
		return errors.Join(append(errs, err)...)
	})
}

func (p *player) heartbeat(client *scriptClient) {
	p.report(func(m *machine, s *journal.Step) error {
		return m.heartbeat(s, &kmsg.HeartbeatRequest{
			Group: testGroup, MemberID: client.id, InstanceID: nullable(client.instance), Generation: p.c.Int("generation", client.generation),
		})
	})
}

func (p *player) leave(client *scriptClient) {
	p.report(func(m *machine, s *journal.Step) error {
		return m.leave(s, testGroup, kmsg.LeaveGroupRequestMember{MemberID: client.id, InstanceID: nullable(client.instance)})
	})
}

func (p *player) beat(client *scriptClient) {
	req := kmsg.NewPtrConsumerGroupHeartbeatRequest()
	client.id = cmp.Or(client.id, client.name)
	req.Version, req.Group, req.MemberID, req.InstanceID = 1, testGroup, client.id, nullable(client.instance)
	req.MemberEpoch = p.c.Int("epoch", max(client.generation, 0))
	req.SubscribedTopicRegex, req.ServerAssignor = nullable(p.c.Text("regex", "")), nullable(p.c.Text("assignor", ""))
	joining := req.MemberEpoch == epochJoin
	if joining {
		req.RebalanceTimeoutMillis = 20_000
	}
	if joining || p.c.Has("topics") {
		req.SubscribedTopicNames = p.c.List("topics", "a")
	}
	if joining || p.c.Has("owned") {
		req.Topics = p.claim(p.partitions("owned"))
	}
	resp, assigned, err := p.world.beat(client.name, req)
	switch {
	case err != nil:
		p.c.Printf("%s", journaltest.Outcome(err))
		return
	case assigned == nil:
		p.c.Printf("epoch %d", resp.MemberEpoch)
	case p.c.Has("count"):
		p.c.Printf("epoch %d with %d partitions", resp.MemberEpoch, len(assigned))
	default:
		p.c.Printf("epoch %d %v", resp.MemberEpoch, assigned)
	}
	client.generation = resp.MemberEpoch
}

func (p *player) commit(client *scriptClient) {
	commit := &Commit{
		Group: testGroup, MemberID: client.id, InstanceID: client.instance, Generation: p.c.Int("generation", client.generation),
		KnowsEpochs: !p.c.Has("old"), RetentionMs: int64(p.c.Int("retention-ms", -1)),
	}
	if p.c.Has("producer") {
		commit.Transaction = &Transaction{Producer: journal.Producer{ID: int64(p.c.Int("producer", 0))}}
	}
	for _, tp := range p.partitions("to") {
		note := strings.Repeat("x", int(p.c.Int("note-bytes", 0)))
		commit.Offsets = append(commit.Offsets, Committed{TopicPartition: tp, Offset: batch.Offset(p.c.Int("offset", 1)), Metadata: note})
	}
	p.reportEach(func(m *machine, s *journal.Step) ([]error, error) { return m.commit(s, commit) })
}

func (p *player) marker(*scriptClient) {
	p.EndTransaction(int64(p.c.Int("producer", 0)), p.c.Subject == "commit")
}

func (p *player) fetch(*scriptClient) {
	fetched, err := p.Machine.fetch(&Fetch{Group: testGroup, MemberEpoch: -1, Partitions: p.partitions("of"), RequireStable: p.c.Has("stable")})
	for _, f := range fetched {
		p.c.Printf("%s at %d, %s", f.TopicPartition, f.Offset, journaltest.Outcome(f.Err))
	}
	if len(fetched) == 0 {
		p.c.Printf("no offsets, %s", journaltest.Outcome(err))
	}
}

func (p *player) describe(*scriptClient) {
	g := p.Machine.groups[testGroup]
	if g == nil {
		p.c.Printf("no group")
		return
	}
	summary := g.summary()
	p.c.Printf("%s %s %s", summary.Type, summary.State, summary.Protocol)
	for _, member := range summary.Members {
		p.c.Printf("%s %v", member.ID, member.Assignment)
	}
}

func (p *player) delete(*scriptClient) {
	p.report(func(m *machine, s *journal.Step) error { return m.deleteGroup(s, testGroup) })
}

func (p *player) deleteOffsets(*scriptClient) {
	p.reportEach(func(m *machine, s *journal.Step) ([]error, error) {
		return m.deleteOffsets(s, testGroup, p.partitions("of"))
	})
}
