package harness

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// attemptTimeout bounds one try of a step that is retried, so that a paused
// node does not use up all the patience.
const attemptTimeout = 10 * time.Second

// Endpoint is what clients see of a node or a cluster.
type Endpoint struct {
	ClientOptions []kgo.Opt // added to every client; set before the first is made

	t     T
	seeds func() []string

	mu     sync.Mutex
	shared *kgo.Client
}

// With returns the same brokers for use in a subtest.
func (e *Endpoint) With(t T) *Endpoint {
	return &Endpoint{ClientOptions: e.ClientOptions, t: t, seeds: e.seeds}
}

// Seeds returns the brokers' addresses.
func (e *Endpoint) Seeds() []string { return e.seeds() }

// Bootstrap returns the brokers' addresses as bootstrap.servers spells them.
func (e *Endpoint) Bootstrap() string { return strings.Join(e.seeds(), ",") }

// CLI prepares a winnow command against these brokers.
func (e *Endpoint) CLI(args ...string) *Command {
	e.t.Helper()
	return CLI(e.t, slices.Concat(args, []string{"--bootstrap-server", e.Bootstrap()})...)
}

// Tool prepares one of Kafka's tools against these brokers.
func (e *Endpoint) Tool(name string, args ...string) *Command {
	e.t.Helper()
	return Tool(e.t, name, slices.Concat([]string{"--bootstrap-server", e.Bootstrap()}, args)...)
}

// Client returns a new client, which is closed with the test.
func (e *Endpoint) Client(opts ...kgo.Opt) *kgo.Client {
	e.t.Helper()
	client := e.newClient(opts)
	e.t.Cleanup(client.Close)
	return client
}

func (e *Endpoint) newClient(opts []kgo.Opt) *kgo.Client {
	e.t.Helper()
	defaults := []kgo.Opt{
		kgo.SeedBrokers(e.seeds()...),
		kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }),
	}
	client, err := kgo.NewClient(slices.Concat(defaults, e.ClientOptions, opts)...)
	Check(e.t, err)
	return client
}

func (e *Endpoint) sharedClient() *kgo.Client {
	e.t.Helper()
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.shared == nil {
		e.shared = e.Client()
	}
	return e.shared
}

// Admin returns an admin client that the endpoint's helpers share.
func (e *Endpoint) Admin() *kadm.Client { return kadm.NewClient(e.sharedClient()) }

// Request sends a request to the broker that it belongs to, at the highest
// version that both sides know.
func (e *Endpoint) Request(request kmsg.Request) kmsg.Response {
	e.t.Helper()
	ctx, cancel := context.WithTimeout(e.t.Context(), Patience)
	defer cancel()
	response, err := e.sharedClient().Request(ctx, request)
	Check(e.t, err)
	return response
}

// CreateTopic creates a topic and waits until the leaders of its partitions serve it.
func (e *Endpoint) CreateTopic(name string, partitions int32, replicas int16, configs ...string) {
	e.t.Helper()
	values := map[string]*string{}
	for _, config := range configs {
		key, value := splitSetting(e.t, config)
		values[key] = &value
	}
	if created, err := e.Admin().CreateTopic(e.t.Context(), partitions, replicas, values, name); err != nil {
		e.t.Fatalf("create topic %s: %v: %s", name, err, created.ErrMessage)
	}
	Eventually(e.t, func() error {
		ends, err := e.Admin().ListEndOffsets(e.t.Context(), name)
		if err = errors.Join(err, ends.Error()); err == nil && len(ends[name]) != int(partitions) {
			return fmt.Errorf("%s has %d of its %d partitions", name, len(ends[name]), partitions)
		}
		return err
	})
}

// AlterTopic sets configs of a topic and leaves its others alone.
func (e *Endpoint) AlterTopic(name string, configs ...string) {
	e.t.Helper()
	var changes []kadm.AlterConfig
	for _, config := range configs {
		key, value := splitSetting(e.t, config)
		changes = append(changes, kadm.AlterConfig{Op: kadm.SetConfig, Name: key, Value: &value})
	}
	responses, err := e.Admin().AlterTopicConfigs(e.t.Context(), changes, name)
	Check(e.t, err)
	if responses[0].Err != nil {
		e.t.Fatalf("alter topic %s: %v: %s", name, responses[0].Err, responses[0].ErrMessage)
	}
}

// Offsets returns a partition's log start and high watermark.
func (e *Endpoint) Offsets(topic string, partition int32) (start, end int64) {
	e.t.Helper()
	const latest, earliest = -1, -2
	return e.listOffset(topic, partition, earliest), e.listOffset(topic, partition, latest)
}

func (e *Endpoint) listOffset(topic string, partition int32, timestamp int64) (offset int64) {
	e.t.Helper()
	wanted := kmsg.NewListOffsetsRequestTopicPartition()
	wanted.Partition, wanted.Timestamp = partition, timestamp
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{wanted}}}
	e.atLeader(topic, partition, func(ctx context.Context, leader *kgo.Broker, _ [16]byte) error {
		response, err := request.RequestWith(ctx, leader)
		if err != nil {
			return err
		}
		listed := response.Topics[0].Partitions[0]
		offset = listed.Offset
		return kerr.ErrorForCode(listed.ErrorCode)
	})
	return offset
}

// atLeader repeats step until it succeeds at the partition's leader of the moment.
func (e *Endpoint) atLeader(topic string, partition int32, step func(context.Context, *kgo.Broker, [16]byte) error) {
	e.t.Helper()
	Eventually(e.t, func() error {
		topicID, leader, err := e.locate(topic, partition)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(e.t.Context(), attemptTimeout)
		defer cancel()
		if err := step(ctx, e.sharedClient().Broker(int(leader)), topicID); err != nil {
			return fmt.Errorf("%s-%d at broker %d: %w", topic, partition, leader, err)
		}
		return nil
	})
}

func (e *Endpoint) locate(topic string, partition int32) (topicID [16]byte, leader int32, err error) {
	described, err := e.describe(topic)
	if err != nil {
		return topicID, 0, err
	}
	for _, p := range described.Partitions {
		if p.Partition == partition && p.Leader >= 0 {
			return described.TopicID, p.Leader, nil
		}
	}
	return topicID, 0, fmt.Errorf("%s-%d has no leader", topic, partition)
}

// describe asks a broker each time, where kadm would answer from a cache.
func (e *Endpoint) describe(topic string) (kmsg.MetadataResponseTopic, error) {
	ctx, cancel := context.WithTimeout(e.t.Context(), attemptTimeout)
	defer cancel()
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	response, err := request.RequestWith(ctx, e.sharedClient())
	if err == nil {
		err = kerr.ErrorForCode(response.Topics[0].ErrorCode)
	}
	if err != nil {
		return kmsg.MetadataResponseTopic{}, fmt.Errorf("metadata of %s: %w", topic, err)
	}
	return response.Topics[0], nil
}
