package audit

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"pgregory.net/rapid"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/scan"
)

const (
	minuteMs = 60_000
	hourMs   = 60 * minuteMs
	nowMs    = 1_800_000_000_000
)

// memoryLogs is a topic whose offsets have no gaps. A page holds 500 records.
type memoryLogs [][]scan.Record

func (m memoryLogs) Read(_ context.Context, partition int32, from int64) (scan.Page, error) {
	end := int64(len(m[partition]))
	next := min(from+500, end)
	return scan.Page{Records: m[partition][from:next], Next: next, End: end}, nil
}

// topicOf takes settings as "name=value name=value".
func topicOf(settings string, logs ...[]scan.Record) Topic {
	topic := Topic{Name: "t", Settings: config.Values{"cleanup.policy": "delete", fileDeleteDelay: "60000"}, Records: memoryLogs(logs)}
	maps.Copy(topic.Settings, valuesOf(settings))
	for number, log := range logs {
		p := Partition{Number: int32(number), Replicas: 3, End: int64(len(log))}
		for offset := range log {
			log[offset].Partition, log[offset].Offset = p.Number, int64(offset)
			p.Bytes += int64(recordOverheadBytes + len(log[offset].Key) + len(log[offset].Value))
		}
		topic.Partitions = append(topic.Partitions, p)
	}
	return topic
}

func valuesOf(settings string) config.Values {
	values := config.Values{}
	for setting := range strings.FieldsSeq(settings) {
		name, text, _ := strings.Cut(setting, "=")
		value, err := config.FindTopic(name).FromHuman(text)
		if err != nil {
			panic(err)
		}
		values[name] = value
	}
	return values
}

func clusterOf(broker Broker, topics ...Topic) *Cluster {
	for _, topic := range topics {
		if lag := config.MaxCompactionLagMs.Name; broker == Kafka && topic.Settings != nil && topic.Settings[lag] == "" {
			topic.Settings[lag] = fmt.Sprint(config.Unlimited) // as Kafka describes its default
		}
	}
	return &Cluster{Broker: broker, NowMs: nowMs, CheckIntervalMs: 5 * minuteMs, CleanerBackoffMs: 15_000, Topics: topics}
}

func record(key, value string, ageMs int64) scan.Record {
	r := scan.Record{Key: []byte(key), TimestampMs: nowMs - ageMs}
	if value != "" {
		r.Value = []byte(value)
	}
	return r
}

func auditOf(t interface{ Fatal(...any) }, cluster *Cluster, deadlineMs int64) Report {
	report, err := Audit(context.Background(), cluster, Options{DeadlineMs: deadlineMs, SampleRecords: 100})
	if err != nil {
		t.Fatal(err)
	}
	return report
}

// codesOf marks a finding that exceeds the deadline with a "!".
func codesOf(topic TopicReport) string {
	var codes []string
	for _, finding := range topic.Findings {
		codes = append(codes, string(finding.Code)+map[bool]string{true: "!"}[finding.Exceeds])
	}
	return strings.Join(codes, " ")
}

func TestSettingsAreJudgedByTheBrokersOwnRules(t *testing.T) {
	for _, test := range []struct {
		broker                          Broker
		settings, lifetimes, codes, fix string
	}{
		{Kafka, "retention.ms=1d", "8d 2h|8d 2h|8d 2h", "", ""},
		{Kafka, "retention.ms=28d", "35d 2h|35d 2h|35d 2h", "segment_age!", "segment.ms=86400000"},
		{Kafka, "retention.ms=90d", "97d 2h|97d 2h|97d 2h", "long_retention!", "retention.ms=2419200000,segment.ms=86400000"},
		{Kafka, "retention.ms=-1 retention.bytes=1GiB", "no limit|no limit|no limit", "unlimited_retention!", "retention.ms=2419200000,segment.ms=86400000"},
		{Kafka, "cleanup.policy=", "no limit|no limit|no limit", "unlimited_retention!", "cleanup.policy=delete"},
		{Kafka, "message.timestamp.after.max.ms=9223372036854775807", "no limit|no limit|no limit", "future_timestamps!", "message.timestamp.after.max.ms=3600000"},
		{Kafka, "message.timestamp.after.max.ms=9223372036854775807 message.timestamp.type=LogAppendTime", "14d 1h|14d 1h|14d 1h", "", ""},
		{Kafka, "cleanup.policy=compact", "no limit|no limit|no limit", "quiet_partitions! no_max_lag!", "max.compaction.lag.ms=1296000000"},
		{Kafka, "cleanup.policy=compact max.compaction.lag.ms=1h", "no limit|no limit|no limit", "quiet_partitions!", ""},
		{Kafka, "cleanup.policy=compact,delete", "no limit|14d 2h|22d 3h", "merged_segments", ""},
		{Winnow, "", "7d 23h|7d 23h|7d 23h", "", ""},
		{Winnow, "retention.ms=28d", "31d 14h|31d 14h|31d 14h", "segment_age!", "segment.ms=1d"},
		{Winnow, "cleanup.policy=compact", "no limit|7d|8d", "", ""},
		{Winnow, "cleanup.policy=compact max.compaction.lag.ms=unlimited", "no limit|no limit|no limit", "no_max_lag!", "max.compaction.lag.ms=15d"},
		{Winnow, "cleanup.policy=compact max.compaction.lag.ms=1h", "no limit|1h|1d 1h", "", ""},
		{Winnow, "cleanup.policy=compact erasure.deadline.ms=1d delete.retention.ms=60d", "no limit|1d|61d", "slow_compaction!", "delete.retention.ms=7d"},
		{Winnow, "retention.ms=28d erasure.deadline.ms=1d", "29d|29d|29d", "", ""},
	} {
		got := auditOf(t, clusterOf(test.broker, topicOf(test.settings)), 30*dayMs).Topics[0]
		longest := got.Lifetimes()
		if spelt := strings.Join(longest[:], "|"); spelt != test.lifetimes || codesOf(got) != test.codes || got.OK == strings.Contains(test.codes, "!") {
			t.Errorf("%s with %s: lifetimes %s, findings %q, ok %t", test.broker, test.settings, spelt, codesOf(got), got.OK)
		}
		if got.OK != (got.Fix == nil) || !got.OK && ((got.Fix.Command == "") != (test.fix == "") || !strings.Contains(got.Fix.Command+" ", test.fix+" ")) {
			t.Errorf("%s with %s: the fix is %+v, want %s", test.broker, test.settings, got.Fix, test.fix)
		}
	}
}

func TestASufficientFixMakesTheTopicPass(t *testing.T) {
	length := rapid.SampledFrom([]string{"1ms", "1s", "10m", "6h", "2d", "40d", "9223372036854775807"})
	rapid.Check(t, func(t *rapid.T) {
		broker := rapid.SampledFrom([]Broker{Kafka, Winnow}).Draw(t, "broker")
		settings := "cleanup.policy=" + rapid.SampledFrom([]string{"", "delete", "compact", "compact,delete"}).Draw(t, "policy")
		for _, name := range []string{"retention.ms", "segment.ms", "max.compaction.lag.ms", "delete.retention.ms", "message.timestamp.after.max.ms", "erasure.deadline.ms"} {
			settings += " " + name + "=" + length.Draw(t, name)
		}
		deadlineMs := rapid.Int64Range(hourMs, 100*dayMs).Draw(t, "deadline")
		topic := topicOf(settings)
		before := auditOf(t, clusterOf(broker, topic), deadlineMs).Topics[0]
		if before.OK {
			return
		}
		if hopeless := broker == Kafka && topic.Settings["cleanup.policy"] == "compact"; before.Fix.Sufficient == hopeless {
			t.Fatalf("the fix is %+v", before.Fix)
		}
		maps.Copy(topic.Settings, before.Fix.Settings)
		if after := auditOf(t, clusterOf(broker, topic), deadlineMs).Topics[0]; after.OK != before.Fix.Sufficient {
			t.Fatalf("after %+v: %+v", before.Fix, after)
		}
	})
}

func TestRecordsCanFailATopicWhoseSettingsPass(t *testing.T) {
	const bounded = "cleanup.policy=compact max.compaction.lag.ms=1d"
	type logs = [][]scan.Record
	for _, test := range []struct {
		settings string
		logs     logs
		codes    string
	}{
		{bounded, logs{{record("a", "1", 9), record("b", "1", 8), record("a", "", 7)}}, "overwritten_values"},
		{bounded, logs{{record("a", "null", 9)}}, "null_text!"},
		{bounded, logs{{{Value: []byte("v")}}}, "keyless_records!"},
		{bounded + " cleanup.policy=compact,delete", logs{{{Value: []byte("v")}}}, "keyless_records"},
		{bounded, logs{{record("a", "null", 9), record("a", "", 8)}}, "overwritten_values"},
		{bounded, logs{{record("a", "1", 9)}, {record("a", "", 8)}}, "key_in_several_partitions!"},
		{bounded, logs{{record("a", "", 9)}, {record("a", "", 8)}}, ""},
		{bounded + " cleanup.policy=compact,delete", logs{{record("a", "1", 9)}, {record("a", "2", 8)}}, "key_in_several_partitions"},
		{"", logs{{record("a", "null", 9)}, {record("a", "2", 8)}}, ""},
		{"", logs{{record("a", "1", -365*dayMs)}}, "future_timestamps!"},
		{"", logs{{record("a", "1", -30*minuteMs)}}, "future_timestamps"},
		{"erasure.deadline.ms=1d", logs{{record("a", "1", -365*dayMs)}}, ""},
		{"", logs{{record("a", "1", 40*dayMs)}}, "old_records"},
	} {
		got := auditOf(t, clusterOf(Winnow, topicOf(test.settings, test.logs...)), 30*dayMs).Topics[0]
		if codesOf(got) != test.codes || got.OK == strings.Contains(test.codes, "!") {
			t.Errorf("%s with %v: findings %q, ok %t; want %q", test.settings, test.logs, codesOf(got), got.OK, test.codes)
		}
	}
}

func TestOnKafkaATombstoneKeepsTheHorizonThatItWasGiven(t *testing.T) {
	tombstone := record("a", "", hourMs)
	tombstone.HorizonMs = nowMs + 90*dayMs
	for broker, want := range map[Broker]string{Kafka: "merged_segments delete_horizons!", Winnow: ""} {
		topic := topicOf("cleanup.policy=compact,delete delete.retention.ms=1s", []scan.Record{tombstone})
		got := auditOf(t, clusterOf(broker, topic), 30*dayMs).Topics[0]
		if codesOf(got) != want || got.OK != (broker == Winnow) || (*got.DeletedKeyMs > 90*dayMs) == got.OK {
			t.Errorf("on %s: findings %q, lifetimes %q", broker, codesOf(got), got.Lifetimes())
		}
	}
}

type forbidden struct{}

func (forbidden) Read(context.Context, int32, int64) (scan.Page, error) {
	return scan.Page{}, kerr.TopicAuthorizationFailed
}

func TestTheReportSaysWhatItDidNotSee(t *testing.T) {
	large := topicOf("", slices.Repeat([]scan.Record{record("a", "1", 0)}, 1000))
	unreadable := topicOf("", []scan.Record{record("a", "1", 0)})
	unreadable.Name, unreadable.Records = "unreadable", forbidden{}
	report := auditOf(t, clusterOf(Kafka, large, unreadable, Topic{Name: "hidden"}), 30*dayMs)

	if evidence := report.Topics[0].Evidence; evidence.SampledRecords != 100 || evidence.Complete || !strings.HasPrefix(report.Sampled, "Read 100 records") {
		t.Errorf("evidence %+v, summed up as %q", evidence, report.Sampled)
	}
	if !slices.Equal(report.Unseen, []string{"The records of unreadable could not be read: that needs Read on the topic."}) {
		t.Errorf("unseen: %q", report.Unseen)
	}
	if hidden := report.Topics[2]; report.OK || hidden.Result() != "unknown" {
		t.Errorf("a topic with hidden settings is %s", hidden.Result())
	}
}

func TestThePageStandsAloneAndShowsNoRecord(t *testing.T) {
	topic := topicOf("cleanup.policy=compact", []scan.Record{record("secret-key", "secret-value", hourMs), record("secret-key", "null", 0)})
	cluster := clusterOf(Kafka, topic)
	cluster.ID, cluster.CommandConfig = "<script>", "my client.properties"
	var page strings.Builder
	if err := auditOf(t, cluster, 30*dayMs).WriteHTML(&page); err != nil {
		t.Fatal(err)
	}
	for text, wanted := range map[string]bool{
		"1 of 1 topic can keep data past 30d.": true, "&#39;my client.properties&#39;": true, "not a legal verdict": true,
		"secret": false, "<script": false, "http://": false, "https://": false, "src=": false,
	} {
		if strings.Contains(page.String(), text) != wanted {
			t.Errorf("the page has %q: %t", text, !wanted)
		}
	}
}

func ExampleFix() {
	report, _ := Audit(context.Background(), clusterOf(Kafka, topicOf("retention.ms=28d")), Options{DeadlineMs: (30 * 24 * time.Hour).Milliseconds()})
	fmt.Println(report.Topics[0].Fix.Command)
	// Output: kafka-configs.sh --alter --entity-type topics --entity-name t --add-config segment.ms=86400000 --bootstrap-server localhost:9092
}
