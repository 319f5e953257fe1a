package group

import (
	"context"
	"iter"
	"maps"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/journal"
	"github.com/winnow/winnow/internal/journal/journaltest"
	"github.com/winnow/winnow/internal/meta"
)

const testGroup = "g"

// testCatalog holds topics by name.
type testCatalog map[string]topic

func (c testCatalog) byName(name string) (topic, bool) {
	t, ok := c[name]
	return t, ok
}

func (c testCatalog) byID(id meta.TopicID) (topic, bool) {
	for _, t := range c {
		if t.id == id {
			return t, true
		}
	}
	return topic{}, false
}

func (c testCatalog) names() iter.Seq[string] { return maps.Keys(c) }

// world is a machine and the topics around it.
type world struct {
	*journaltest.Bench[*machine]
	settings settings
	topics   testCatalog
	serial   uint16
}

func newWorld(t journaltest.TB) *world {
	w := &world{settings: settingsFrom(config.Layers{}), topics: testCatalog{}}
	w.settings.initialDelay = 0
	ids := 0
	w.Bench = journaltest.NewBench(t, func() *machine {
		return newMachine(w.settings, w.topics, func() string {
			ids++
			return strconv.Itoa(ids)
		})
	})
	return w
}

// setTopic creates or grows a topic, or with no partitions deletes it.
func (w *world) setTopic(name string, partitions int32) {
	t, exists := w.topics[name]
	if !exists {
		w.serial++
		t = topic{name: name, id: meta.TopicID{byte(w.serial >> 8), byte(w.serial)}}
	}
	t.partitions = partitions
	if w.topics[name] = t; partitions == 0 {
		delete(w.topics, name)
		w.Step(w.Machine.topicsDeleted)
	} else {
		w.Step(w.Machine.topicsChanged)
	}
}

func (w *world) join(name string, req *kmsg.JoinGroupRequest, reply joinReply) {
	w.Step(func(s *journal.Step) {
		if err := w.Machine.join(s, testClient(name), req, reply); err != nil {
			reply.Send(s, joinFailure(req.MemberID, err))
		}
	})
}

func (w *world) sync(req *kmsg.SyncGroupRequest, reply syncReply) {
	w.Step(func(s *journal.Step) {
		if err := w.Machine.sync(s, req, reply); err != nil {
			reply.Send(s, syncFailure(err))
		}
	})
}

func (w *world) try(event func(*machine, *journal.Step) error) (err error) {
	w.Step(func(s *journal.Step) { err = event(w.Machine, s) })
	return err
}

// beat sends a heartbeat of the consumer protocol, and returns the new
// assignment, or nil if the answer has none.
func (w *world) beat(name string, req *heartbeatRequest) (resp heartbeatResponse, assigned []meta.TopicPartition, err error) {
	client := testClient(name)
	resp, err = withMatching(context.Background(), w.topics, client, func(fresh *pattern) (resp heartbeatResponse, err error) {
		w.Step(func(s *journal.Step) { resp, err = w.Machine.consumerHeartbeat(s, client, req, fresh) })
		return resp, err
	})
	if resp.Assignment != nil {
		assigned = []meta.TopicPartition{}
		for _, part := range resp.Assignment.Topics {
			t, _ := w.topics.byID(part.TopicID)
			for _, index := range part.Partitions {
				assigned = append(assigned, meta.TopicPartition{Topic: t.name, Partition: index})
			}
		}
	}
	return resp, assigned, err
}

func (w *world) claim(partitions []meta.TopicPartition) []kmsg.ConsumerGroupHeartbeatRequestTopic {
	claimed := []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	for _, t := range assignmentOf(partitions, w.topics, 0).byTopic() {
		claimed = append(claimed, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: t.TopicID, Partitions: t.Partitions})
	}
	return claimed
}

func testClient(name string) Client {
	return Client{ID: name, Host: "/127.0.0.1", MayDescribe: func(topic string) bool { return !strings.HasSuffix(topic, "secret") }}
}

func subscribe(topics []string, owned []meta.TopicPartition) []byte {
	sub := kmsg.ConsumerMemberMetadata{Version: 1, Topics: topics}
	for _, tp := range owned {
		sub.OwnedPartitions = append(sub.OwnedPartitions, kmsg.ConsumerMemberMetadataOwnedPartition{Topic: tp.Topic, Partitions: []int32{tp.Partition}})
	}
	return sub.AppendTo(nil)
}

func handOut(partitions []meta.TopicPartition) []byte {
	var out kmsg.ConsumerMemberAssignment
	for _, tp := range partitions {
		out.Topics = append(out.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: tp.Topic, Partitions: []int32{tp.Partition}})
	}
	return out.AppendTo(nil)
}
