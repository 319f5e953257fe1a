package commands

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/winnow/winnow/internal/admin"
	"github.com/winnow/winnow/test/harness"
)

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	harness.Check(t, json.Unmarshal([]byte(text), &value))
	return value
}

func TestAnyNodeAnswersForTheWholeCluster(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3)
	cluster.CreateTopic("users", 6, 3, "cleanup.policy=compact")
	cluster.CreateTopic("spare", 1, 3)
	var lines strings.Builder
	for _, version := range []string{"stale", "fresh"} {
		for key := range 12 {
			fmt.Fprintf(&lines, "u%d=%s-%[1]d\n", key, version)
		}
	}
	cluster.CLI("produce", "users", "--key-separator", "=").Stdin(lines.String()).Output()
	cluster.CLI("consume", "users", "--group", "readers", "--max-messages", "4").Output()

	for _, node := range cluster.Nodes {
		for key := node.ID; key < 12; key += 3 {
			if got, want := node.CLI("get", "users", fmt.Sprint("u", key)).Output(), fmt.Sprintf("fresh-%d\n", key); got != want {
				t.Errorf("node %d gave %q, want %q", node.ID, got, want)
			}
		}
		explained := node.CLI("explain", "users").Output()
		if !strings.Contains(explained, "holds 24 records") || !strings.Contains(explained, `Group "readers" is 20 offsets behind`) {
			t.Errorf("node %d explains:\n%s", node.ID, explained)
		}
		if _, body := node.Get("/api/v1/topics/users/snapshot"); strings.Count(body, "fresh-") != 12 || strings.Contains(body, "stale") {
			t.Errorf("node %d's snapshot:\n%s", node.ID, body)
		}
	}

	compaction := decode[admin.Compaction](t, cluster.Node(2).CLI("compact", "users", "--json").Output())
	if files := cluster.Find("stale-"); compaction.DoneReplicas != 18 || compaction.RecordsAfter != 12 || len(files) > 0 {
		t.Errorf("after %+v, old values are in %q", compaction, files)
	}

	down, up := cluster.Node(3), cluster.Node(1)
	down.Kill()
	harness.Eventually(t, func() error {
		_, body := up.Get("/api/v1/cluster")
		overview := decode[admin.Overview](t, body)
		if !slices.Equal(overview.Unreachable, []int32{3}) || overview.Records != 12 || overview.UnderReplicatedPartitions < 6 {
			return fmt.Errorf("the overview is %s", body)
		}
		return nil
	})
	for _, test := range [][]string{
		{"fresh-5", "get", "users", "u5"},
		{"There is no answer from broker 3", "explain", "users"},
		{"The replicas on broker 3 were not compacted", "compact", "users"},
		{"retention.ms", "config", "set", "--topic", "users", "cleanup.policy=compact,delete", "retention.ms=1d"},
		{"The records are still on broker 3", "purge", "users", "--yes"},
	} {
		if got := up.CLI(test[1:]...).Output(); !strings.Contains(got, test[0]) {
			t.Errorf("%s with a node down:\n%s", test[1], got)
		}
	}
	if got := up.CLI("topic", "delete", "spare", "--yes").Run(); !strings.Contains(got.Stderr, "stay on the disk of broker 3") {
		t.Errorf("topic delete with a node down: %+v", got)
	}
	down.Start()
	harness.Eventually(t, func() error {
		if files := cluster.Find("fresh-"); len(files) > 0 {
			return fmt.Errorf("purged values are in %q", files)
		}
		return nil
	})
}
