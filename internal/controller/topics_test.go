package controller_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/controller"
	"github.com/winnow/winnow/internal/controller/controllertest"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
)

func spec(name string, partitions int32, factor int16) controller.TopicSpec {
	return controller.TopicSpec{Name: name, Partitions: partitions, ReplicationFactor: factor}
}

func TestBadTopicsAreRefusedWithKafkasCodes(t *testing.T) {
	assigned := func(assignment map[int32][]int32) controller.TopicSpec {
		return controller.TopicSpec{Name: "new", Partitions: -1, ReplicationFactor: -1, Assignment: assignment}
	}
	withCluster(t, 3, func(c *cluster) {
		c.stop(3)
		_, err := c.nodes[1].CreateTopic(c.Context(), spec("a.b", 1, 3))
		c.check(err)
		c.check(c.nodes[1].AlterClusterSettings(c.Context(), set("cluster.max.partitions", "100"), false))
		for want, specs := range map[*kerr.Error][]controller.TopicSpec{
			kerr.InvalidTopicException: {
				spec("", 1, 1), spec("..", 1, 1), spec("a/b", 1, 1), spec("é", 1, 1), spec("a_b", 1, 1), spec(strings.Repeat("a", 250), 1, 1),
			},
			kerr.TopicAlreadyExists:       {spec("a.b", 1, 1)},
			kerr.InvalidPartitions:        {spec("new", 0, 1), spec("new", -2, 1)},
			kerr.InvalidReplicationFactor: {spec("new", 1, 0), spec("new", 1, -2), spec("new", 1, 4)},
			kerr.PolicyViolation:          {spec("new", 1<<31-1, 1), spec("new", 100, 1)},
			kerr.InvalidConfig:            {{Name: "new", Partitions: 1, ReplicationFactor: 1, Settings: config.Values{"retention.ms": "soon"}}},
			kerr.InvalidRequest: {
				spec(meta.ErasuresTopic, 1, 1), {Name: "new", Partitions: 1, ReplicationFactor: -1, Assignment: map[int32][]int32{0: {1}}},
			},
			kerr.InvalidReplicaAssignment: {
				assigned(map[int32][]int32{1: {1}}), assigned(map[int32][]int32{0: {}}), assigned(map[int32][]int32{0: {1, 1}}),
				assigned(map[int32][]int32{0: {9}}), assigned(map[int32][]int32{0: {3}}), assigned(map[int32][]int32{0: {1}, 1: {1, 2}}),
			},
		} {
			for i, created := range c.nodes[2].CreateTopics(c.Context(), specs, false) {
				if errcode.Kind(created.Err) != want {
					c.Errorf("%+v gave %v, want %v", specs[i], created.Err, want)
				}
			}
		}
		if topics := c.image().Topics(); len(topics) != 1 {
			c.Fatalf("there are %d topics, want 1", len(topics))
		}
	})
}

func TestValidatingChangesNothing(t *testing.T) {
	withCluster(t, 1, func(c *cluster) {
		c.create(1, 1)
		n, before := c.nodes[1], c.image().Revision()
		created := n.CreateTopics(c.Context(), []controller.TopicSpec{spec("new", 4, -1)}, true)[0]
		c.check(created.Err)
		c.check(n.GrowTopic(c.Context(), "t", 2, nil, true))
		c.check(n.AlterTopicSettings(c.Context(), "t", set("retention.ms", "1"), true))
		c.check(n.AlterBrokerSettings(c.Context(), 1, set("log.retention.ms", "1"), true))
		c.check(n.AlterClusterSettings(c.Context(), set("log.retention.ms", "1"), true))
		if len(created.Topic.Partitions) != 4 || c.image().Revision() != before || n.Image().Topic("new") != nil {
			c.Fatalf("validating gave %+v, and moved the revision from %d to %d", created.Topic, before, c.image().Revision())
		}
	})
}

func TestTopicsGrowAndAreDeleted(t *testing.T) {
	withCluster(t, 3, func(c *cluster) {
		c.create(1, 1, 2)
		n, ctx := c.nodes[3], c.Context()
		c.refused(n.GrowTopic(ctx, "u", 2, nil, false), kerr.UnknownTopicOrPartition)
		c.refused(n.GrowTopic(ctx, "t", 1, nil, false), kerr.InvalidPartitions)
		c.refused(n.GrowTopic(ctx, "t", 0, nil, false), kerr.InvalidPartitions)
		c.refused(n.GrowTopic(ctx, "t", 3, [][]int32{{1, 2}}, false), kerr.InvalidReplicaAssignment)
		c.refused(n.GrowTopic(ctx, "t", 2, [][]int32{{1}}, false), kerr.InvalidReplicaAssignment)
		c.refused(n.GrowTopic(ctx, "t", meta.MaxTopicPartitions+1, nil, false), kerr.PolicyViolation)
		c.check(n.GrowTopic(ctx, "t", 2, [][]int32{{3, 1}}, false))
		c.check(n.GrowTopic(ctx, "t", 250, nil, false))

		old, err := n.DeleteTopic(ctx, "t")
		c.check(err)
		if len(old.Partitions) != 250 || old.Partitions[1].Leader != 3 || len(old.Partitions[249].Replicas) != 2 {
			c.Fatalf("the topic had %d partitions, the second %+v", len(old.Partitions), old.Partitions[1])
		}
		c.create(1, 1)
		_, err = n.DeleteTopicByID(ctx, old.ID)
		c.refused(err, kerr.UnknownTopicID)
		if c.image().PartitionCount() != 1 {
			c.Fatalf("%d partitions are left, want 1", c.image().PartitionCount())
		}
	})
}

func TestInternalTopicsAreCappedOnOneNodeAndProtected(t *testing.T) {
	n := controllertest.Start(t, config.Values{"cluster.max.partitions": "1"})
	first, err := n.EnsureInternalTopic(t.Context(), spec(meta.OffsetsTopic, 50, 3))
	if err != nil || len(first.Partitions) != 50 || len(first.Partitions[0].Replicas) != 1 {
		t.Fatalf("got %+v and %v", first, err)
	}
	if again, err := n.EnsureInternalTopic(t.Context(), spec(meta.OffsetsTopic, 1, 1)); err != nil || again.ID != first.ID {
		t.Fatalf("the second call gave %+v and %v", again, err)
	}
	_, deleteErr := n.DeleteTopic(t.Context(), meta.OffsetsTopic)
	growErr := n.GrowTopic(t.Context(), meta.OffsetsTopic, 51, nil, false)
	if errcode.Kind(deleteErr) != kerr.InvalidTopicException || errcode.Kind(growErr) != kerr.InvalidTopicException {
		t.Fatalf("deleting gave %v and growing %v", deleteErr, growErr)
	}
}

func TestDeletionCanBeDisabled(t *testing.T) {
	n := controllertest.Start(t, config.Values{"delete.topic.enable": "false"})
	if _, err := n.DeleteTopic(t.Context(), "t"); errcode.Kind(err) != kerr.TopicDeletionDisabled {
		t.Fatalf("got %v", err)
	}
}

func TestDefaultThatWouldDefeatATopicsDeadlineIsRefused(t *testing.T) {
	withCluster(t, 1, func(c *cluster) {
		c.create(1, 1)
		n, ctx := c.nodes[1], c.Context()
		c.check(n.AlterTopicSettings(ctx, "t", set("erasure.deadline.ms", "5000"), false))
		c.refused(n.AlterClusterSettings(ctx, set("log.cleaner.min.compaction.lag.ms", "5001"), false), kerr.InvalidConfig)
		c.refused(n.AlterBrokerSettings(ctx, 1, set("log.cleaner.min.compaction.lag.ms", "5001"), false), kerr.InvalidConfig)
		c.check(n.AlterClusterSettings(ctx, set("log.cleaner.min.compaction.lag.ms", "4000"), false))
	})
}

func TestSettingsAreInForceWhenTheCallReturns(t *testing.T) {
	withCluster(t, 2, func(c *cluster) {
		c.create(1, 1)
		n, ctx := c.nodes[2], c.Context()
		var applied int64
		defer n.Watcher().Subscribe(func(_, next *meta.Image) {
			time.Sleep(time.Millisecond)
			if topic := next.Topic("t"); topic != nil {
				applied = n.TopicLayers(topic).TopicSettings().RetentionMs
			}
		})()
		for i, alter := range []func(string) error{
			func(v string) error { return n.AlterClusterSettings(ctx, set("log.retention.ms", v), false) },
			func(v string) error { return n.AlterBrokerSettings(ctx, 2, set("log.retention.ms", v), false) },
			func(v string) error { return n.AlterTopicSettings(ctx, "t", set("retention.ms", v), false) },
		} {
			want := i + 1
			c.check(alter(fmt.Sprint(want)))
			if err := alter("soon"); err == nil || applied != int64(want) {
				c.Fatalf("retention is %d, want %d; a bad value gave %v", applied, want, err)
			}
		}
		c.refused(n.AlterTopicSettings(ctx, "u", set("retention.ms", "1"), false), kerr.UnknownTopicOrPartition)
		c.refused(n.AlterBrokerSettings(ctx, 9, set("log.retention.ms", "1"), false), kerr.InvalidRequest)
	})
}

func TestPlacementSpreadsOverRacksAndBrokers(t *testing.T) {
	for _, racks := range []string{"aaa", "aaaaa", "aabbcc", "abcd", "aabb", "aaab"} {
		withCluster(t, 0, func(c *cluster) {
			for i, rack := range racks {
				c.node(int32(i + 1)).opts.Rack = string(rack)
				c.start(int32(i + 1))
			}
			const laps = 60
			topic, err := c.nodes[1].CreateTopic(c.Context(), spec("t", int32(laps*len(racks)), 3))
			c.check(err)
			led, heirs := map[int32]int{}, map[int32]bool{}
			for _, p := range topic.Partitions {
				led[p.Leader]++
				if p.Leader == 1 {
					heirs[p.Replicas[1]] = true
				}
				nodes, used := map[int32]bool{}, map[byte]bool{}
				for _, id := range p.Replicas {
					nodes[id], used[racks[id-1]] = true, true
				}
				if len(nodes) != 3 || len(used) != min(3, len(slices.Compact([]byte(racks)))) {
					c.Fatalf("with racks %s, a partition is on %v", racks, p.Replicas)
				}
			}
			if slices.Max(slices.Collect(maps.Values(led))) != laps || len(heirs) < 2 && racks != "aaab" {
				c.Fatalf("with racks %s, the nodes lead %v, and node 1's partitions would pass to %v", racks, led, heirs)
			}
		})
	}
}
