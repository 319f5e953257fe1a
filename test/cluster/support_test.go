package cluster

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/test/harness"
)

// awaitInSync waits until every running node shows each partition of the topic
// with a leader and exactly these nodes in sync.
func awaitInSync(t *testing.T, c *harness.Cluster, topic string, nodes ...int32) {
	t.Helper()
	awaitPartitions(t, c, topic, func(p kmsg.MetadataResponseTopicPartition) bool {
		return p.Leader >= 0 && slices.Equal(slices.Sorted(slices.Values(p.ISR)), nodes)
	})
}

func awaitPartitions(t *testing.T, c *harness.Cluster, topic string, ok func(kmsg.MetadataResponseTopicPartition) bool) {
	t.Helper()
	for _, node := range c.Nodes {
		if !node.Running() {
			continue
		}
		client := node.Client()
		harness.Eventually(t, func() error {
			request := kmsg.NewPtrMetadataRequest()
			request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
			response, err := request.RequestWith(t.Context(), client.SeedBrokers()[0])
			if err != nil {
				return err
			}
			if len(response.Topics[0].Partitions) == 0 {
				return fmt.Errorf("node %d does not know %s", node.ID, topic)
			}
			for _, p := range response.Topics[0].Partitions {
				if !ok(p) {
					return fmt.Errorf("node %d shows %s-%d on %v, led by %d with %v in sync", node.ID, topic, p.Partition, p.Replicas, p.Leader, p.ISR)
				}
			}
			return nil
		})
		client.Close()
	}
}

// startMove gives every partition of the topic these replicas.
func startMove(t *testing.T, c *harness.Cluster, topic string, replicas ...int32) {
	t.Helper()
	harness.Eventually(t, func() error {
		topics, err := c.Admin().ListTopicsWithInternal(t.Context(), topic)
		if err = errors.Join(err, topics.Error()); err != nil {
			return err
		}
		var moves kadm.AlterPartitionAssignmentsReq
		for partition := range topics[topic].Partitions {
			moves.Assign(topic, partition, replicas)
		}
		results, err := c.Admin().AlterPartitionAssignments(t.Context(), moves)
		return errors.Join(err, results.Error())
	})
}

// reassign is startMove that waits until the move is done.
func reassign(t *testing.T, c *harness.Cluster, topic string, replicas ...int32) {
	t.Helper()
	startMove(t, c, topic, replicas...)
	awaitPartitions(t, c, topic, func(p kmsg.MetadataResponseTopicPartition) bool {
		return slices.Equal(p.Replicas, replicas) && len(p.ISR) == len(replicas)
	})
}

func electPreferred(t *testing.T, c *harness.Cluster, topic string) {
	t.Helper()
	awaitPartitions(t, c, topic, func(p kmsg.MetadataResponseTopicPartition) bool {
		if p.Leader != p.Replicas[0] {
			// After a refusal it is asked again.
			_, _ = c.Admin().ElectLeaders(t.Context(), kadm.ElectPreferredReplica, nil)
		}
		return p.Leader == p.Replicas[0]
	})
}

// handTo makes one of three brokers serve the topics from its own copies.
func handTo(t *testing.T, c *harness.Cluster, leader int32, topics ...string) {
	t.Helper()
	for _, topic := range topics {
		reassign(t, c, topic, leader, leader%3+1, (leader+1)%3+1)
	}
	for _, topic := range topics {
		electPreferred(t, c, topic)
	}
}

// expectRecords reads partition 0.
func expectRecords(t *testing.T, e *harness.Endpoint, topic string, want ...string) {
	t.Helper()
	if got := harness.Describe(e.Read(topic, 0)); !slices.Equal(got, want) {
		t.Fatalf("%s holds %q, want %q", topic, got, want)
	}
}

// expectRefusal starts a node that must exit, with the cause in its last line.
func expectRefusal(t *testing.T, node *harness.Node, cause string) {
	t.Helper()
	node.Launch()
	expectExit(t, node, cause)
}

func expectExit(t *testing.T, node *harness.Node, cause string) {
	t.Helper()
	code := node.WaitExit()
	lines := strings.Split(strings.TrimSpace(node.Log()), "\n")
	if last := lines[len(lines)-1]; code != 1 || !strings.Contains(last, cause) {
		t.Fatalf("node %d exited with %d and %q, want 1 and %q", node.ID, code, last, cause)
	}
}

func wipe(t *testing.T, node *harness.Node) {
	t.Helper()
	harness.Check(t, os.RemoveAll(node.DataDir))
}

func votersSetting(nodes ...*harness.Node) string {
	var voters []string
	for _, node := range nodes {
		voters = append(voters, fmt.Sprintf("%d@%s", node.ID, node.ControllerAddr))
	}
	return "controller.quorum.voters=" + strings.Join(voters, ",")
}

// ask sends a request to this very node.
func ask(t *testing.T, node *harness.Node, request kmsg.Request) kmsg.Response {
	t.Helper()
	client := node.Client(kgo.RequestRetries(0))
	defer client.Close()
	response, err := client.SeedBrokers()[0].Request(t.Context(), request)
	harness.Check(t, err)
	return response
}

func awaitLog(t *testing.T, node *harness.Node, text string) {
	t.Helper()
	harness.Eventually(t, func() error {
		if !strings.Contains(node.Log(), text) {
			return fmt.Errorf("node %d has not logged %q", node.ID, text)
		}
		return nil
	})
}
