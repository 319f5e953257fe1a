package cleanup

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/winnow/winnow/test/harness"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestDefaultSettingsPassAnAudit(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	node.CreateTopic("table", 1, 1, "cleanup.policy=compact")
	node.CreateTopic("events", 1, 1)
	for name, deadline := range map[string]string{"table": "30d", "events": "8d"} {
		node.Produce(name, harness.Record("k", "v"), harness.Tombstone("k"))
		node.CLI("audit", name, "--deadline", deadline).Output()
	}
	node.AlterTopic("table", "max.compaction.lag.ms=9223372036854775807")
	if result := node.CLI("audit", "table", "--deadline", "30d").Run(); result.ExitCode != 1 {
		t.Errorf("with no limit on the lag, the audit says:\n%s", result.Stdout)
	}
}

func TestRetentionBytesHoldsWithTheDefaultSegmentSize(t *testing.T) {
	t.Parallel()
	const mib = 1 << 20
	node := harness.Start(t, "log.retention.check.interval.ms=500")
	node.CreateTopic("from-the-start", 1, 1, "retention.bytes=1048576")
	node.CreateTopic("afterwards", 1, 1)
	topics := []string{"from-the-start", "afterwards"}
	for _, name := range topics {
		for range 20 {
			node.Produce(name, harness.Record("k", strings.Repeat("x", 500_000)))
		}
	}
	node.AlterTopic("afterwards", "retention.bytes=1048576")
	for _, name := range topics {
		harness.Within(t, slack, func() error {
			if size := segmentBytes(t, node.PartitionDir(name, 0)); size < mib || size > 2*mib {
				return fmt.Errorf("%s holds %d bytes", name, size)
			}
			return nil
		})
	}
}

func segmentBytes(t *testing.T, folder string) (size int64) {
	paths, err := filepath.Glob(filepath.Join(folder, "*.log*"))
	harness.Check(t, err)
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			size += info.Size()
		}
	}
	return size
}

func TestRetentionTimeHoldsUnderSteadyTraffic(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, "log.retention.check.interval.ms=200")
	node.CreateTopic("events", 1, 1, "retention.ms=2000")
	node.Produce("events", harness.Record("k", "<first>"))
	harness.Within(t, 2*time.Second+slack, func() error {
		node.Produce("events", harness.Record("k", "later"))
		if files := node.Find("<first>"); len(files) > 0 {
			return fmt.Errorf("the first record is still in %v", files)
		}
		return nil
	})
}

func TestLowerDeleteRetentionReachesACompactedTombstone(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	node.CreateTopic("users", 1, 1, "cleanup.policy=compact", "delete.retention.ms=7776000000")
	node.Produce("users", harness.Record("<person>", "v"), harness.Tombstone("<person>"))
	node.CLI("compact", "users").Output()
	node.AlterTopic("users", "delete.retention.ms=1000")
	topic{T: t, node: node}.wantGone("<person>", time.Now().Add(time.Second))
}

func TestKeyHistoryCountsTheMinimumLagOfAnErasuresTombstone(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	node.CreateTopic("users", 1, 1, "cleanup.policy=compact", "delete.retention.ms=1000", "min.compaction.lag.ms=3600000")
	node.Produce("users", harness.Record("person", "v"))
	began := time.Now()
	node.CLI("erase", "users", "--key", "person", "--yes").Output()

	var history struct {
		Versions []struct {
			GoneBy time.Time `json:"gone_by"`
		}
	}
	harness.Check(t, json.Unmarshal([]byte(node.CLI("explain", "users", "--key", "person", "--json").Output()), &history))
	if len(history.Versions) != 1 {
		t.Fatalf("the history is %+v", history)
	}
	if goneBy := history.Versions[0].GoneBy.Add(-time.Hour); goneBy.Before(began) || goneBy.After(time.Now()) {
		t.Errorf("the tombstone is said to go at %v, an hour after %v", history.Versions[0].GoneBy, goneBy)
	}
}

func TestCompactionLeavesRecordsWithoutAKey(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	node.CreateTopic("events", 1, 1)
	node.Produce("events", &kgo.Record{Value: []byte("first")}, harness.Record("k", "old"), &kgo.Record{}, harness.Record("k", "new"))
	node.AlterTopic("events", "cleanup.policy=compact", "delete.retention.ms=0")
	for range 2 {
		node.CLI("compact", "events").Output()
	}
	if got, want := harness.Describe(node.Read("events", 0)), []string{"0:=first", "2:", "3:k=new"}; !slices.Equal(got, want) {
		t.Errorf("the topic holds %q, want %q", got, want)
	}
	if audit := node.CLI("audit", "--deadline", "30d").Run().Stdout; !strings.Contains(audit, "2 records without a key") {
		t.Errorf("the audit says:\n%s", audit)
	}
}
