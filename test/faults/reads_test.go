package faults

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/winnow/winnow/test/harness"
)

// rot changes a byte in the first of a node's files that holds some text.
func rot(t *testing.T, node *harness.Node, text string) {
	t.Helper()
	files := harness.FindInDir(t, node.DataDir, text)
	if len(files) == 0 {
		t.Fatalf("no file holds %s", text)
	}
	edit(t, files[0], func(data []byte) []byte {
		data[strings.Index(string(data), text)] ^= 1
		return data
	})
}

func wantFailure(t *testing.T, command *harness.Command, cause string) harness.Result {
	t.Helper()
	result := command.Run()
	if wantMention(t, result.Stderr, cause); result.ExitCode != 1 {
		t.Errorf("%s ended with status %d", command, result.ExitCode)
	}
	return result
}

func TestAReadThatDependsOnALostTombstoneFails(t *testing.T) {
	t.Parallel()
	for _, target := range []string{"topic", "folder"} {
		node := harness.Start(t)
		node.CreateTopic(topic, 1, 1, "cleanup.policy=compact")
		node.Produce(topic, harness.Record("<person>", "deleted-value"))
		node.Produce(topic, harness.Tombstone("<person>"), harness.Record("<beside it>", "v"))
		node.Produce(topic, harness.Record("later", "kept"))
		node.Stop()
		rot(t, node, "<beside it>")
		node.Start()

		const cause = "offsets 1 to 2"
		for _, args := range [][]string{{"get", topic, "<person>"}, {"snapshot", topic}, {"explain", topic, "--key", "<person>"}} {
			if result := wantFailure(t, node.CLI(args...), cause); result.Stdout != "" {
				t.Errorf("%s printed %q", args[0], result.Stdout)
			}
		}
		wantMention(t, wantFailure(t, node.CLI("consume", topic), cause).Stdout, "deleted-value")
		wantMention(t, node.CLI("consume", topic, "--from", "3").Output(), "kept")
		wantMention(t, node.CLI("get", topic, "later").Output(), "kept")
		wantMention(t, node.CLI("erase", topic, "--key", "<beside it>", "--dry-run").Output(), cause)

		name := map[string]string{"topic": topic, "folder": node.PartitionDir(topic, 0)}[target]
		wantMention(t, node.CLI("drop-damage", name).Run().Stderr, "add --yes")
		wantFailure(t, node.CLI("get", topic, "<person>"), cause)
		wantMention(t, node.CLI("drop-damage", name, "--yes").Output(), "events-0, offsets 1 to 2")
		wantMention(t, node.CLI("snapshot", topic).Output(), "kept")
		wantMention(t, node.Log(), "dropping damage on request")
	}
}

func TestAByteThatDecaysWhileTheBrokerRunsIsFoundAndMended(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3)
	cluster.CreateTopic(topic, 1, 3)
	cluster.Produce(topic, harness.Record("k", "<precious>"))
	node := cluster.Node(cluster.Leader(topic, 0).ID%3 + 1)
	rot(t, node, "<precious>")
	awaitLogged(t, node, "found a damaged batch")
	harness.Eventually(t, func() error {
		if len(node.Find("<precious>")) == 0 {
			return fmt.Errorf("node %d has no good copy", node.ID)
		}
		return nil
	})
}

func TestACoordinatorDoesNotLoadAcrossDamage(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, "offsets.topic.num.partitions=1")
	node.CreateTopic(topic, 1, 1)
	commit := func(group string) error {
		var offsets kadm.Offsets
		offsets.AddOffset(topic, 0, 0, -1)
		return node.Admin().CommitAllOffsets(t.Context(), group, offsets)
	}
	for _, group := range []string{"first", "<rotten>", "last"} {
		harness.Eventually(t, func() error { return commit(group) })
	}
	node.Stop()
	rot(t, node, "<rotten>")
	node.Start()

	harness.Within(t, 10*time.Second, func() error { return mentions(node.Log(), "of __consumer_offsets-0 are damaged") })
	node.CLI("drop-damage", "__consumer_offsets", "--yes").Output()
	harness.Eventually(t, func() error { return commit("last") })
}
