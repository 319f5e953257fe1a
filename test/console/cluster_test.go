//go:build interop

package console

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnow/winnow/test/harness"
)

func TestAnyNodeShowsTheClusterAndWhatHoldsItBack(t *testing.T) {
	cluster := harness.StartCluster(t, 3)
	cluster.CreateTopic("users", 3, 3, "cleanup.policy=compact")
	cluster.Produce("users", harness.Record("u1", "secret"), harness.Record("u2", "Bob"))
	cluster.CreateTopic("ledger", 1, 3, "cleanup.policy=compact", "max.compaction.lag.ms=200")
	open := cluster.Client(kgo.TransactionalID("slow"), kgo.DefaultProduceTopic("ledger"), kgo.TransactionTimeout(5*time.Minute))
	harness.Check(t, open.BeginTransaction())
	harness.Check(t, open.ProduceSync(t.Context(), harness.Record("open", "1")).FirstErr())
	cluster.Produce("ledger", harness.Record("a", "1"), harness.Record("a", "2"))
	b := openBrowser(t, cluster.Nodes[0])

	b.visit("/erasure?topic=users")
	b.fill("keys", "u1")
	b.press("Dry run")
	absent := cluster.Nodes[2]
	absent.Stop()
	b.fill("confirm", "users")
	b.press("Erase")
	b.expect("#live", "Pending: waiting for broker 3")
	b.inspect("trouble-receipt")
	receipt := evaluate[string](b, `location.pathname`)

	b.revisitUntil("/", "Overdue", "A transaction is still open", "unreachable", "out of sync")
	b.inspect("trouble-overview")
	b.revisitUntil("/topics/ledger", "late on broker", "2 of 3 in sync")
	b.inspect("trouble-topic")

	b.visit(receipt)
	absent.Start()
	b.expect("#state", "complete")
	if files := cluster.Find("secret"); len(files) > 0 {
		t.Errorf("the value is still in %v", files)
	}
}
