//go:build soak

package soak

import (
	"cmp"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/test/harness"
	"github.com/winnow/winnow/test/load"
)

const (
	connections = 1000
	partitions  = 3
	roundLength = 10 * time.Second
)

func TestSoak(t *testing.T) {
	length, err := time.ParseDuration(cmp.Or(os.Getenv("SOAK_DURATION"), "20m"))
	harness.Check(t, err)
	cluster := harness.StartCluster(t, 3, "min.insync.replicas=2", "log.retention.check.interval.ms=1000",
		"producer.id.expiration.ms=120000", "producer.id.expiration.check.interval.ms=5000")
	// The first node is never restarted, so whatever leaks piles up in it.
	watched := cluster.Node(1)
	cluster.CreateTopic("sequence", partitions, 3, "segment.bytes=1048576")
	cluster.CreateTopic("table", partitions, 3, "cleanup.policy=compact", "max.compaction.lag.ms=2000", "delete.retention.ms=2000")
	cluster.CreateTopic("expiring", partitions, 3, "retention.ms=5000", "erasure.deadline.ms=2000")
	cluster.CreateTopic("people", 1, 3)
	createOn(cluster, watched, "broadcast", "retention.ms=10000", "segment.ms=5000")

	sequence := load.StartSequence(t, cluster.Endpoint, "sequence", partitions, 20*time.Millisecond)
	table := load.StartTable(t, cluster.Endpoint, "table", partitions, 100*time.Millisecond)
	expiring := load.StartSequence(t, cluster.Endpoint, "expiring", partitions, 50*time.Millisecond)
	broadcast := load.StartSequence(t, cluster.Endpoint, "broadcast", 1, 2*time.Second)
	audience := startAudience(t, watched, "broadcast")

	var samples []usage
	rounds := 0
	for end := time.Now().Add(length); time.Now().Before(end); rounds++ {
		next := time.Now().Add(roundLength)
		erasePerson(t, cluster, rounds)
		churnTopic(t, cluster, rounds)
		victim := cluster.Node(int32(2 + rounds%2))
		if rounds%4 < 2 {
			victim.Kill()
		} else {
			victim.Stop()
		}
		victim.Start()
		time.Sleep(time.Until(next))
		samples = append(samples, measure(t, watched))
		t.Logf("round %d: %v", rounds, samples[rounds])
	}

	audience.finish(t)
	for _, s := range []*load.Sequence{sequence, expiring, broadcast} {
		s.Finish(t)
	}
	table.Finish(t, cluster.Endpoint)
	sequence.Check(t, cluster.Endpoint)
	table.Check(t, cluster.Endpoint)
	if people := harness.Replay(cluster.Read("people", 0)); len(people) != rounds {
		t.Errorf("%d people are left of the %d that were not erased", len(people), rounds)
	}
	checkFlat(t, samples)
	t.Logf("%d rounds, %d records, %d transactions", rounds, sequence.Acknowledged(), table.Committed())
}

func createOn(cluster *harness.Cluster, node *harness.Node, name string, configs ...string) {
	cluster.Request(&kmsg.CreateTopicsRequest{TimeoutMillis: 30_000, Topics: []kmsg.CreateTopicsRequestTopic{{
		Topic: name, NumPartitions: -1, ReplicationFactor: -1,
		ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: []int32{node.ID}}},
	}}})
	cluster.Offsets(name, 0)
	cluster.AlterTopic(name, configs...)
}

func erasePerson(t *testing.T, cluster *harness.Cluster, round int) {
	key, value := fmt.Sprint("leaver-", round), fmt.Sprintf("<address of leaver %d>", round)
	cluster.Produce("people", harness.Record(key, value), harness.Record(fmt.Sprint("stayer-", round), "an address"))
	cluster.CLI("erase", "people", "--key", key, "--yes").Output()
	if files := cluster.Find(value); len(files) > 0 {
		t.Fatalf("an erased value is still in %v", files)
	}
}

func churnTopic(t *testing.T, cluster *harness.Cluster, round int) {
	name := fmt.Sprint("passing-", round)
	cluster.CreateTopic(name, 10, 3)
	cluster.Produce(name, harness.Record("k", "v"))
	_, err := cluster.Admin().DeleteTopic(t.Context(), name)
	harness.Check(t, err)
}
