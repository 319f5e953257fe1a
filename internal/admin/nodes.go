package admin

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/peer"
	"github.com/winnow/winnow/internal/replica"
)

const (
	// listingTimeout is how long a listing waits before it calls a node unreachable.
	listingTimeout = 3 * time.Second
	// failoverTimeout is how long an operation waits for a partition's new leader.
	failoverTimeout = 8 * time.Second
	retryInterval   = 100 * time.Millisecond
)

// method runs on the given node.
type method[In, Out any] func(ctx context.Context, node int32, in In) (Out, error)

// register offers fn to other nodes. A call to this one skips the encoding.
func register[In, Out any](s *Service, name string, fn func(context.Context, In) (Out, error)) method[In, Out] {
	peer.Handle(s.opts.Peers, name, fn)
	return func(ctx context.Context, node int32, in In) (out Out, err error) {
		if node == s.opts.Controller.NodeID() {
			return fn(ctx, in)
		}
		err = s.opts.Peers.Call(ctx, node, name, in, &out)
		return out, err
	}
}

// callEach calls all the nodes at once, each with its own argument.
func (m method[In, Out]) callEach(ctx context.Context, arguments map[int32]In) (map[int32]Out, map[int32]error) {
	var mu sync.Mutex
	var calls sync.WaitGroup
	results, failures := map[int32]Out{}, map[int32]error{}
	for node, in := range arguments {
		calls.Go(func() {
			out, err := m(ctx, node, in)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				failures[node] = err
			} else {
				results[node] = out
			}
		})
	}
	calls.Wait()
	return results, failures
}

// gather asks nodes for a listing, and returns with it those that gave none. A
// node that is known to be down is not waited for.
func gather[In, Out any](ctx context.Context, s *Service, m method[In, Out], nodes []int32, in In) (map[int32]Out, []int32) {
	ctx, cancel := context.WithTimeout(ctx, listingTimeout)
	defer cancel()
	image, arguments := s.opts.Controller.Image(), map[int32]In{}
	for _, node := range nodes {
		if image.Live(node) || node == s.opts.Controller.NodeID() {
			arguments[node] = in
		}
	}
	results, _ := m.callEach(ctx, arguments)
	unreachable := []int32{}
	for _, node := range nodes {
		if _, ok := results[node]; !ok {
			unreachable = append(unreachable, node)
		}
	}
	return results, unreachable
}

func (s *Service) allNodes() []int32 {
	var nodes []int32
	for _, broker := range s.opts.Controller.Image().Brokers() {
		nodes = append(nodes, broker.ID)
	}
	return nodes
}

// holders returns the nodes with a replica of the topic, in order.
func holders(topic *meta.Topic) []int32 {
	nodes := map[int32]bool{}
	for _, partition := range topic.Partitions {
		for _, node := range partition.Replicas {
			nodes[node] = true
		}
	}
	return slices.Sorted(maps.Keys(nodes))
}

// topicRef names a topic to another node. The id keeps an operation off a new
// topic of the same name.
type topicRef struct {
	Name string       `json:"name"`
	ID   meta.TopicID `json:"id"`
}

func refer(topic *meta.Topic) topicRef { return topicRef{topic.Name, topic.ID} }

type partitionsRequest struct {
	Topic      topicRef `json:"topic"`
	Partitions []int32  `json:"partitions"`
}

// led returns a partition that this node leads.
func (s *Service) led(topic topicRef, partition int32) (*replica.Partition, error) {
	p, err := s.opts.Replicas.Leader(meta.TopicPartition{Topic: topic.Name, Partition: partition})
	if errors.Is(err, kerr.UnknownTopicOrPartition) || err == nil && p.TopicID() != topic.ID {
		// The caller knows the topic, so it is this node's metadata that differs, for now.
		return nil, errcode.New(kerr.NotLeaderForPartition, "broker %d does not lead partition %d of %s", s.opts.Controller.NodeID(), partition, topic.Name)
	}
	return p, err
}

func (s *Service) leaderOf(topic topicRef, partition int32) (int32, error) {
	current := s.opts.Controller.Image().TopicByID(topic.ID)
	switch {
	case current == nil:
		return 0, unknownTopic(topic.Name)
	case partition < 0 || int(partition) >= len(current.Partitions):
		return 0, invalidField("partition", "topic %s has no partition %d: its last is %d", topic.Name, partition, len(current.Partitions)-1)
	case current.Partitions[partition].Leader == meta.NoNode:
		return 0, errcode.New(kerr.LeaderNotAvailable, "partition %d of %s has no leader", partition, topic.Name)
	}
	return current.Partitions[partition].Leader, nil
}

// byLeader shares out a topic's partitions, and fails unless each has a leader.
func (s *Service) byLeader(topic *meta.Topic) (map[int32]partitionsRequest, error) {
	requests := map[int32]partitionsRequest{}
	for partition := range int32(len(topic.Partitions)) {
		leader, err := s.leaderOf(refer(topic), partition)
		if err != nil {
			return nil, err
		}
		requests[leader] = partitionsRequest{refer(topic), append(requests[leader].Partitions, partition)}
	}
	return requests, nil
}

// acrossFailover repeats an attempt, which must be safe to repeat, while it
// fails because a leader is changing.
func acrossFailover(ctx context.Context, attempt func() error) error {
	giveUp := time.Now().Add(failoverTimeout)
	for {
		err := attempt()
		kind := errcode.Kind(err)
		final := kind == kerr.UnknownTopicOrPartition || kind == kerr.CorruptMessage
		if err == nil || !kind.Retriable || final || time.Now().After(giveUp) {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(retryInterval):
		}
	}
}

// firstFailure picks the lowest node's error, so that a repeated call says the same.
func firstFailure(failures map[int32]error) error {
	if len(failures) == 0 {
		return nil
	}
	return failures[slices.Min(slices.Collect(maps.Keys(failures)))]
}
