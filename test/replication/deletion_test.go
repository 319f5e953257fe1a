package replication

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/test/harness"
)

// A marker stays while its producer is remembered.
var forgetfulOfProducers = []string{"producer.id.expiration.ms=1000", "producer.id.expiration.check.interval.ms=500"}

// secrets is three topics, in each of which a value is ended in another way.
type secrets struct {
	t         *testing.T
	cluster   *harness.Cluster
	producers map[string]*kgo.Client
}

var secretTopics = []string{"tombstone", "commit", "abort"}

func secretOf(topic string) string { return "secret-before-" + topic }

func plantSecrets(t *testing.T, cluster *harness.Cluster, replicas ...int32) *secrets {
	s := &secrets{t: t, cluster: cluster, producers: map[string]*kgo.Client{}}
	for _, topic := range secretTopics {
		cluster.CreateTopic(topic, 1, int16(len(replicas)), quick...)
		reassign(t, cluster, topic, 1, replicas...)
		awaitPartitions(t, cluster, []string{topic}, func(p kmsg.MetadataResponseTopicPartition) bool {
			return slices.Equal(p.Replicas, replicas)
		})
		// The first batch of an epoch is kept, and would keep its marker.
		cluster.Produce(topic, harness.Record("filler", ""))
	}
	cluster.Produce("tombstone", harness.Record("person", secretOf("tombstone")))
	for _, topic := range secretTopics[1:] {
		s.producers[topic] = cluster.Client(kgo.TransactionalID(topic), kgo.DefaultProduceTopic(topic), kgo.ProducerBatchCompression(kgo.NoCompression()))
		s.begin(topic, harness.Record("person", secretOf(topic)))
	}
	return s
}

func (s *secrets) begin(topic string, record *kgo.Record) {
	harness.Check(s.t, s.producers[topic].BeginTransaction())
	harness.Check(s.t, s.producers[topic].ProduceSync(s.t.Context(), record).FirstErr())
}

// end ends each secret, and waits until the nodes have dropped even the
// tombstones and markers that say so.
func (s *secrets) end(nodes ...*harness.Node) {
	harness.Check(s.t, s.producers["commit"].EndTransaction(s.t.Context(), kgo.TryCommit))
	harness.Check(s.t, s.producers["abort"].EndTransaction(s.t.Context(), kgo.TryAbort))
	s.cluster.Produce("tombstone", harness.Tombstone("person"))
	s.cluster.Produce("commit", harness.Record("person", "public"))
	harness.Eventually(s.t, func() (err error) {
		for _, topic := range secretTopics {
			// A marker's time runs from a later sweep, which only traffic brings.
			s.cluster.Produce(topic, harness.Record("filler", ""))
			for _, node := range nodes {
				err = errors.Join(err, checkPurged(node.PartitionDir(topic, 0)))
			}
		}
		return err
	})
}

func checkPurged(dir string) error {
	segments, err := filepath.Glob(filepath.Join(dir, "*.log"))
	if err != nil {
		return err
	}
	for _, segment := range segments {
		content, err := os.ReadFile(segment)
		if err != nil {
			return err
		}
		for len(content) > 0 {
			b, err := batch.Parse(content)
			if err != nil {
				return err
			}
			if stats, err := batch.Scan(b); err != nil || stats.Tombstones+stats.Markers > 0 || strings.Contains(string(b), "secret") {
				return fmt.Errorf("%s still holds offset %d (%w)", segment, b.BaseOffset(), err)
			}
			content = content[len(b):]
		}
	}
	return nil
}

// checkServedBy makes a node the leader, and checks that it brings nothing back.
func (s *secrets) checkServedBy(node *harness.Node) {
	handTo(s.t, s.cluster, node.ID, 1, secretTopics...)
	// This commit would take along whatever a missed abort marker left open.
	s.begin("abort", harness.Record("later", "yes"))
	harness.Check(s.t, s.producers["abort"].EndTransaction(s.t.Context(), kgo.TryCommit))
	for topic, want := range map[string]map[string]string{"tombstone": {}, "commit": {"person": "public"}, "abort": {"later": "yes"}} {
		harness.Eventually(s.t, func() error {
			got := harness.Replay(s.cluster.ReadCommitted(topic, 0))
			maps.DeleteFunc(got, func(key, _ string) bool { return strings.HasPrefix(key, "filler") })
			if !maps.Equal(got, want) {
				return fmt.Errorf("%s replays to %v, want %v", topic, got, want)
			}
			return nil
		})
		if files := s.cluster.Find(secretOf(topic)); len(files) > 0 {
			s.t.Errorf("the value of %s is still in %v", topic, files)
		}
	}
}

func TestReplicaThatWasAwayBringsNothingBack(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3, forgetfulOfProducers...)
	s := plantSecrets(t, cluster, 1, 2, 3)
	away := cluster.Node(3)
	away.Stop()
	s.end(cluster.Node(1), cluster.Node(2))
	for _, topic := range secretTopics {
		if len(away.Find(secretOf(topic))) == 0 {
			t.Fatalf("the stopped node never had the value of %s", topic)
		}
	}
	away.Start()
	s.checkServedBy(away)
}

func TestReplicaBeingAddedWhileTheLeaderSweepsBringsNothingBack(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3, append(forgetfulOfProducers, "replica.fetch.max.bytes=1")...)
	s := plantSecrets(t, cluster, 1, 2)
	throttle := func(bytesPerSecond string) {
		results, err := cluster.Admin().AlterBrokerConfigs(t.Context(),
			[]kadm.AlterConfig{{Name: "leader.replication.throttled.rate", Value: &bytesPerSecond}})
		harness.Check(t, err)
		harness.Check(t, results[0].Err)
	}
	throttle("2000")
	added := cluster.Node(3)
	for _, topic := range secretTopics {
		for range 30 {
			cluster.Produce(topic, harness.Record("filler"+rand.Text(), strings.Repeat("v", 1000)))
		}
		cluster.AlterTopic(topic, "leader.replication.throttled.replicas=*")
		reassign(t, cluster, topic, 1, 1, 2, 3)
	}
	for _, topic := range secretTopics {
		harness.Eventually(t, func() error {
			if len(added.Find(secretOf(topic))) == 0 {
				return fmt.Errorf("the new replica has yet to copy the value of %s", topic)
			}
			return nil
		})
	}
	s.end(cluster.Node(1), cluster.Node(2))
	throttle("1000000000")
	s.checkServedBy(added)
}

func TestDeletedRecordsStayDeletedWhenEveryNodeIsKilledAtTheReply(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3)
	cluster.CreateTopic("events", 1, 3)
	cluster.Produce("events", harness.Record("k", "deleted"), harness.Record("k", "kept"))
	var before kadm.Offsets
	before.AddOffset("events", 0, 1, -1)
	results, err := cluster.Admin().DeleteRecords(t.Context(), before)
	harness.Check(t, err)
	harness.Check(t, results.Error())
	for _, node := range cluster.Nodes {
		node.Kill()
	}
	cluster.Start()
	awaitInSync(t, cluster, "events")
	for _, node := range cluster.Nodes {
		handTo(t, cluster, node.ID, 1, "events")
		if got := fmt.Sprint(harness.Describe(cluster.Read("events", 0))); got != "[1:k=kept]" {
			t.Errorf("broker %d serves %s", node.ID, got)
		}
	}
}
