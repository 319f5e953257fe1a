// Package metrics tests /metrics on the built binary, and what depends on its
// names: the reference in the docs and the example alert rules.
package metrics

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnow/winnow/test/harness"
)

var rewrite = flag.Bool("rewrite", false, "write the table in docs/metrics.md from a broker's metrics")

func scrape(t *testing.T, node *harness.Node) string {
	t.Helper()
	status, body := node.Get("/metrics")
	if status != 200 {
		t.Fatalf("/metrics answers %d: %s", status, body)
	}
	return body
}

// await waits until a series, spelled with its labels, has a value that ok accepts.
func await(t *testing.T, node *harness.Node, series string, ok func(float64) bool) {
	t.Helper()
	harness.Eventually(t, func() error {
		for line := range strings.Lines(scrape(t, node)) {
			if text, found := strings.CutPrefix(strings.TrimSpace(line), series+" "); found {
				if value, err := strconv.ParseFloat(text, 64); err != nil || !ok(value) {
					return fmt.Errorf("%s is %s", series, text)
				}
				return nil
			}
		}
		return fmt.Errorf("there is no %s", series)
	})
}

func is(want float64) func(float64) bool { return func(got float64) bool { return got == want } }

func positive(value float64) bool { return value > 0 }

// troubled returns a broker on which every metric has a series: a group lags,
// and an open transaction keeps a compaction overdue until it is ended.
func troubled(t *testing.T) (node *harness.Node, transaction *kgo.Client) {
	node = harness.Start(t)
	node.CreateTopic("clicks", 1, 1)
	node.Produce("clicks", harness.Record("a", "1"), harness.Record("b", "2"), harness.Record("c", "3"))
	var offsets kadm.Offsets
	offsets.AddOffset("clicks", 0, 1, -1)
	harness.Check(t, node.Admin().CommitAllOffsets(t.Context(), "say \"hi\"\n", offsets))

	node.CreateTopic("users", 1, 1, "cleanup.policy=compact", "max.compaction.lag.ms=200")
	transaction = node.Client(kgo.TransactionalID("slow"), kgo.DefaultProduceTopic("users"), kgo.TransactionTimeout(5*time.Minute))
	harness.Check(t, transaction.BeginTransaction())
	harness.Check(t, transaction.ProduceSync(t.Context(), harness.Record("open", "1")).FirstErr())
	node.Produce("users", harness.Record("u1", "Ann"), harness.Record("u1", "null"))
	await(t, node, `winnow_cleanup_overdue_cause{cause="open_transaction"}`, is(1))
	return node, transaction
}

func TestOverdueIsZeroOnAnEmptyBroker(t *testing.T) {
	t.Parallel()
	if body := scrape(t, harness.Start(t)); !strings.Contains(body, "\nwinnow_cleanup_overdue_seconds 0\n") {
		t.Errorf("an empty broker does not report being on time:\n%s", body)
	}
}

func TestFiguresFollowWhatHappens(t *testing.T) {
	t.Parallel()
	node, transaction := troubled(t)
	await(t, node, `winnow_cleanup_overdue_seconds`, positive)
	await(t, node, `winnow_topic_cleanup_overdue_seconds{topic="users"}`, positive)
	await(t, node, `winnow_topic_cleanup_overdue_seconds{topic="clicks"}`, is(0))
	await(t, node, `winnow_topic_produced_records_total{topic="clicks"}`, is(3))
	await(t, node, `winnow_topic_null_text_records_total{topic="users"}`, is(1))
	await(t, node, `winnow_group_lag_offsets{group="say \"hi\"\n",topic="clicks"}`, is(2))
	await(t, node, `winnow_request_duration_seconds_count{request="Produce"}`, positive)

	harness.Check(t, transaction.EndTransaction(t.Context(), kgo.TryCommit))
	await(t, node, `winnow_cleanup_overdue_seconds`, is(0))
	await(t, node, `winnow_topic_records{topic="users"}`, is(2))
	await(t, node, `winnow_cleaner_removed_records_total`, positive)

	node.Read("clicks", 0)
	await(t, node, `winnow_topic_consumed_bytes_total{topic="clicks"}`, positive)
	node.Produce("clicks", &kgo.Record{Value: []byte("in seconds"), Timestamp: time.UnixMilli(time.Now().Unix())})
	await(t, node, `winnow_topic_expired_on_arrival_records_total{topic="clicks"}`, is(1))
}

var (
	familyPattern = regexp.MustCompile(`# HELP (winnow_\w+) (.*)\n# TYPE \w+ (\w+)\n(.*)`)
	labelPattern  = regexp.MustCompile(`[{,](\w+)="`)
)

// reference returns a row of a Markdown table for each of Winnow's own metrics.
func reference(body string) map[string]string {
	rows := map[string]string{}
	for _, family := range familyPattern.FindAllStringSubmatch(body, -1) {
		var labels []string
		for _, label := range labelPattern.FindAllStringSubmatch(family[4], -1) {
			if label[1] != "le" {
				labels = append(labels, "`"+label[1]+"`")
			}
		}
		rows[family[1]] = fmt.Sprintf("| `%s` | %s | %s | %s |\n", family[1], family[3], strings.Join(labels, ", "), family[2])
	}
	return rows
}

func TestReferenceAndAlertsNameRealMetrics(t *testing.T) {
	t.Parallel()
	node, _ := troubled(t)
	rows := reference(scrape(t, node))

	alerts, err := os.ReadFile(filepath.Join(harness.Root(t), "deploy", "alerts.yml"))
	harness.Check(t, err)
	for _, name := range regexp.MustCompile(`winnow_\w+`).FindAllString(string(alerts), -1) {
		if rows[name] == "" {
			t.Errorf("an alert rule uses %s, which is no metric", name)
		}
	}

	const head = "| Metric | Type | Labels | Meaning |\n|---|---|---|---|\n"
	path := filepath.Join(harness.Root(t), "docs", "metrics.md")
	page, err := os.ReadFile(path)
	harness.Check(t, err)
	want, _, _ := strings.Cut(string(page), head)
	want += head
	for _, name := range slices.Sorted(maps.Keys(rows)) {
		want += rows[name]
	}
	if *rewrite {
		harness.Check(t, os.WriteFile(path, []byte(want), 0o600))
	} else if string(page) != want {
		t.Error("docs/metrics.md does not list the broker's metrics; run make docs")
	}
}
