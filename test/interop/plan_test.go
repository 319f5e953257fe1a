//go:build interop

package interop

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnow/winnow/internal/audit"
	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/test/harness"
)

func TestPlanOnWinnow(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, promptCleanup...)
	t.Run("delete", func(t *testing.T) { checkRetentionPlan(t, node) })
	t.Run("compact", func(t *testing.T) { checkCompactionPlan(t, node) })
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

// logBytes waits until the topic's segment files hold as many records as its
// readers get, since a broker hides records before it unlinks their files.
func logBytes(t *testing.T, node *harness.Node, topic string, served int) (total int64) {
	t.Helper()
	harness.Eventually(t, func() error {
		stored := 0
		total = 0
		err := harness.EachBatch(filepath.Join(node.DataDir, topic+"-*"), func(b batch.Batch) error {
			stored += int(b.Count())
			total += int64(b.Size())
			return nil
		})
		return errors.Join(err, difference(served, stored))
	})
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
	plan, before := planOf(t, brokers, "events", "retention.ms=7d"), logBytes(t, node, "events", historyRecords)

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
	kept := len(brokers.ReadTopic("events"))
	after := logBytes(t, node, "events", kept)
	requireNear(t, "records deleted", plan.DeleteNow.Records, int64(historyRecords-kept))
	requireNear(t, "bytes deleted", plan.DeleteNow.Bytes, before-after)
	requireNear(t, "disk in the long run", *plan.After.DiskBytes, after)
	requireNear(t, "records that the group loses", plan.Groups[0].UnreadRecords, start-1000)
}

func checkCompactionPlan(t *testing.T, node *harness.Node) {
	brokers := node.With(t)
	brokers.CreateTopic("orders", 1, 1, "retention.ms=-1", "segment.ms=43200000", "min.cleanable.dirty.ratio=0.01")
	writeHistory(t, brokers, "orders")
	plan, before := planOf(t, brokers, "orders", "cleanup.policy=compact"), logBytes(t, node, "orders", historyRecords)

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
	requireNear(t, "bytes deleted", plan.DeleteNow.Bytes, before-logBytes(t, node, "orders", len(kept)))
	requireNear(t, "records kept", plan.Holds.Records-plan.DeleteNow.Records, int64(len(kept)))
}
