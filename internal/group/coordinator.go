package group

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/controller"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/journal"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/replica"
)

// Topic holds the groups and their offsets.
const Topic = meta.OffsetsTopic

// Verifier checks with a transaction's coordinator that it is open and includes
// a partition, after adding the partition if add is set.
type Verifier func(ctx context.Context, transactionalID string, producerID int64, producerEpoch int16, tp meta.TopicPartition, add bool) error

// Coordinator serves the groups whose partitions of Topic this broker leads.
// It is safe for concurrent use, and keeps the byte slices of requests.
type Coordinator struct {
	journal     *journal.Journal[*machine]
	topics      catalog
	verify      Verifier
	unsubscribe func()
}

// Start runs a coordinator until Close.
func Start(broker journal.Broker, verify Verifier) *Coordinator {
	layers := broker.Controller.Layers()
	c := &Coordinator{topics: imageCatalog(broker.Controller.Image), verify: verify}
	c.journal = journal.New(journal.Options[*machine]{
		Broker: broker,
		Topic: controller.TopicSpec{
			Name:              Topic,
			Partitions:        int32(config.OffsetsTopicPartitions.In(layers)),
			ReplicationFactor: int16(config.OffsetsTopicReplicationFactor.In(layers)),
			Settings: config.Values{
				"compression.type": "producer",
				"segment.bytes":    strconv.Itoa(config.OffsetsTopicSegmentBytes.In(layers)),
			},
		},
		New: func(journal.Term) *machine {
			return newMachine(settingsFrom(layers), c.topics, rand.Text)
		},
		ExpireEvery: time.Duration(min(config.OffsetsRetentionCheckIntervalMs.In(layers), 1<<40)) * time.Millisecond,
	})
	c.journal.Start()
	c.unsubscribe = broker.Controller.Watcher().Subscribe(c.imageChanged)
	return c
}

// Close fails the requests that are waiting, and stops.
func (c *Coordinator) Close() {
	c.unsubscribe()
	c.journal.Close()
}

func settingsFrom(l config.Layers) settings {
	duration := func(key config.Key[int]) time.Duration { return time.Duration(key.In(l)) * time.Millisecond }
	policy := config.ConsumerMigrationPolicy.In(l)
	s := settings{
		minSession:        duration(config.GroupMinSessionTimeoutMs),
		maxSession:        duration(config.GroupMaxSessionTimeoutMs),
		initialDelay:      duration(config.GroupInitialRebalanceDelayMs),
		maxClassicSize:    min(config.GroupMaxSize.In(l), maxMembers),
		consumerSession:   duration(config.ConsumerSessionTimeoutMs),
		consumerHeartbeat: min(duration(config.ConsumerHeartbeatIntervalMs), duration(config.ConsumerSessionTimeoutMs)/3),
		maxConsumerSize:   min(config.ConsumerGroupMaxSize.In(l), maxMembers),
		assignors:         config.ConsumerAssignors.In(l),
		mayUpgrade:        policy == "bidirectional" || policy == "upgrade",
		mayDowngrade:      policy == "bidirectional" || policy == "downgrade",
		retentionMs:       int64(config.OffsetsRetentionMinutes.In(l)) * time.Minute.Milliseconds(),
		maxMetadataBytes:  config.OffsetMetadataMaxBytes.In(l),
	}
	if len(s.assignors) == 0 {
		s.assignors = []string{"uniform"}
	}
	return s
}

func (c *Coordinator) imageChanged(prev, next *meta.Image) {
	grown := false
	for before, after := range next.ChangedTopics(prev) {
		// The first image may already lack a topic that a machine saw while it loaded.
		if after == nil || prev == nil {
			c.journal.Notify((*machine).topicsDeleted)
			return
		}
		grown = grown || before == nil || len(before.Partitions) != len(after.Partitions)
	}
	if grown {
		c.journal.Notify((*machine).topicsChanged)
	}
}

// imageCatalog reads topics from the latest metadata.
type imageCatalog func() *meta.Image

func (c imageCatalog) byName(name string) (topic, bool)   { return topicOf(c().Topic(name)) }
func (c imageCatalog) byID(id meta.TopicID) (topic, bool) { return topicOf(c().TopicByID(id)) }

func (c imageCatalog) names() iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, t := range c().Topics() {
			if !t.Internal() && !yield(t.Name) {
				return
			}
		}
	}
}

func topicOf(t *meta.Topic) (topic, bool) {
	if t == nil {
		return topic{}, false
	}
	return topic{name: t.Name, id: t.ID, partitions: int32(len(t.Partitions))}, true
}

// Locate returns a group's partition of Topic and the broker that coordinates it.
func (c *Coordinator) Locate(ctx context.Context, groupID string) (meta.TopicPartition, int32, error) {
	return c.journal.Locate(ctx, groupID)
}

// checkMemberGroup checks the id of a group that is to have members. The empty
// id is good only for storing offsets.
func checkMemberGroup(id string) error {
	if id == "" {
		return errcode.New(kerr.InvalidGroupID, "the group id is empty")
	}
	return checkGroup(id)
}

func checkGroup(id string) error {
	if err := checkNames(id); err != nil {
		return errcode.New(kerr.InvalidGroupID, "%w", err)
	}
	return nil
}

// ask is journal.Do for an event with a result.
func ask[R any](ctx context.Context, c *Coordinator, groupID string, event func(*machine, *journal.Step) (R, error)) (result R, err error) {
	if err := checkGroup(groupID); err != nil {
		return result, err
	}
	err = c.journal.Do(ctx, groupID, func(m *machine, s *journal.Step) (err error) {
		result, err = event(m, s)
		return err
	})
	return result, err
}

// Join waits for the end of the join phase.
func (c *Coordinator) Join(ctx context.Context, client Client, req *kmsg.JoinGroupRequest) (kmsg.JoinGroupResponse, error) {
	if err := checkMemberGroup(req.Group); err != nil {
		return kmsg.JoinGroupResponse{}, err
	}
	return journal.Await(ctx, c.journal, req.Group, func(m *machine, s *journal.Step, reply joinReply) error {
		return m.join(s, client, req, reply)
	})
}

// Sync waits for the leader's assignment.
func (c *Coordinator) Sync(ctx context.Context, req *kmsg.SyncGroupRequest) (kmsg.SyncGroupResponse, error) {
	if err := checkMemberGroup(req.Group); err != nil {
		return kmsg.SyncGroupResponse{}, err
	}
	return journal.Await(ctx, c.journal, req.Group, func(m *machine, s *journal.Step, reply syncReply) error {
		return m.sync(s, req, reply)
	})
}

// Heartbeat keeps a classic member's session alive.
func (c *Coordinator) Heartbeat(ctx context.Context, req *kmsg.HeartbeatRequest) error {
	if err := checkMemberGroup(req.Group); err != nil {
		return err
	}
	return c.journal.Do(ctx, req.Group, func(m *machine, s *journal.Step) error { return m.heartbeat(s, req) })
}

// Leave removes members, and returns an error for each.
func (c *Coordinator) Leave(ctx context.Context, groupID string, members []kmsg.LeaveGroupRequestMember) ([]error, error) {
	if err := checkMemberGroup(groupID); err != nil {
		return nil, err
	}
	return ask(ctx, c, groupID, func(m *machine, s *journal.Step) ([]error, error) {
		errs := make([]error, len(members))
		for i, member := range members {
			errs[i] = m.leave(s, groupID, member)
		}
		return errs, nil
	})
}

// ConsumerHeartbeat serves a member of the consumer protocol.
func (c *Coordinator) ConsumerHeartbeat(ctx context.Context, client Client, req *kmsg.ConsumerGroupHeartbeatRequest) (kmsg.ConsumerGroupHeartbeatResponse, error) {
	if err := checkMemberGroup(req.Group); err != nil {
		return heartbeatResponse{}, errcode.New(kerr.InvalidRequest, "%w", err)
	}
	return withMatching(ctx, c.topics, client, func(fresh *pattern) (heartbeatResponse, error) {
		return ask(ctx, c, req.Group, func(m *machine, s *journal.Step) (heartbeatResponse, error) {
			return m.consumerHeartbeat(s, client, req, fresh)
		})
	})
}

// Commit stores offsets, and returns an error for each or one for them all.
func (c *Coordinator) Commit(ctx context.Context, commit *Commit) (errs []error, err error) {
	if commit.Transaction == nil {
		return ask(ctx, c, commit.Group, func(m *machine, s *journal.Step) ([]error, error) { return m.commit(s, commit) })
	}
	// Often the marker is the previous transaction's, which verification waits for.
	for range maxVerifications {
		if errs, err = c.commitInTransaction(ctx, commit); !errors.Is(err, errOvertaken) {
			break
		}
	}
	return errs, err
}

const maxVerifications = 3

var errOvertaken = errcode.New(kerr.CoordinatorNotAvailable, "a transaction of this producer ended while it was being verified")

func (c *Coordinator) commitInTransaction(ctx context.Context, commit *Commit) ([]error, error) {
	t := commit.Transaction
	watching, err := ask(ctx, c, commit.Group, func(m *machine, _ *journal.Step) (*guard, error) {
		return m.guard(t.Producer.ID), nil
	})
	if err != nil {
		return nil, err
	}
	tp, _, err := c.Locate(ctx, commit.Group)
	if err != nil {
		return nil, err
	}
	if err := c.verify(ctx, t.ID, t.Producer.ID, t.Producer.Epoch, tp, t.Add); err != nil {
		if errcode.Kind(err).Retriable {
			err = errcode.New(kerr.CoordinatorNotAvailable, "%w", err)
		}
		return nil, err
	}
	return ask(ctx, c, commit.Group, func(m *machine, s *journal.Step) ([]error, error) {
		if m.guards[t.Producer.ID] != watching {
			return nil, errOvertaken
		}
		return m.commit(s, commit)
	})
}

// WriteMarker ends a transaction in a partition of Topic, and with it settles its offsets.
func (c *Coordinator) WriteMarker(ctx context.Context, partition int32, marker replica.Write) error {
	return c.journal.WriteMarker(ctx, partition, marker)
}

// Fetch reads a group's offsets.
func (c *Coordinator) Fetch(ctx context.Context, fetch *Fetch) ([]Fetched, error) {
	return ask(ctx, c, fetch.Group, func(m *machine, _ *journal.Step) ([]Fetched, error) { return m.fetch(fetch) })
}

// DeleteOffsets forgets offsets, and returns an error for each or one for them all.
func (c *Coordinator) DeleteOffsets(ctx context.Context, groupID string, partitions []meta.TopicPartition) ([]error, error) {
	if err := checkMemberGroup(groupID); err != nil {
		return nil, err
	}
	return ask(ctx, c, groupID, func(m *machine, s *journal.Step) ([]error, error) {
		return m.deleteOffsets(s, groupID, partitions)
	})
}

// Delete removes a group that has no members.
func (c *Coordinator) Delete(ctx context.Context, groupID string) error {
	return c.journal.Do(ctx, groupID, func(m *machine, s *journal.Step) error { return m.deleteGroup(s, groupID) })
}

// DescribeClassic fails with GROUP_ID_NOT_FOUND for a group of the other protocol.
func (c *Coordinator) DescribeClassic(ctx context.Context, groupID string) (kmsg.DescribeGroupsResponseGroup, error) {
	return ask(ctx, c, groupID, func(m *machine, _ *journal.Step) (kmsg.DescribeGroupsResponseGroup, error) {
		return m.describeClassic(groupID)
	})
}

// DescribeConsumer fails with GROUP_ID_NOT_FOUND for a group of the other protocol.
func (c *Coordinator) DescribeConsumer(ctx context.Context, groupID string) (kmsg.ConsumerGroupDescribeResponseGroup, error) {
	if err := checkMemberGroup(groupID); err != nil {
		return kmsg.ConsumerGroupDescribeResponseGroup{}, err
	}
	return ask(ctx, c, groupID, func(m *machine, _ *journal.Step) (kmsg.ConsumerGroupDescribeResponseGroup, error) {
		return m.describeConsumer(groupID)
	})
}

// List returns the groups that this broker coordinates, by id.
func (c *Coordinator) List(ctx context.Context) ([]Listing, error) {
	listings, err := collect(ctx, c, (*group).listing)
	slices.SortFunc(listings, func(a, b Listing) int { return cmp.Compare(a.ID, b.ID) })
	return listings, err
}

// Snapshot is List with members and offsets.
func (c *Coordinator) Snapshot(ctx context.Context) ([]Summary, error) {
	summaries, err := collect(ctx, c, (*group).summary)
	slices.SortFunc(summaries, func(a, b Summary) int { return cmp.Compare(a.ID, b.ID) })
	return summaries, err
}

func collect[T any](ctx context.Context, c *Coordinator, view func(*group) T) (views []T, err error) {
	err = c.journal.Each(ctx, func(m *machine) {
		for _, g := range m.groups {
			views = append(views, view(g))
		}
	})
	return views, err
}
