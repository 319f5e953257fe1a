package cluster

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/test/harness"
	"github.com/winnow/winnow/test/load"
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

func plantSecrets(t *testing.T, c *harness.Cluster, replicas ...int32) *secrets {
	s := &secrets{t: t, cluster: c, producers: map[string]*kgo.Client{}}
	for _, topic := range secretTopics {
		c.CreateTopic(topic, 1, int16(len(replicas)), load.Quick...)
		reassign(t, c, topic, replicas...)
		// The first batch of an epoch is kept, and would keep its marker.
		c.Produce(topic, harness.Record("filler", ""))
	}
	c.Produce("tombstone", harness.Record("person", secretOf("tombstone")))
	for _, topic := range secretTopics[1:] {
		s.producers[topic] = c.Client(kgo.TransactionalID(topic), kgo.DefaultProduceTopic(topic), kgo.ProducerBatchCompression(kgo.NoCompression()))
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
				err = errors.Join(err, harness.EachBatch(node.PartitionDir(topic, 0), checkPurged))
			}
		}
		return err
	})
}

func checkPurged(b batch.Batch) error {
	stats, err := batch.Scan(b)
	if err == nil && (stats.Tombstones+stats.Markers > 0 || strings.Contains(string(b), "secret")) {
		return fmt.Errorf("offset %d is still there", b.BaseOffset())
	}
	return err
}

// checkServedBy makes a node the leader, and checks that it brings nothing back.
func (s *secrets) checkServedBy(node *harness.Node) {
	handTo(s.t, s.cluster, node.ID, secretTopics...)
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
	c := harness.StartCluster(t, 3, forgetfulOfProducers...)
	s := plantSecrets(t, c, 1, 2, 3)
	away := c.Node(3)
	away.Stop()
	s.end(c.Node(1), c.Node(2))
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
	c := harness.StartCluster(t, 3, append(forgetfulOfProducers, "replica.fetch.max.bytes=1")...)
	s := plantSecrets(t, c, 1, 2)
	throttle := func(bytesPerSecond string) {
		results, err := c.Admin().AlterBrokerConfigs(t.Context(),
			[]kadm.AlterConfig{{Name: "leader.replication.throttled.rate", Value: &bytesPerSecond}})
		harness.Check(t, err)
		harness.Check(t, results[0].Err)
	}
	throttle("2000")
	added := c.Node(3)
	for _, topic := range secretTopics {
		for range 30 {
			c.Produce(topic, harness.Record("filler"+rand.Text(), strings.Repeat("v", 1000)))
		}
		c.AlterTopic(topic, "leader.replication.throttled.replicas=*")
		startMove(t, c, topic, 1, 2, 3)
	}
	for _, topic := range secretTopics {
		harness.Eventually(t, func() error {
			if len(added.Find(secretOf(topic))) == 0 {
				return fmt.Errorf("the new replica has yet to copy the value of %s", topic)
			}
			return nil
		})
	}
	s.end(c.Node(1), c.Node(2))
	throttle("1000000000")
	s.checkServedBy(added)
}

func TestDeletedRecordsStayDeletedWhenEveryNodeIsKilledAtTheReply(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3)
	c.CreateTopic("events", 1, 3)
	c.Produce("events", harness.Record("k", "deleted"), harness.Record("k", "kept"))
	var before kadm.Offsets
	before.AddOffset("events", 0, 1, -1)
	results, err := c.Admin().DeleteRecords(t.Context(), before)
	harness.Check(t, err)
	harness.Check(t, results.Error())
	for _, node := range c.Nodes {
		node.Kill()
	}
	c.Start()
	for _, node := range c.Nodes {
		handTo(t, c, node.ID, "events")
		expectRecords(t, c.Endpoint, "events", "1:k=kept")
	}
}
