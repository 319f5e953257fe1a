//go:build upgrade

package upgrade

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/winnow/winnow/test/harness"
	"github.com/winnow/winnow/test/load"
)

const release = "3216702"

func releasedBinary(t *testing.T) string {
	dir := harness.Cached(t, "release", []byte(release), func(dir string) {
		archive := filepath.Join(dir, "source.tar")
		harness.NewCommand(t, "git", "-C", harness.Root(t), "archive", "--output", archive, release).Output()
		harness.NewCommand(t, "tar", "-C", dir, "-xf", archive).Output()
		build := harness.NewCommand(t, "go", "-C", dir, "build", "-buildvcs=false", "-o", "winnow", "./cmd/winnow")
		build.Timeout = harness.InstallTimeout
		build.Output()
	})
	return filepath.Join(dir, "winnow")
}

// estate is one of each thing that a cluster stores.
type estate struct {
	*testing.T
	*harness.Endpoint
	receipts []string
}

func populate(t *testing.T, brokers *harness.Endpoint, cli string, replicas int16) *estate {
	e := &estate{T: t, Endpoint: brokers}
	e.CreateTopic("users", 1, replicas, "cleanup.policy=compact", "delete.retention.ms=7776000000")
	e.CreateTopic("events", 1, replicas, "retention.bytes=1048576")
	e.Produce("users", harness.Record("u1", "old"), harness.Record("u2", "Bob"), harness.Record("u1", "Ann"), harness.Tombstone("u2"))
	e.Produce("events", harness.Record("e", "deleted"), harness.Record("e", "kept"))
	e.run(cli, "compact", "users")

	var offsets kadm.Offsets
	offsets.AddOffset("events", 0, 1, -1)
	deleted, err := e.Admin().DeleteRecords(t.Context(), offsets)
	harness.Check(t, errors.Join(err, deleted.Error()))
	harness.Eventually(t, func() error { return e.Admin().CommitAllOffsets(t.Context(), "billing", offsets) })
	e.erase(cli)
	return e
}

func (e *estate) run(cli string, args ...string) string {
	e.Helper()
	return harness.NewCommand(e.T, slices.Concat([]string{cli}, args, []string{"--bootstrap-server", e.Bootstrap()})...).Output()
}

func (e *estate) erase(cli string) {
	key := fmt.Sprint("person-", len(e.receipts))
	e.Produce("events", harness.Record(key, "<private>"))
	var receipt struct{ ID string }
	harness.Check(e.T, json.Unmarshal([]byte(e.run(cli, "erase", "events", "--key", key, "--yes", "--json")), &receipt))
	e.receipts = append(e.receipts, receipt.ID)
}

func (e *estate) check(cli string) {
	e.Helper()
	for topic, want := range map[string][]string{"users": {"2:u1=Ann", "3:u2"}, "events": {"1:e=kept"}} {
		if got := harness.Describe(e.ReadCommitted(topic, 0)); !slices.Equal(got, want) {
			e.Fatalf("%s holds %q, want %q", topic, got, want)
		}
	}
	positions, err := e.Admin().FetchOffsets(e.Context(), "billing")
	harness.Check(e.T, err)
	if position, _ := positions.Lookup("events", 0); position.At != 1 {
		e.Errorf("the group is at %+v", position)
	}
	for _, id := range e.receipts {
		if receipt := e.run(cli, "receipts", id); !strings.Contains(receipt, "complete since") {
			e.Errorf("receipt %s reads:\n%s", id, receipt)
		}
	}
	if value := e.run(cli, "get", "users", "u1"); value != "Ann\n" {
		e.Errorf("get gives %q", value)
	}
}

// lowerHorizon checks that a tombstone which the release compacted follows a new setting.
func (e *estate) lowerHorizon() {
	e.AlterTopic("users", "delete.retention.ms=1000")
	harness.Eventually(e.T, func() error {
		if got := harness.Describe(e.Read("users", 0)); len(got) > 1 {
			return fmt.Errorf("users holds %q", got)
		}
		return nil
	})
}

func TestASingleNodeUpgrades(t *testing.T) {
	old := releasedBinary(t)
	for name, stop := range map[string]func(*harness.Node){"after a stop": (*harness.Node).Stop, "after a crash": (*harness.Node).Kill} {
		t.Run(name, func(t *testing.T) {
			node := harness.Winnow.NewNode(t)
			node.Binary = old
			node.Start()
			e := populate(t, node.Endpoint, old, 1)
			stop(node)
			node.Binary = harness.Binary(t)
			node.Start()
			e.check(node.Binary)
			e.check(old)
			e.lowerHorizon()
			if log := node.Log(); strings.Contains(log, "level=ERROR") || strings.Contains(log, "rebuilt") {
				t.Error("the broker found fault with the folder")
			}
		})
	}
}

func TestThreeNodesUpgradeOneByOneUnderLoad(t *testing.T) {
	old, current := releasedBinary(t), harness.Binary(t)
	c := harness.Winnow.NewCluster(t, 3, "min.insync.replicas=2")
	for _, node := range c.Nodes {
		node.Binary = old
	}
	c.Start()
	e := populate(t, c.Endpoint, old, 3)
	writers := load.Start(t, c.Endpoint, 20*time.Millisecond)

	for _, node := range c.Nodes {
		writers.AwaitProgress()
		node.Stop()
		writers.AwaitProgress()
		node.Binary = current
		c.Start()
		awaitAllInSync(t, c)
		e.erase(current)
		e.check(current)
	}
	writers.Finish()
	writers.Check()
	e.lowerHorizon()
	if files := c.Find("<private>"); len(files) > 0 {
		t.Errorf("an erased value is in %v", files)
	}
}

func awaitAllInSync(t *testing.T, c *harness.Cluster) {
	harness.Eventually(t, func() error {
		topics, err := c.Admin().ListTopicsWithInternal(t.Context())
		topics.EachPartition(func(p kadm.PartitionDetail) {
			if len(p.ISR) < len(c.Nodes) {
				err = fmt.Errorf("%s-%d has %v in sync", p.Topic, p.Partition, p.ISR)
			}
		})
		return err
	})
}
