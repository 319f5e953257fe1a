package replication

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/test/harness"
)

// quick makes a value go within 2 s of its tombstone, and that within 2 s more.
var quick = []string{"cleanup.policy=compact", "max.compaction.lag.ms=2000", "delete.retention.ms=2000"}

// awaitPartitions waits until every running broker sees all partitions of the
// topics pass check.
func awaitPartitions(t *testing.T, cluster *harness.Cluster, topics []string, check func(kmsg.MetadataResponseTopicPartition) bool) {
	t.Helper()
	req := kmsg.NewPtrMetadataRequest()
	for _, topic := range topics {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	for _, node := range cluster.Nodes {
		if !node.Running() {
			continue
		}
		client := node.Client()
		harness.Eventually(t, func() error {
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
			defer cancel()
			resp, err := req.RequestWith(ctx, client.SeedBrokers()[0])
			if err != nil {
				return err
			}
			for _, topic := range resp.Topics {
				if len(topic.Partitions) == 0 || slices.ContainsFunc(topic.Partitions, func(p kmsg.MetadataResponseTopicPartition) bool { return !check(p) }) {
					return fmt.Errorf("broker %d sees %s as %+v", node.ID, *topic.Topic, topic.Partitions)
				}
			}
			return nil
		})
		client.Close()
	}
}

func awaitInSync(t *testing.T, cluster *harness.Cluster, topics ...string) {
	t.Helper()
	awaitPartitions(t, cluster, topics, func(p kmsg.MetadataResponseTopicPartition) bool { return len(p.ISR) == len(p.Replicas) })
}

func reassign(t *testing.T, cluster *harness.Cluster, topic string, partitions int32, replicas ...int32) {
	t.Helper()
	var moves kadm.AlterPartitionAssignmentsReq
	for partition := range partitions {
		moves.Assign(topic, partition, replicas)
	}
	harness.Eventually(t, func() error {
		results, err := cluster.Admin().AlterPartitionAssignments(t.Context(), moves)
		if err != nil {
			return err
		}
		return results.Error()
	})
}

// handTo makes one of three brokers the leader of every partition of the topics.
func handTo(t *testing.T, cluster *harness.Cluster, leader int32, partitions int32, topics ...string) {
	t.Helper()
	set := kadm.TopicsSet{}
	for _, topic := range topics {
		reassign(t, cluster, topic, partitions, leader, leader%3+1, (leader+1)%3+1)
		for partition := range partitions {
			set.Add(topic, partition)
		}
	}
	awaitPartitions(t, cluster, topics, func(p kmsg.MetadataResponseTopicPartition) bool {
		if p.Leader != leader {
			// A refusal means that it is not yet in sync, and it is asked again.
			_, _ = cluster.Admin().ElectLeaders(t.Context(), kadm.ElectPreferredReplica, set)
		}
		return p.Leader == leader && len(p.ISR) == len(p.Replicas)
	})
}
