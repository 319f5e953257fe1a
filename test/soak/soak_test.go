//go:build soak

package soak

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/test/harness"
	"github.com/winnow/winnow/test/load"
)

const (
	connections = 1000
	roundLength = 20 * time.Second
)

func TestSoak(t *testing.T) {
	length, err := time.ParseDuration(cmp.Or(os.Getenv("SOAK_DURATION"), "20m"))
	harness.Check(t, err)
	cluster := harness.StartCluster(t, 3, "min.insync.replicas=2", "log.retention.check.interval.ms=1000",
		"producer.id.expiration.ms=120000", "producer.id.expiration.check.interval.ms=5000")
	// The first node is never restarted, so whatever leaks piles up in it.
	watched := cluster.Node(1)
	cluster.CreateTopic("people", 1, 3)
	createOn(cluster, watched, "broadcast", "retention.ms=10000", "segment.ms=5000")
	cluster.CreateTopic("expiring", 1, 3, "retention.ms=5000", "erasure.deadline.ms=2000")

	writers := load.Start(t, cluster.Endpoint, 200*time.Millisecond)
	stopBroadcast := trickle(t, cluster, "broadcast", 5*time.Second)
	stopExpiring := trickle(t, cluster, "expiring", 500*time.Millisecond)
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
		samples = append(samples, peakUntil(t, watched, next))
		t.Logf("round %d: %v", rounds, samples[rounds])
	}

	audience.finish(t)
	stopBroadcast()
	stopExpiring()
	writers.Finish()
	writers.Check()
	harness.Eventually(t, func() error {
		if files := cluster.Find(trickledValue); len(files) > 0 {
			return fmt.Errorf("expired records are still in %v", files)
		}
		return nil
	})
	if people := harness.Replay(cluster.Read("people", 0)); len(people) != rounds {
		t.Errorf("%d people are left of the %d that were not erased", len(people), rounds)
	}
	checkFlat(t, samples)
	t.Logf("node 1 used %.0f CPU-seconds", metric(t, scrape(watched), "process_cpu_seconds_total"))
	t.Logf("checked %v, across %d erasures and restarts", writers, rounds)
}

const trickledValue = "<soon expired>"

// trickle writes a record at every tick of pace, until stop.
func trickle(t *testing.T, cluster *harness.Cluster, topic string, pace time.Duration) (stop func()) {
	client := cluster.Client(kgo.DefaultProduceTopic(topic), kgo.UnknownTopicRetries(-1))
	return load.Every(t, pace, func() {
		if err := client.ProduceSync(t.Context(), kgo.StringRecord(trickledValue)).FirstErr(); err != nil && t.Context().Err() == nil {
			t.Errorf("writing to %s: %v", topic, err)
		}
	})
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
	// The command gives up if the cluster is slow to settle after the last restart.
	harness.Eventually(t, func() error {
		if result := cluster.CLI("erase", "people", "--key", key, "--yes").Run(); result.ExitCode != 0 {
			t.Logf("erase failed: %s", result.Stderr)
			return errors.New(result.Stderr)
		}
		return nil
	})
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
