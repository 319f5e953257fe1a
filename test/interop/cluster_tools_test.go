//go:build interop

package interop

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnow/winnow/test/harness"
)

// awaitReplicas waits until all of the topic's replicas are in sync, and ok
// accepts every partition.
func awaitReplicas(t *testing.T, c *harness.Cluster, topic string, ok func(leader int32, replicas []int32) bool) {
	t.Helper()
	client := c.Client(kgo.MetadataMinAge(10 * time.Millisecond))
	harness.Eventually(t, func() error {
		topics, err := kadm.NewClient(client).ListTopics(t.Context(), topic)
		if err = errors.Join(err, topics.Error()); err != nil {
			return err
		}
		for _, p := range topics[topic].Partitions {
			if len(p.ISR) != len(p.Replicas) || !ok(p.Leader, p.Replicas) {
				return fmt.Errorf("partition %d is on %v, led by %d with %v in sync", p.Partition, p.Replicas, p.Leader, p.ISR)
			}
		}
		return nil
	})
}

func TestReplicatedTopicSurvivesANodeAndItsLeadersAreElectedBack(t *testing.T) {
	t.Parallel()
	c := harness.Subject().StartCluster(t, 3)
	c.Tool("kafka-topics", "--create", "--topic", "user-profiles", "--partitions", "6", "--replication-factor", "3",
		"--config", "cleanup.policy=compact").Output()
	c.Produce("user-profiles", harness.Record("u1", "Ann"))

	victim := c.Leader("user-profiles", 0)
	victim.Kill()
	c.Produce("user-profiles", harness.Record("u2", "Bob"))
	awaitRecords(t, c.Endpoint, "user-profiles", "0:u1=Ann", "1:u2=Bob")
	described := c.Tool("kafka-topics", "--describe", "--under-replicated-partitions").Output()
	harness.Check(t, difference(6, strings.Count(described, "Topic: user-profiles")))

	c.Start()
	awaitReplicas(t, c, "user-profiles", func(leader int32, _ []int32) bool { return leader != victim.ID })
	requireMentions(t, c.Tool("kafka-leader-election", "--election-type", "preferred", "--all-topic-partitions").Output(),
		"Successfully completed", "user-profiles-0")
	awaitReplicas(t, c, "user-profiles", func(leader int32, replicas []int32) bool { return leader == replicas[0] })

	requireMentions(t, harness.Java(t, "org.apache.kafka.tools.MetadataQuorumCommand",
		"--bootstrap-server", c.Bootstrap(), "describe", "--status").Output(),
		"LeaderId", "CONTROLLER://"+victim.ControllerAddr)
}

func TestReassignToolMovesAPartitionUnderAThrottle(t *testing.T) {
	t.Parallel()
	c := harness.Subject().StartCluster(t, 3)
	c.Tool("kafka-topics", "--create", "--topic", "moving", "--replica-assignment", "1:2").Output()
	const records = 40
	for range records {
		c.Produce("moving", harness.Record("k", strings.Repeat("v", 500_000)))
	}
	plan := filepath.Join(t.TempDir(), "plan.json")
	harness.Check(t, os.WriteFile(plan, []byte(`{"version":1,"partitions":[{"topic":"moving","partition":0,"replicas":[3,2]}]}`), 0o600))
	reassign := func(args ...string) string {
		return c.Tool("kafka-reassign-partitions", append(args, "--reassignment-json-file", plan)...).Output()
	}

	// At this rate the move would take hours.
	requireMentions(t, reassign("--execute", "--throttle", "1000"), "Successfully started")
	requireMentions(t, c.Tool("kafka-reassign-partitions", "--list").Output(), "moving-0: replicas: 3,2,1. adding: 3. removing: 1.")
	reassign("--execute", "--additional", "--throttle", "1000000000")
	awaitReplicas(t, c, "moving", func(leader int32, replicas []int32) bool { return leader == 3 && len(replicas) == 2 })
	requireMentions(t, reassign("--verify"), "moving-0 is completed", "Clearing broker-level throttles")
	harness.Check(t, difference(records, len(c.Read("moving", 0))))
}
