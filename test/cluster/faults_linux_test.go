package cluster

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/test/harness"
)

func numberFrom(variable string, otherwise int) int {
	if n, err := strconv.Atoi(os.Getenv(variable)); err == nil {
		return n
	}
	return otherwise
}

// FAULTS sets the number of faults, and SEED repeats their order and victims.
func TestNoAcknowledgedRecordIsLostDoubledOrReorderedByFaults(t *testing.T) {
	t.Parallel()
	seed := numberFrom("SEED", rand.IntN(1_000_000))
	t.Logf("SEED=%d", seed)
	random := rand.New(rand.NewPCG(uint64(seed), 0))

	c := harness.Winnow.NewCluster(t, 3, "replica.lag.time.max.ms=3000")
	network := newNetwork(t, c)
	c.Start()
	load := startLoad(t, c)
	load.awaitProgress()

	faults := []struct {
		name       string
		begin, end func(*harness.Node)
	}{
		{"kill", (*harness.Node).Kill, (*harness.Node).Start},
		{"freeze", (*harness.Node).Pause, (*harness.Node).Resume},
		{"cut off", network.isolate, func(*harness.Node) { network.heal() }},
		{"kill and restart at once", func(n *harness.Node) { n.Kill(); n.Start() }, func(*harness.Node) {}},
	}
	random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	for i := range numberFrom("FAULTS", len(faults)) {
		fault, victim := faults[i%len(faults)], c.Leader(eventsTopic, random.Int32N(loadPartitions))
		t.Logf("%s node %d", fault.name, victim.ID)
		fault.begin(victim)
		load.awaitProgress()
		// The next fault may well strike while this victim is still catching up.
		fault.end(victim)
		load.awaitProgress()
	}
	load.stop()

	var agreed string
	for _, leader := range []int32{1, 2, 3} {
		leadEverything(t, c, leader)
		if view := load.verify(); agreed == "" {
			agreed = view
		} else if view != agreed {
			t.Fatalf("node %d serves\n%s\nand node 1\n%s", leader, view, agreed)
		}
	}
	t.Logf("checked %d plain rounds and %d transactions", len(load.writers[0].outcomes), len(load.writers[1].outcomes))
}

// leadEverything makes one node serve the load's topics from its own copies.
func leadEverything(t *testing.T, c *harness.Cluster, leader int32) {
	t.Helper()
	for _, topic := range []string{eventsTopic, stateTopic} {
		var moves kadm.AlterPartitionAssignmentsReq
		for partition := range int32(loadPartitions) {
			moves.Assign(topic, partition, []int32{leader, leader%3 + 1, (leader+1)%3 + 1})
		}
		awaitInSync(t, c, topic, 1, 2, 3)
		results, err := c.Admin().AlterPartitionAssignments(t.Context(), moves)
		harness.Check(t, errors.Join(err, results.Error()))
		electPreferred(t, c, topic)
		awaitDecided(t, c, topic)
	}
}

// awaitDecided waits until the last transaction's markers are written.
func awaitDecided(t *testing.T, c *harness.Cluster, topic string) {
	t.Helper()
	harness.Eventually(t, func() error {
		stable, stableErr := c.Admin().ListCommittedOffsets(t.Context(), topic)
		ends, endErr := c.Admin().ListEndOffsets(t.Context(), topic)
		if err := errors.Join(stableErr, endErr, stable.Error(), ends.Error()); err != nil {
			return err
		}
		for partition, end := range ends[topic] {
			if at := stable[topic][partition].Offset; at != end.Offset {
				return fmt.Errorf("%s-%d is stable up to %d of %d", topic, partition, at, end.Offset)
			}
		}
		return nil
	})
}

func TestLeaderThatIsCutOffAcknowledgesNothing(t *testing.T) {
	t.Parallel()
	c := harness.Winnow.NewCluster(t, 3, "replica.lag.time.max.ms=1000")
	network := newNetwork(t, c)
	c.Start()
	// With a minimum of one, only the metadata store keeps it from going on alone.
	c.CreateTopic("t", 1, 3, "min.insync.replicas=1")
	c.Produce("t", harness.Record("k", "before"))
	awaitInSync(t, c, "t", 1, 2, 3)
	leader := c.Leader("t", 0)
	network.isolate(leader)

	var records batch.Builder
	records.Add(time.Now().UnixMilli(), nil, []byte("unreplicated"))
	request := kmsg.NewPtrProduceRequest()
	request.Acks, request.TimeoutMillis = -1, 4000
	request.Topics = []kmsg.ProduceRequestTopic{{Topic: "t", TopicID: topicID(t, leader), Partitions: []kmsg.ProduceRequestTopicPartition{
		{Records: records.Build()},
	}}}
	client := leader.Client(kgo.ProduceRequestTimeout(4 * time.Second))
	response, err := request.RequestWith(t.Context(), client.SeedBrokers()[0])
	harness.Check(t, err)
	if err := kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode); !kerr.IsRetriable(err) {
		t.Fatalf("the write gave %v, want a retriable error", err)
	}
	if len(leader.Find("unreplicated")) == 0 {
		t.Fatal("the write never reached the leader's log")
	}

	other := c.Node(leader.ID%3 + 1)
	awaitLog(t, other, fmt.Sprintf(`"broker is down" broker=%d`, leader.ID))
	network.heal()
	awaitInSync(t, c, "t", 1, 2, 3)
	c.Produce("t", harness.Record("k", "after"))
	electPreferred(t, c, "t")
	expectRecords(t, c.Endpoint, "t", "0:k=before", "1:k=after")
}

func topicID(t *testing.T, node *harness.Node) [16]byte {
	return ask(t, node, kmsg.NewPtrMetadataRequest()).(*kmsg.MetadataResponse).Topics[0].TopicID
}
