//go:build interop

package differential

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/test/harness"
)

const (
	brokerID   = 1
	timeoutMs  = 30_000
	stepsAPlay = 40
)

// An exchange is one step of a scenario, in words that hold nothing a broker is free to choose.
type exchange struct {
	question string
	answer   []string
}

// A session plays one scenario against one broker.
type session struct {
	*rand.Rand
	t        harness.T
	node     *harness.Node
	conn     *harness.Conn
	versions versionTable
	prefix   string    // keeps this scenario's topics, groups and transactions apart from others'
	began    time.Time // the same for both brokers

	render     renderer
	topicIDs   map[string][16]byte
	transcript []exchange
}

func newSession(node *harness.Node, versions versionTable, seed uint64, prefix string, began time.Time) *session {
	return &session{
		Rand: rand.New(rand.NewPCG(seed, 0)), node: node, versions: versions, prefix: prefix, began: began,
		render: renderer{began: began, aliases: map[string]string{}}, topicIDs: map[string][16]byte{},
	}
}

func (s *session) connect(t harness.T) { s.t, s.conn = t, harness.Dial(t, s.node.Addr) }

// play takes random steps.
func (s *session) play(steps ...func()) {
	for range stepsAPlay {
		pick(s, steps...)()
	}
}

func pick[V any](s *session, choices ...V) V { return choices[s.IntN(len(choices))] }

// mostly returns the usual value, and now and then one of the odd ones.
func mostly[V any](s *session, usual V, odd ...V) V {
	if s.IntN(6) > 0 {
		return usual
	}
	return pick(s, odd...)
}

// some returns one value, or now and then two.
func some[V any](s *session, next func() V) []V {
	values := []V{next()}
	if s.IntN(4) == 0 {
		values = append(values, next())
	}
	return values
}

// versioned gives the request the newest version half of the time, and otherwise any from the oldest given.
func versioned[R kmsg.Request](s *session, request R, oldest int16) R {
	versions, found := s.versions[kmsg.Key(request.Key())]
	if !found {
		s.t.Fatalf("%s is not supported", kmsg.NameForKey(request.Key()))
	}
	oldest = min(max(oldest, versions.min), versions.max)
	request.SetVersion(pick(s, versions.max, oldest+int16(s.IntN(int(versions.max-oldest)+1))))
	return request
}

// ask sends a request and records the exchange. The fields that it is told to
// ignore are left out of the answer.
func (s *session) ask(request kmsg.Request, ignore ...string) kmsg.Response {
	response := s.askQuietly(request)
	s.record(request, response, ignore...)
	return response
}

func (s *session) record(request kmsg.Request, response kmsg.Response, ignore ...string) {
	question := fmt.Sprintf("%s v%d %s", kmsg.NameForKey(request.Key()), request.GetVersion(), strings.Join(s.render.request(request), " "))
	s.note(question, s.render.response(response, ignore)...)
}

func (s *session) note(question string, answer ...string) {
	s.transcript = append(s.transcript, exchange{question, answer})
}

func (s *session) askQuietly(request kmsg.Request) kmsg.Response {
	s.conn.Send(request)
	response, err := s.conn.Receive(request)
	if err != nil {
		s.t.Fatalf("%s v%d %v: %v", kmsg.NameForKey(request.Key()), request.GetVersion(), s.render.request(request), err)
	}
	return response
}

// change is ask for requests that change metadata.
func (s *session) change(request kmsg.Request, ignore ...string) kmsg.Response {
	response := s.ask(request, ignore...)
	s.awaitMetadata()
	return response
}

const barrierTopic = "barrier"

var barrier struct {
	sync.Mutex
	count int
}

// awaitMetadata waits until Kafka has applied every change that it has
// answered for, as Winnow has by the time it answers. Kafka applies changes in
// order, and shows one before it has acted on it, so this takes two more.
func (s *session) awaitMetadata() {
	if s.node.Kind != harness.Kafka {
		return
	}
	barrier.Lock()
	defer barrier.Unlock()
	for range 2 {
		barrier.count++
		value := fmt.Sprint(1<<30 + barrier.count)
		s.askQuietly(setTopicConfig(barrierTopic, "retention.bytes", value))
		harness.Eventually(s.t, func() error {
			described := s.askQuietly(&kmsg.DescribeConfigsRequest{Version: 1, Resources: []kmsg.DescribeConfigsRequestResource{{
				ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: barrierTopic, ConfigNames: []string{"retention.bytes"},
			}}}).(*kmsg.DescribeConfigsResponse)
			if *described.Resources[0].Configs[0].Value != value {
				return errors.New("the broker has not caught up with its controller")
			}
			return nil
		})
	}
}

func setTopicConfig(topic, name, value string) kmsg.Request {
	return &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic,
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: name, Value: &value}},
	}}}
}

// createTopic makes a topic for a scenario that is about something else.
func (s *session) createTopic(name string, partitions int32, configs ...string) string {
	topic := kmsg.CreateTopicsRequestTopic{Topic: s.prefix + name, NumPartitions: partitions, ReplicationFactor: 1}
	for _, config := range configs {
		key, value, _ := strings.Cut(config, "=")
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	request := &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: timeoutMs, Topics: []kmsg.CreateTopicsRequestTopic{topic}}
	s.topicIDs[topic.Topic] = s.change(request, "Configs").(*kmsg.CreateTopicsResponse).Topics[0].TopicID
	return topic.Topic
}

// topicID returns the id that a topic was created with, or else one that no topic has.
func (s *session) topicID(topic string) [16]byte {
	if id, found := s.topicIDs[topic]; found {
		return id
	}
	return [16]byte{7: 7, 15: 15}
}

// awaitCoordinators has the broker create and load its internal topics, so that
// no scenario meets them half way.
func awaitCoordinators(t harness.T, node *harness.Node) {
	// These three names fall on the three partitions of each internal topic.
	for _, name := range []string{"a", "b", "c"} {
		harness.Eventually(t, func() error {
			_, groupErr := node.Admin().FetchOffsets(t.Context(), name)
			_, _, producerErr := node.Client(kgo.TransactionalID(name)).ProducerID(t.Context())
			return errors.Join(groupErr, producerErr)
		})
	}
}
