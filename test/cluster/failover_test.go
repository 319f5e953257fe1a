package cluster

import (
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/test/harness"
)

func TestStoppedBrokerHandsOverWithoutWaitingForItsSession(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3, "broker.session.timeout.ms=600000")
	c.CreateTopic("t", 6, 3, "min.insync.replicas=2")
	for i, others := range [][]int32{{2, 3}, {1, 3}, {1, 2}} {
		c.Nodes[i].Stop()
		awaitInSync(t, c, "t", others...)
		c.Produce("t", harness.Record("k", "v"))
		c.Start()
		awaitInSync(t, c, "t", 1, 2, 3)
	}
	expectRecords(t, c.Endpoint, "t", "0:k=v", "1:k=v", "2:k=v")
}

func TestWholeClusterComesBackAfterAStopOrACrash(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3)
	c.CreateTopic("t", 3, 3, "min.insync.replicas=2")
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		c.Produce("t", harness.Record("before", signal.String()))
		for _, node := range c.Nodes {
			node.Signal(signal)
		}
		for _, node := range c.Nodes {
			if code := node.WaitExit(); signal == syscall.SIGTERM && code != 0 {
				t.Fatalf("node %d exited with %d", node.ID, code)
			}
		}
		c.Start()
		awaitInSync(t, c, "t", 1, 2, 3)
	}
	expectRecords(t, c.Endpoint, "t", "0:before=killed", "1:before=terminated")
}

func TestWithoutAQuorumChangesAreRefusedAndRecordsStillFlow(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3)
	c.CreateTopic("t", 1, 1)
	reassign(t, c, "t", 1)
	survivor := c.Node(1)
	survivor.Produce("t", harness.Record("k", "before"))
	c.Node(2).Kill()
	c.Node(3).Kill()

	request := kmsg.NewPtrCreateTopicsRequest()
	request.TimeoutMillis = 1000
	request.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: "refused", NumPartitions: 1, ReplicationFactor: 1}}
	err := kerr.ErrorForCode(ask(t, survivor, request).(*kmsg.CreateTopicsResponse).Topics[0].ErrorCode)
	if !kerr.IsRetriable(err) {
		t.Fatalf("a change without a quorum gave %v, want a retriable error", err)
	}
	survivor.Produce("t", harness.Record("k", "during"))

	c.Start()
	c.CreateTopic("accepted", 1, 3)
	expectRecords(t, c.Endpoint, "t", "0:k=before", "1:k=during")
}
