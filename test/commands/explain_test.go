package commands

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnow/winnow/internal/admin"
	"github.com/winnow/winnow/test/harness"
)

func TestTheCountIsTrueAfterCompaction(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	node.CreateTopic("counters", 1, 1, "cleanup.policy=compact")
	var lines strings.Builder
	for i := range 1_000_000 {
		fmt.Fprintf(&lines, "%d=1\n", i%100)
	}
	node.CLI("produce", "counters", "--key-separator", "=").Stdin(lines.String()).Output()
	node.CLI("compact", "counters").Output()

	if got := node.CLI("explain", "counters").Output(); !strings.Contains(got, "holds 100 records") {
		t.Errorf("explain says:\n%s", got)
	}
	_, body := node.Get("/api/v1/topics")
	if _, end := node.Offsets("counters", 0); decode[admin.TopicList](t, body).Topics[0].Records != 100 || end != 1_000_000 {
		t.Errorf("the log ends at %d, and is listed as %s", end, body)
	}
}

func TestRecordsThatArriveExpiredDoNotGoInSilence(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, "log.retention.check.interval.ms=200")
	node.CreateTopic("clicks", 1, 1)
	inSeconds := harness.Record("k", "v")
	inSeconds.Timestamp = time.UnixMilli(time.Now().Unix())
	node.Produce("clicks", inSeconds)
	harness.Eventually(t, func() error {
		if start, _ := node.Offsets("clicks", 0); start != 1 {
			return fmt.Errorf("the log starts at %d", start)
		}
		return nil
	})

	if got := node.CLI("explain", "clicks").Output(); !strings.Contains(got, "1 record arrived already older than retention.ms") {
		t.Errorf("explain says:\n%s", got)
	}
	if log := node.Log(); !strings.Contains(log, "level=WARN") || !strings.Contains(log, "topic=clicks") {
		t.Errorf("the log says:\n%s", log)
	}
	if _, metrics := node.Get("/metrics"); !regexp.MustCompile(`(?m)^winnow_\w*expired_on_arrival\w*\{.*topic="clicks".*\} 1$`).MatchString(metrics) {
		t.Error("no metric counts the record")
	}
}

func TestOnlyCommittedStateIsShown(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	node.CreateTopic("users", 1, 1, "cleanup.policy=compact")
	writer := node.Client(kgo.TransactionalID("writer"), kgo.DefaultProduceTopic("users"))
	write := func(value string) {
		harness.Check(t, writer.BeginTransaction())
		harness.Check(t, writer.ProduceSync(t.Context(), harness.Record("u1", value)).FirstErr())
	}
	write("committed")
	harness.Check(t, writer.EndTransaction(t.Context(), kgo.TryCommit))
	write("aborted")
	harness.Check(t, writer.EndTransaction(t.Context(), kgo.TryAbort))
	write("open")

	check := func(when string) {
		_, snapshot := node.Get("/api/v1/topics/users/snapshot")
		got := node.CLI("get", "users", "u1").Output() + node.CLI("snapshot", "users").Output() + node.CLI("consume", "users").Output()
		if got != "committed\nu1\tcommitted\nu1\tcommitted\n" || !strings.HasSuffix(snapshot, `"value":"committed"}`+"\n") {
			t.Errorf("%s: get, snapshot and consume gave %q, and the API %s", when, got, snapshot)
		}
	}
	check("before compaction")
	if got := node.CLI("compact", "users").Output(); !strings.Contains(got, "a transaction is still open") {
		t.Errorf("compact says:\n%s", got)
	}
	check("after compaction")
}
