//go:build interop

package interop

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnow/winnow/internal/audit"
	"github.com/winnow/winnow/test/harness"
)

func TestAuditAndPlanOnKafka(t *testing.T) {
	t.Parallel()
	node := harness.Kafka.Start(t, promptCleanup...)
	t.Run("audit judges by Kafka's rules", func(t *testing.T) { checkVerdicts(t, node.With(t)) })
	t.Run("audit predicts the disk", func(t *testing.T) { checkPredictions(t, node) })
	t.Run("plan for delete", func(t *testing.T) { checkRetentionPlan(t, node) })
	t.Run("plan for compact", func(t *testing.T) { checkCompactionPlan(t, node) })
}

func TestPlanOnWinnow(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, promptCleanup...)
	t.Run("delete", func(t *testing.T) { checkRetentionPlan(t, node) })
	t.Run("compact", func(t *testing.T) { checkCompactionPlan(t, node) })
}

func auditOf(t *testing.T, brokers *harness.Endpoint, topic, deadline string) audit.TopicReport {
	t.Helper()
	result := brokers.CLI("audit", topic, "--deadline", deadline, "--json").Run()
	var report audit.Report
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil || report.Broker != audit.Kafka || report.OK != (result.ExitCode == 0) {
		t.Fatalf("audit gave %+v", result)
	}
	return report.Topics[0]
}

func checkVerdicts(t *testing.T, kafka *harness.Endpoint) {
	kafka.CreateTopic("day", 1, 1, "retention.ms=86400000")
	kafka.CreateTopic("ever", 1, 1, "retention.ms=-1")
	kafka.CreateTopic("table", 1, 1, "cleanup.policy=compact", "max.compaction.lag.ms=1000")

	if day := auditOf(t, kafka, "day", "30d"); !day.OK || day.Lifetimes()[0] != "8d 2h" {
		t.Errorf("the 1-day topic: %+v", day)
	}
	if day := auditOf(t, kafka, "day", "2d"); day.OK || day.Findings[0].Code != audit.SegmentAge {
		t.Errorf("the 1-day topic against two days: %+v", day)
	}
	if table := auditOf(t, kafka, "table", "30d"); table.OK || table.OverwrittenMs != nil || table.Fix.Sufficient || table.Fix.Command != "" {
		t.Errorf("the compacted topic: %+v", table)
	}
	ever := auditOf(t, kafka, "ever", "30d")
	if ever.OK || ever.RecordMs != nil || ever.Findings[0].Code != audit.UnlimitedRetention {
		t.Fatalf("the keep-for-ever topic: %+v", ever)
	}

	command := strings.Fields(ever.Fix.Command)
	harness.Tool(t, strings.TrimSuffix(command[0], ".sh"), command[1:]...).Output()
	harness.Eventually(t, func() error {
		if fixed := auditOf(t, kafka, "ever", "30d"); !fixed.OK {
			return fmt.Errorf("after its fix: %+v", fixed)
		}
		return nil
	})
}

func checkPredictions(t *testing.T, node *harness.Node) {
	kafka := node.With(t)
	const retention, span = 2 * time.Second, 3 * time.Second
	compacted := []string{"cleanup.policy=compact", "max.compaction.lag.ms=500", "delete.retention.ms=500", "file.delete.delay.ms=0"}
	kafka.CreateTopic("quiet", 1, 1, compacted...)
	kafka.CreateTopic("busy", 1, 1, compacted...)
	kafka.CreateTopic("short", 1, 1, "retention.ms=2000", "segment.ms=3000", "message.timestamp.after.max.ms=3000", "file.delete.delay.ms=1000")
	predicted := time.Duration(*auditOf(t, kafka, "short", "1d").RecordMs) * time.Millisecond
	for _, topic := range []string{"quiet", "busy"} {
		kafka.Produce(topic, harness.Record("k", topic+"-secret"), harness.Tombstone("k"))
	}

	// The worst case: the segment's first record is dated as far ahead as it may
	// be, and its last arrives as late, and is dated as far ahead, as still fits.
	written := time.Now()
	first, last := harness.Record("a", "short-secret"), harness.Record("b", "later")
	first.Timestamp, last.Timestamp = written.Add(span), written.Add(2*span)
	kafka.Produce("short", first)
	time.Sleep(time.Until(written.Add(span)))
	kafka.Produce("short", last)
	kafka.Produce("busy", segmentCloser())
	awaitGone := func(text string) {
		harness.Eventually(t, func() error {
			if files := node.Find(text); len(files) > 0 {
				return fmt.Errorf("%s is in %q", text, files)
			}
			return nil
		})
	}
	awaitGone("short-secret")
	const searchSlack = 5 * time.Second // for a search of the folder on a busy machine
	if lived := time.Since(written); lived < 2*span+retention || lived > predicted+searchSlack {
		t.Errorf("the record stayed for %s, and %s was predicted", lived, predicted)
	} else {
		t.Logf("the record stayed for %s, and %s was predicted", lived, predicted)
	}

	awaitGone("busy-secret")
	quiet := auditOf(t, kafka, "quiet", "1d")
	if len(node.Find("quiet-secret")) == 0 || quiet.OK || quiet.Evidence.OverwrittenValues != 1 {
		t.Errorf("the quiet topic's value is in %q, and the audit says %+v", node.Find("quiet-secret"), quiet)
	}
}

const historyRecords = 48_000

// writeHistory writes 20 days of records with skewed keys, a batch an hour.
func writeHistory(t *testing.T, brokers *harness.Endpoint, topic string) {
	random, began := rand.New(rand.NewPCG(1, 2)), time.Now().AddDate(0, 0, -20)
	client := brokers.Client(kgo.DefaultProduceTopic(topic), kgo.ProducerBatchCompression(kgo.NoCompression()))
	for hour := range 480 {
		records := make([]*kgo.Record, historyRecords/480)
		for i := range records {
			records[i] = harness.Record(fmt.Sprint("order-", int(20_000*math.Pow(random.Float64(), 2))), strings.Repeat("v", 50+random.IntN(100)))
			records[i].Timestamp = began.Add(time.Duration(hour)*time.Hour + time.Duration(i)*30*time.Second)
		}
		harness.Check(t, client.ProduceSync(t.Context(), records...).FirstErr())
	}
}

func planOf(t *testing.T, brokers *harness.Endpoint, topic, setting string) audit.TopicForecast {
	t.Helper()
	var forecast audit.Forecast
	harness.Check(t, json.Unmarshal([]byte(brokers.CLI("plan", topic, "--set", setting, "--json").Output()), &forecast))
	return forecast.Topics[0]
}

func logBytes(t *testing.T, node *harness.Node, topic string) (total int64) {
	files, err := filepath.Glob(filepath.Join(node.DataDir, topic+"-*", "*.log"))
	harness.Check(t, err)
	for _, file := range files {
		if info, err := os.Stat(file); err == nil {
			total += info.Size()
		}
	}
	return total
}

func requireNear(t *testing.T, what string, planned, actual int64) {
	t.Helper()
	t.Logf("%s: planned %d, actual %d", what, planned, actual)
	if math.Abs(float64(planned-actual)) > 0.15*float64(actual) {
		t.Errorf("%s: the plan is more than 15%% off", what)
	}
}

func checkRetentionPlan(t *testing.T, node *harness.Node) {
	brokers := node.With(t)
	brokers.CreateTopic("events", 2, 1, "retention.ms=-1", "segment.ms=172800000")
	writeHistory(t, brokers, "events")
	var position kadm.Offsets
	position.AddOffset("events", 0, 1000, -1)
	harness.Eventually(t, func() error { return brokers.Admin().CommitAllOffsets(t.Context(), "slow", position) })
	plan, before := planOf(t, brokers, "events", "retention.ms=7d"), logBytes(t, node, "events")

	brokers.AlterTopic("events", "retention.ms=604800000")
	harness.Eventually(t, func() error {
		for partition := range int32(2) {
			if oldest := brokers.Read("events", partition)[0].Timestamp; time.Since(oldest) > 10*24*time.Hour {
				return fmt.Errorf("partition %d still reaches back to %s", partition, oldest)
			}
		}
		return nil
	})
	start, _ := brokers.Offsets("events", 0)
	requireNear(t, "records deleted", plan.DeleteNow.Records, int64(historyRecords-len(brokers.ReadTopic("events"))))
	requireNear(t, "bytes deleted", plan.DeleteNow.Bytes, before-logBytes(t, node, "events"))
	requireNear(t, "disk in the long run", *plan.After.DiskBytes, logBytes(t, node, "events"))
	requireNear(t, "records that the group loses", plan.Groups[0].UnreadRecords, start-1000)
}

func checkCompactionPlan(t *testing.T, node *harness.Node) {
	brokers := node.With(t)
	brokers.CreateTopic("orders", 1, 1, "retention.ms=-1", "segment.ms=43200000", "min.cleanable.dirty.ratio=0.01")
	writeHistory(t, brokers, "orders")
	plan, before := planOf(t, brokers, "orders", "cleanup.policy=compact"), logBytes(t, node, "orders")

	brokers.AlterTopic("orders", "cleanup.policy=compact")
	var kept []*kgo.Record
	harness.Eventually(t, func() error {
		// All but the active segment, which holds half a day, gets compacted.
		if kept = brokers.ReadTopic("orders"); len(kept) > len(harness.Replay(kept))+historyRecords/30 {
			return fmt.Errorf("%d records are left", len(kept))
		}
		return nil
	})
	requireNear(t, "records deleted", plan.DeleteNow.Records, int64(historyRecords-len(kept)))
	requireNear(t, "bytes deleted", plan.DeleteNow.Bytes, before-logBytes(t, node, "orders"))
	requireNear(t, "records kept", plan.Holds.Records-plan.DeleteNow.Records, int64(len(kept)))
}
