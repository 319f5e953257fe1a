package cluster

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/test/harness"
)

func TestWipedVoterIsReplacedAndVotesAgain(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3)
	c.CreateTopic("t", 1, 3)
	c.Produce("t", harness.Record("k", "before"))
	reassign(t, c, "t", 3, 1, 2)
	c.CreateTopic("lone", 2, 1)
	reassign(t, c, "lone", 3)

	c.Node(3).Kill()
	wipe(t, c.Node(3))
	c.Start()
	awaitLog(t, c.Node(3), `offsets start again at 0" topic=lone partitions="[0 1]"`)
	awaitMetric(t, c.Node(3), "winnow_partitions_restarted_empty 2")
	awaitInSync(t, c, "t", 1, 2, 3)

	// Nothing could change from here on without node 3's vote.
	c.Node(1).Stop()
	electPreferred(t, c, "t")
	c.Produce("t", harness.Record("k", "after"))
	expectRecords(t, c.Endpoint, "t", "0:k=before", "1:k=after")
}

func TestBrokerJoinsTakesPartitionsAndLeaves(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3)
	c.CreateTopic("t", 1, 2)
	c.Produce("t", harness.Record("k", "moved-value"))
	broker := c.AddNode()
	c.Start()

	reassign(t, c, "t", 4)
	expectRecords(t, broker.Endpoint, "t", "0:k=moved-value")
	harness.Eventually(t, func() error {
		if files := c.Find("moved-value"); len(files) != 1 || !strings.HasPrefix(files[0], broker.Dir) {
			return fmt.Errorf("the record is in %q, want it on node 4 alone", files)
		}
		return nil
	})

	reassign(t, c, "t", 1, 2, 3)
	broker.Stop()
	harness.Eventually(t, func() error {
		response := ask(t, c.Node(2), &kmsg.UnregisterBrokerRequest{BrokerID: 4})
		return kerr.ErrorForCode(response.(*kmsg.UnregisterBrokerResponse).ErrorCode)
	})
	if _, err := c.Admin().CreateTopic(t.Context(), 1, 4, nil, "wide"); !errors.Is(err, kerr.InvalidReplicationFactor) {
		t.Fatalf("four replicas after the fourth broker left gave %v", err)
	}
	expectRecords(t, c.Endpoint, "t", "0:k=moved-value")
}

func TestVoterIsExchangedByARollingRestart(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3)
	c.CreateTopic("t", 1, 3)
	c.Produce("t", harness.Record("k", "v"))
	old, successor := c.Node(3), c.AddNode()
	voters := votersSetting(c.Node(1), c.Node(2), successor)
	successor.Set(voters, "process.roles=broker,controller",
		"listeners=PLAINTEXT://"+successor.Addr+",CONTROLLER://"+successor.ControllerAddr)
	c.Start()
	reassign(t, c, "t", 1, 2, 4)
	old.Stop()
	for _, id := range []int32{1, 2} {
		c.Node(id).Set(voters)
		c.Node(id).Restart()
		awaitInSync(t, c, "t", 1, 2, 4)
	}
	awaitLog(t, c.Node(2), "removed a voter")

	// Two of three are a majority, where two of four were not.
	c.Node(1).Stop()
	c.CreateTopic("later", 1, 2)
	expectRecords(t, c.Endpoint, "t", "0:k=v")
}

func TestVoterMovesToAnotherAddress(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3)
	moved := c.Node(3)
	moved.Stop()
	moved.ControllerAddr = harness.FreeAddr(t)
	moved.Set("listeners=PLAINTEXT://"+moved.Addr+",CONTROLLER://"+moved.ControllerAddr, votersSetting(c.Nodes...))
	c.Start()
	c.Node(1).Set(votersSetting(c.Nodes...))
	c.Node(1).Restart()
	c.Node(2).Stop()
	c.CreateTopic("t", 1, 2)
}

func TestSingleNodeGrowsIntoACluster(t *testing.T) {
	t.Parallel()
	c := harness.Winnow.NewCluster(t, 3)
	first := c.Node(1)
	first.Set(votersSetting(first))
	first.Start()
	first.CreateTopic("t", 1, 1, "cleanup.policy=compact")
	first.Produce("t", harness.Record("a", "1"), harness.Record("b", "2"))
	var position kadm.Offsets
	position.Add(kadm.Offset{Topic: "t", At: 1, LeaderEpoch: -1})
	harness.Check(t, first.Admin().CommitAllOffsets(t.Context(), "readers", position))
	transaction := first.Client(kgo.TransactionalID("writer"))
	_, _, err := transaction.ProducerID(t.Context())
	harness.Check(t, err)
	transaction.Close()
	first.CreateTopic("people", 1, 1, "cleanup.policy=compact")
	first.Produce("people", harness.Record("u1", "Ann"))
	first.CLI("erase", "people", "--key", "u1", "--yes").Output()
	before, err := first.Admin().Metadata(t.Context(), "t")
	harness.Check(t, err)
	first.Stop()

	first.Set(votersSetting(c.Nodes...))
	first.Launch()
	awaitLog(t, first, "waiting for a majority")
	c.Start()
	if _, err := os.Stat(filepath.Join(first.DataDir, "metadata.db")); err == nil {
		t.Fatal("the single node's metadata was left behind to go stale")
	}
	reassign(t, c, "t", 1, 2, 3)
	for _, internal := range []string{"__consumer_offsets", "__transaction_state", "__erasures"} {
		awaitInSync(t, c, internal, 1, 2, 3)
	}
	first.Kill()

	awaitInSync(t, c, "t", 2, 3)
	c.Produce("t", harness.Record("c", "3"))
	expectRecords(t, c.Endpoint, "t", "0:a=1", "1:b=2", "2:c=3")
	after, err := c.Node(2).Admin().Metadata(t.Context(), "t")
	harness.Check(t, err)
	committed, err := c.Node(2).Admin().FetchOffsets(t.Context(), "readers")
	harness.Check(t, err)
	if at := committed["t"][0].At; at != 1 || after.Cluster != before.Cluster || after.Topics["t"].ID != before.Topics["t"].ID {
		t.Fatalf("the group is at %d, want 1; the metadata went from %+v to %+v", at, before, after)
	}
}

func TestTwoNodesServeGroupsUnderTheDefaultFactors(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 2, "offsets.topic.replication.factor=3")
	c.CreateTopic("t", 1, 2)
	var position kadm.Offsets
	position.Add(kadm.Offset{Topic: "t", LeaderEpoch: -1})
	harness.Check(t, c.Admin().CommitAllOffsets(t.Context(), "readers", position))
	awaitInSync(t, c, "__consumer_offsets", 1, 2)
}

func TestStrangersAreRefusedAndHarmNothing(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3)
	broker := c.AddNode()
	c.Start()
	c.CreateTopic("t", 1, 4)

	stranger := harness.Start(t)
	stranger.CreateTopic("own", 1, 1)
	stranger.Produce("own", harness.Record("k", "v"))
	stranger.Stop()

	twin := harness.Winnow.NewNode(t, votersSetting(c.Nodes[:3]...), "node.id=2")
	expectRefusal(t, twin, "another running voter has node.id=2")
	twin = harness.Winnow.NewNode(t, votersSetting(c.Nodes[:3]...), "node.id=4")
	expectRefusal(t, twin, "another running broker has this node.id, at "+broker.Addr)

	// A folder of another cluster, under a voter.
	c.Node(1).Stop()
	c.Node(1).Set("log.dirs=" + stranger.DataDir)
	expectRefusal(t, c.Node(1), "the data folder belongs to another cluster")
	// A voter's folder, started alone.
	c.Node(1).Set("log.dirs="+c.Node(1).DataDir, votersSetting(c.Node(1)))
	expectRefusal(t, c.Node(1), "the data folder belongs to cluster")

	c.Node(1).Set(votersSetting(c.Nodes[:3]...))
	c.Start()
	awaitInSync(t, c, "t", 1, 2, 3, 4)
	stranger.Start()
	expectRecords(t, stranger.Endpoint, "own", "0:k=v")
}
