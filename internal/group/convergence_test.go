package group

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/winnow/winnow/internal/journal"
	"github.com/winnow/winnow/internal/meta"
)

// simulated is a well-behaved consumer of either protocol. The classic kind
// rebalances eagerly, and as leader deals the partitions out in turn.
type simulated struct {
	name, id   string
	classic    bool
	topics     []string
	generation int32
	owned      []meta.TopicPartition
	next       string // the classic request that is due; empty while one is parked
	deal       []kmsg.SyncGroupRequestGroupAssignment
}

// poll sends the consumer's next request. A lossy poll loses the answer.
func (c *simulated) poll(w *world, lossy bool) {
	switch {
	case !c.classic:
		c.beat(w, lossy)
	case c.next == "join":
		c.join(w)
	case c.next == "sync":
		c.next = ""
		w.sync(&kmsg.SyncGroupRequest{Group: testGroup, MemberID: c.id, Generation: c.generation, GroupAssignment: c.deal}, func(resp kmsg.SyncGroupResponse) {
			if c.next = "join"; resp.ErrorCode == 0 {
				c.next = "heartbeat"
				c.owned, _, _ = decodeAssignment(resp.MemberAssignment)
			}
		})
	case c.next == "heartbeat":
		req := &kmsg.HeartbeatRequest{Group: testGroup, MemberID: c.id, Generation: c.generation}
		if w.try(func(m *machine, s *journal.Step) error { return m.heartbeat(s, req) }) != nil {
			c.next = "join"
		}
	}
}

func (c *simulated) beat(w *world, lossy bool) {
	resp, assigned, err := w.beat(c.name, &heartbeatRequest{
		Version: 1, Group: testGroup, MemberID: c.name, MemberEpoch: c.generation, RebalanceTimeoutMillis: 60_000,
		SubscribedTopicNames: c.topics, Topics: w.claim(c.owned),
	})
	switch {
	case lossy:
	case err != nil:
		c.generation, c.owned = 0, nil
	default:
		c.generation, c.owned = resp.MemberEpoch, assigned
	}
}

func (c *simulated) join(w *world) {
	c.next, c.owned = "", nil
	w.join(c.name, &kmsg.JoinGroupRequest{
		Version: 9, Group: testGroup, MemberID: c.id, SessionTimeoutMillis: 10_000, RebalanceTimeoutMillis: 60_000,
		ProtocolType: consumerProtocolType, Protocols: protocols{{Name: "deal", Metadata: subscribe(c.topics, nil)}},
	}, func(resp kmsg.JoinGroupResponse) {
		c.next, c.id, c.generation, c.deal = "join", resp.MemberID, resp.Generation, deal(w, resp.Members)
		switch resp.ErrorCode {
		case 0:
			c.next = "sync"
		case kerr.UnknownMemberID.Code:
			c.id = ""
		}
	})
}

func deal(w *world, members []kmsg.JoinGroupResponseMember) (dealt []kmsg.SyncGroupRequestGroupAssignment) {
	hands := map[string][]meta.TopicPartition{}
	for name, t := range w.topics {
		takers := slices.DeleteFunc(slices.Clone(members), func(m kmsg.JoinGroupResponseMember) bool {
			sub, _ := decodeSubscription(m.ProtocolMetadata)
			return !slices.Contains(sub.Topics, name)
		})
		for i := 0; len(takers) > 0 && i < int(t.partitions); i++ {
			id := takers[i%len(takers)].MemberID
			hands[id] = append(hands[id], meta.TopicPartition{Topic: name, Partition: int32(i)})
		}
	}
	for id, hand := range hands {
		dealt = append(dealt, kmsg.SyncGroupRequestGroupAssignment{MemberID: id, MemberAssignment: handOut(hand)})
	}
	return dealt
}

func (c *simulated) leave(w *world) {
	member := kmsg.LeaveGroupRequestMember{MemberID: cmp.Or(c.id, c.name)}
	_ = w.try(func(m *machine, s *journal.Step) error { return m.leave(s, testGroup, member) }) // it may never have joined
}

func owners(t *rapid.T, consumers []*simulated) map[meta.TopicPartition]string {
	owner := map[meta.TopicPartition]string{}
	for _, c := range consumers {
		for _, tp := range c.owned {
			if owner[tp] != "" {
				t.Fatalf("%s and %s both own %s", owner[tp], c.name, tp)
			}
			owner[tp] = c.name
		}
	}
	return owner
}

// Consumers of both protocols come and go while answers are lost and the
// coordinator fails over, so the group is upgraded and downgraded in mid-rebalance.
func TestPartitionsNeverHaveTwoOwnersAndEndWithOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		w.setTopic("a", 5)
		w.setTopic("b", 3)
		var consumers []*simulated
		pick := func(t *rapid.T) int { return rapid.IntRange(0, len(consumers)-1).Draw(t, "consumer") }
		for step := range rapid.IntRange(1, 150).Draw(t, "steps") {
			switch action := rapid.IntRange(0, 19).Draw(t, "action"); {
			case len(consumers) == 0 || action >= 18:
				consumers = append(consumers, &simulated{
					name: fmt.Sprint("c", step), classic: rapid.Bool().Draw(t, "classic"), next: "join",
					topics: rapid.SampledFrom([][]string{{"a"}, {"b"}, {"a", "b"}}).Draw(t, "topics"),
				})
			case action == 17:
				i := pick(t)
				consumers[i].leave(w)
				consumers = slices.Delete(consumers, i, i+1)
			case action == 16:
				failover(w, consumers, rapid.Bool().Draw(t, "compacted"))
			default:
				consumers[pick(t)].poll(w, action == 15)
			}
			owners(t, consumers)
		}
		settle(t, w, consumers)
	})
}

func failover(w *world, consumers []*simulated, compacted bool) {
	if compacted {
		w.Compact()
	}
	w.Failover()
	for _, c := range consumers {
		c.next = cmp.Or(c.next, "join")
	}
}

func settle(t *rapid.T, w *world, consumers []*simulated) {
	for range 40 {
		w.Wait(time.Second)
		for _, c := range consumers {
			c.poll(w, false)
			owners(t, consumers)
		}
	}
	owner := owners(t, consumers)
	for _, c := range consumers {
		for _, name := range c.topics {
			for index := range w.topics[name].partitions {
				if tp := (meta.TopicPartition{Topic: name, Partition: index}); owner[tp] == "" {
					t.Fatalf("nobody owns %s: %+v", tp, w.Machine.groups[testGroup].summary())
				}
			}
		}
	}
	for _, c := range consumers {
		c.leave(w)
	}
	w.Wait(time.Hour)
	w.Step(w.Machine.Expire)
	if keys := w.LiveKeys(); keys != 0 || len(w.Machine.groups) != 0 {
		t.Fatalf("an abandoned group left %d keys and %d groups behind", keys, len(w.Machine.groups))
	}
}
