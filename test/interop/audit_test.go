//go:build interop

package interop

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/winnow/winnow/internal/audit"
	"github.com/winnow/winnow/test/harness"
)

func TestAuditAndPlanOnKafka(t *testing.T) {
	t.Parallel()
	node := harness.Kafka.Start(t, promptCleanup...)
	t.Run("audit judges by Kafka's rules", func(t *testing.T) { checkVerdicts(t, node.With(t)) })
	t.Run("audit predicts the disk", func(t *testing.T) { checkPredictions(t, node) })
	t.Run("audit counts the horizons that it sees", func(t *testing.T) { checkHorizons(t, node.With(t)) })
	t.Run("plan for delete", func(t *testing.T) { checkRetentionPlan(t, node) })
	t.Run("plan for compact", func(t *testing.T) { checkCompactionPlan(t, node) })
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

func checkHorizons(t *testing.T, kafka *harness.Endpoint) {
	kafka.CreateTopic("stamped", 1, 1, "cleanup.policy=compact", "max.compaction.lag.ms=500", "delete.retention.ms=7776000000")
	kafka.Produce("stamped", harness.Record("k", "v"), harness.Tombstone("k"))
	kafka.Produce("stamped", segmentCloser())
	harness.Eventually(t, func() error {
		if records := kafka.ReadTopic("stamped"); len(records) != 2 {
			return fmt.Errorf("the topic has %d records", len(records))
		}
		return nil
	})
	kafka.AlterTopic("stamped", "delete.retention.ms=1000")
	harness.Eventually(t, func() error {
		report := auditOf(t, kafka, "stamped", "30d")
		if !slices.ContainsFunc(report.Findings, func(f audit.Finding) bool { return f.Code == audit.DeleteHorizons }) {
			return fmt.Errorf("the audit says %+v", report)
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
