package commands

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnow/winnow/test/harness"
)

func TestStateIsReadPastAnOpenTransaction(t *testing.T) {
	t.Parallel()
	node := harness.Subject().Start(t)
	node.CreateTopic("users", 1, 1, "cleanup.policy=compact")
	begin := func(id string, record *kgo.Record) *kgo.Client {
		producer := node.Client(kgo.TransactionalID(id), kgo.DefaultProduceTopic("users"))
		harness.Check(t, producer.BeginTransaction())
		harness.Check(t, producer.ProduceSync(t.Context(), record).FirstErr())
		return producer
	}
	node.Produce("users", harness.Record("deleted", "old"), harness.Record("open", "old"), harness.Record("aborted", "old"))
	begin("open", harness.Record("open", "new"))
	node.Produce("users", harness.Tombstone("deleted"))
	aborting, committing := begin("aborting", harness.Record("aborted", "new")), begin("committing", harness.Record("committed", "new"))
	// These put the markers on another page than their records.
	for range 3 {
		node.Produce("users", harness.Record("large", strings.Repeat("x", 900_000)))
	}
	harness.Check(t, aborting.EndTransaction(t.Context(), kgo.TryAbort))
	harness.Check(t, committing.EndTransaction(t.Context(), kgo.TryCommit))
	node.Produce("users", harness.Tombstone("large"))
	harness.Eventually(t, func() error {
		if _, end := node.Offsets("users", 0); end < 13 {
			return errors.New("the markers are not yet written")
		}
		return nil
	})

	want := []string{"aborted\told", "committed\tnew", "open\told"}
	if got := slices.Sorted(strings.SplitSeq(strings.TrimSpace(node.CLI("snapshot", "users").Output()), "\n")); !slices.Equal(got, want) {
		t.Errorf("the snapshot is %.200q, want %q", got, want)
	}
	if node.Kind == harness.Kafka {
		return
	}
	for key, value := range map[string]string{"deleted": "", "open": "old\n", "aborted": "old\n", "committed": "new\n"} {
		if got := node.CLI("get", "users", key).Run().Stdout; got != value {
			t.Errorf("get %s prints %q, want %q", key, got, value)
		}
	}
	if _, lines := node.Get("/api/v1/topics/users/snapshot"); strings.Count(lines, "\n") != len(want) || strings.Contains(lines, "deleted") {
		t.Errorf("over HTTP the snapshot is %.500s", lines)
	}
}
