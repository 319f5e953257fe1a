package cluster

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/test/harness"
	"github.com/winnow/winnow/test/load"
)

// ROUNDS sets how often each fault is made, and SEED picks their order and victims.
func TestNoAcknowledgedRecordIsLostDoubledOrReorderedByFaults(t *testing.T) {
	t.Parallel()
	dice := rand.New(rand.NewPCG(harness.NumberFromEnv(t, "SEED"), 0))
	c := harness.Winnow.NewCluster(t, 3, "min.insync.replicas=2", "replica.lag.time.max.ms=1500")
	network := newNetwork(t, c)
	c.Start()
	writers := load.Start(t, c.Endpoint, 20*time.Millisecond)

	heal := func(*harness.Node) { network.heal() }
	briefly := func() { time.Sleep(time.Duration(dice.IntN(1000)) * time.Millisecond) }
	// A leader that keeps its session stays the leader, and refuses writes.
	pastTheLag := func() { time.Sleep(3 * time.Second) }
	faults := []struct {
		name  string
		begin func(*harness.Node)
		last  func()
		end   func(*harness.Node)
	}{
		{"kill -9", (*harness.Node).Kill, writers.AwaitProgress, (*harness.Node).Start},
		{"kill -9 and start at once", (*harness.Node).Kill, func() {}, (*harness.Node).Start},
		{"SIGSTOP", (*harness.Node).Pause, writers.AwaitProgress, (*harness.Node).Resume},
		{"brief SIGSTOP", (*harness.Node).Pause, briefly, (*harness.Node).Resume},
		{"cut off", network.isolate, writers.AwaitProgress, heal},
		{"briefly cut off", network.isolate, briefly, heal},
		{"cut off from brokers but not voters", network.isolateBroker, pastTheLag, heal},
	}
	for range harness.NumberFromEnv(t, "ROUNDS") {
		for _, i := range dice.Perm(len(faults)) {
			// The last victim may well be catching up still.
			writers.AwaitProgress()
			fault, victim := faults[i], c.Leader(load.Topics[0], dice.Int32N(load.Partitions))
			t.Logf("%s node %d: %s", time.Now().Format(time.TimeOnly), victim.ID, fault.name)
			fault.begin(victim)
			fault.last()
			fault.end(victim)
		}
	}
	writers.AwaitProgress()
	for _, node := range c.Nodes {
		node.Kill()
	}
	c.Start()
	writers.Finish()

	var agreed string
	for _, node := range c.Nodes {
		handTo(t, c, node.ID, load.Topics...)
		view := writers.Check()
		if agreed = cmp.Or(agreed, view); view != agreed {
			t.Fatalf("node %d serves\n%s\nand node 1\n%s", node.ID, view, agreed)
		}
	}
	t.Logf("checked %v", writers)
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
