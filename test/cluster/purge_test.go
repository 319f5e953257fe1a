package cluster

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnow/winnow/test/harness"
)

func awaitOnDisk(t *testing.T, node *harness.Node, text string, wanted bool) {
	t.Helper()
	harness.Eventually(t, func() error {
		if files := node.Find(text); (len(files) > 0) != wanted {
			return fmt.Errorf("node %d has %q in %v", node.ID, text, files)
		}
		return nil
	})
}

func TestOnePurgeReachesAReplicaThatWasDown(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3)
	c.AddNode().Start()
	c.AddNode().Start()
	c.CreateTopic("history", 1, 3, "retention.ms=-1", "min.insync.replicas=3")
	reassign(t, c, "history", 1, 4, 5)
	electPreferred(t, c, "history")

	// A purge starts the log at the high watermark, which stands still while too few
	// replicas are in sync. So broker 5 stops with records on both sides of it.
	c.Produce("history", harness.Record("k", "<private>"))
	c.Node(4).Stop()
	leaderOnly := []kgo.Opt{kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite()}
	c.ProduceWith(leaderOnly, "history", harness.Record("k", "<later>"))
	awaitOnDisk(t, c.Node(5), "<later>", true)
	c.Node(5).Stop()

	purge := c.Node(1).CLI("purge", "history", "--yes").Run()
	if output := purge.Stdout + purge.Stderr; purge.ExitCode != 0 || !strings.Contains(output, "brokers 4 and 5") {
		t.Fatalf("purge ended with %d:\n%s", purge.ExitCode, output)
	}
	c.Start()
	for _, node := range c.Nodes {
		awaitOnDisk(t, node, "<private>", false)
	}
	awaitInSync(t, c, "history", 1, 4, 5)
	expectRecords(t, c.Endpoint, "history", "1:k=<later>")

	if _, described := c.Node(1).Get("/api/v1/topics/history"); strings.Contains(described, `"erase"`) {
		t.Errorf("the purge is recorded as an erasure: %s", described)
	}
}
