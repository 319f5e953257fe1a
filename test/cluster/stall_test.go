package cluster

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/test/harness"
)

// stall pauses all nodes together for longer than a session.
func stall(c *harness.Cluster, length time.Duration) {
	for _, node := range c.Nodes {
		node.Pause()
	}
	time.Sleep(length)
	for _, node := range c.Nodes {
		node.Resume()
	}
}

func leaders(t *testing.T, node *harness.Node) map[int32]string {
	leaders := map[int32]string{}
	for _, p := range ask(t, node, kmsg.NewPtrMetadataRequest()).(*kmsg.MetadataResponse).Topics[0].Partitions {
		leaders[p.Partition] = fmt.Sprintf("broker %d in epoch %d", p.Leader, p.LeaderEpoch)
	}
	return leaders
}

func TestStallOfAllNodesDeclaresNoneDown(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3)
	c.CreateTopic("t", 6, 3)
	before := leaders(t, c.Node(1))
	stall(c, 3*time.Second)
	time.Sleep(3 * time.Second) // Longer than a verdict takes.
	for _, node := range c.Nodes {
		if log := node.Log(); strings.Contains(log, "broker is down") || strings.Contains(log, "has lapsed") {
			t.Fatalf("node %d saw a session end", node.ID)
		}
	}
	if after := leaders(t, c.Node(1)); !maps.Equal(before, after) {
		t.Fatalf("the leaders went from %v to %v", before, after)
	}

	// A real death is still noticed, long before etcd would end the lease.
	c.Node(3).Kill()
	harness.Within(t, 30*time.Second, func() error {
		if !strings.Contains(c.Node(1).Log(), `"broker is down" broker=3`) {
			return errors.New("node 3 is still taken to be up")
		}
		return nil
	})
}

// An outside etcd is awake meanwhile, and rightly ends the sessions.
func TestLeadershipIsEvenSoonAfterAllSessionsEnd(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3, startPlainEtcd(t).setting)
	c.CreateTopic("t", 6, 3)
	stall(c, 3*time.Second)
	awaitPartitions(t, c, "t", func(p kmsg.MetadataResponseTopicPartition) bool {
		return p.LeaderEpoch > 0 && p.Leader == p.Replicas[0] && len(p.ISR) == 3
	})
}
