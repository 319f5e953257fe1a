//go:build interop

package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnow/winnow/test/harness"
)

func TestConfigsToolShortensRetentionWithoutARestart(t *testing.T) {
	t.Parallel()
	node := harness.Subject().Start(t, promptCleanup...)
	node.Tool("kafka-topics", "--create", "--topic", "clicks", "--config", "segment.ms=3600000").Output()
	for _, days := range []int{5, 1} {
		click := harness.Record("age", fmt.Sprintf("%d days", days))
		click.Timestamp = time.Now().AddDate(0, 0, -days)
		node.Produce("clicks", click)
	}
	requireMentions(t, node.Tool("kafka-get-offsets", "--topic", "clicks", "--time", "earliest").Output(), "clicks:0:0")

	clicks := []string{"--entity-type", "topics", "--entity-name", "clicks"}
	node.Tool("kafka-configs", append(clicks, "--alter", "--add-config", "retention.ms=259200000")...).Output()
	requireMentions(t, node.Tool("kafka-configs", append(clicks, "--describe")...).Output(),
		"retention.ms=259200000 sensitive=false synonyms={DYNAMIC_TOPIC_CONFIG:retention.ms=259200000")
	awaitRecords(t, node.Endpoint, "clicks", "1:age=1 days")
	requireMentions(t, node.Tool("kafka-get-offsets", "--topic", "clicks", "--time", "earliest").Output(), "clicks:0:1")

	refused := node.Tool("kafka-configs", append(clicks, "--alter", "--add-config", "retention.ms=soon")...).Run()
	requireMentions(t, refused.Stdout+refused.Stderr, "InvalidConfigurationException", "retention.ms")
}

func TestClusterDefaultChangesOnlyTopicsWithoutAnOverride(t *testing.T) {
	t.Parallel()
	node := harness.Subject().Start(t, promptCleanup...)
	node.CreateTopic("follows", 1, 1, "max.compaction.lag.ms=1000")
	node.CreateTopic("keeps", 1, 1, "max.compaction.lag.ms=1000", "cleanup.policy=delete")

	node.Tool("kafka-configs", "--alter", "--entity-type", "brokers", "--entity-default", "--add-config", "log.cleanup.policy=compact").Output()
	requireMentions(t, node.Tool("kafka-configs", "--describe", "--entity-type", "brokers", "--entity-default").Output(), "log.cleanup.policy=compact")
	requireMentions(t, node.Tool("kafka-configs", "--describe", "--all", "--entity-type", "topics").Output(),
		"cleanup.policy=compact sensitive=false synonyms={DYNAMIC_DEFAULT_BROKER_CONFIG:log.cleanup.policy=compact, DEFAULT_CONFIG:log.cleanup.policy=delete}",
		"cleanup.policy=delete sensitive=false synonyms={DYNAMIC_TOPIC_CONFIG:cleanup.policy=delete, DYNAMIC_DEFAULT_BROKER_CONFIG:log.cleanup.policy=compact")

	for _, topic := range []string{"keeps", "follows"} {
		node.Produce(topic, harness.Record("k", "old"), harness.Record("k", "new"))
		node.Produce(topic, segmentCloser())
	}
	awaitRecords(t, node.Endpoint, "follows", "1:k=new", "2:last=record")
	awaitRecords(t, node.Endpoint, "keeps", "0:k=old", "1:k=new", "2:last=record")
}

func TestConsoleToolsShowACompactedTableAndItsTombstoneLeaving(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	node.Tool("kafka-topics", "--create", "--topic", "profiles", "--partitions", "6", "--config", "cleanup.policy=compact").Output()
	write := func(lines string, properties ...string) {
		args := []string{"--topic", "profiles", "--reader-property", "parse.key=true", "--reader-property", "key.separator=="}
		node.Tool("kafka-console-producer", append(args, properties...)...).Stdin(lines).Output()
	}
	write("u1=Ann\nu2=Bob\nu1=Ann K.\nu3=Cy\nu3=null\n", "--reader-property", "null.marker=null")
	write("u4=null\n")

	written := map[string]*kgo.Record{}
	for _, r := range node.ReadTopic("profiles") {
		written[string(r.Key)] = r
	}
	shown := func(key, value string) string {
		return fmt.Sprintf("Partition:%d\tOffset:%d\t%s\t%s", written[key].Partition, written[key].Offset, key, value)
	}
	requireTable := func(want ...string) {
		t.Helper()
		harness.Eventually(t, func() error { return difference(len(want), len(node.ReadTopic("profiles"))) })
		output := consoleConsume(node.Endpoint, "profiles", len(want), "--formatter-property", "print.partition=true",
			"--formatter-property", "print.offset=true", "--formatter-property", "null.literal=<tombstone>")
		harness.Check(t, difference(slices.Sorted(slices.Values(want)), slices.Sorted(strings.SplitSeq(strings.TrimSpace(output), "\n"))))
	}

	// The horizon is fixed by the round that first keeps the tombstone, and must leave time to read it.
	node.AlterTopic("profiles", "max.compaction.lag.ms=1000", "delete.retention.ms=20000")
	requireTable(shown("u1", "Ann K."), shown("u2", "Bob"), shown("u3", "<tombstone>"), shown("u4", "null"))
	requireTable(shown("u1", "Ann K."), shown("u2", "Bob"), shown("u4", "null"))
	harness.Eventually(t, func() error {
		return difference([]string(nil), harness.FindInDir(t, node.PartitionDir("profiles", written["u3"].Partition), "\x04u3"))
	})
}

func TestOrdersExampleEmptiesOneTopicAndCompactsTheOther(t *testing.T) {
	t.Parallel()
	node := harness.Subject().Start(t, promptCleanup...)
	node.Tool("kafka-topics", "--create", "--topic", "orders-week", "--partitions", "3", "--config", "retention.ms=604800000").Output()
	node.Tool("kafka-topics", "--create", "--topic", "orders-latest", "--partitions", "3",
		"--config", "cleanup.policy=compact", "--config", "min.cleanable.dirty.ratio=0.01").Output()
	t.Log(harness.NewCommand(t, harness.Build(t, "examples/orders"), "--bootstrap-server", node.Addr).Output())

	ends := node.Tool("kafka-get-offsets", "--topic", "orders-week", "--time", "latest").Output()
	harness.Check(t, difference(ends, node.Tool("kafka-get-offsets", "--topic", "orders-week", "--time", "earliest").Output()))
	written := 0
	for line := range strings.Lines(ends) {
		var partition, end int
		_, err := fmt.Sscanf(line, "orders-week:%d:%d", &partition, &end)
		harness.Check(t, err)
		written += end
	}
	harness.Check(t, difference(390_000, written))

	// The cleaner may be removing more, so the count is unknown and silence ends the reading.
	output := node.Tool("kafka-console-consumer", "--topic", "orders-latest", "--from-beginning", "--timeout-ms", "8000", "--formatter-property", "print.key=true").Output()
	latest, records := map[string]string{}, 0
	for line := range strings.Lines(output) {
		key, value, _ := strings.Cut(line, "\t")
		latest[key] = value
		records++
	}
	if len(latest) != 100_000 || records > 115_000 {
		t.Fatalf("%d records for %d orders, want about one for each of 100000", records, len(latest))
	}
	for key, value := range latest {
		if !strings.Contains(value, "delivered") && !strings.Contains(value, "cancelled") {
			t.Fatalf("%s ends as %s", key, value)
		}
	}
}

func TestTopicsToolCreatesGrowsAndDeletesButNeverShrinks(t *testing.T) {
	t.Parallel()
	node := harness.Subject().Start(t)
	topics := func(args ...string) *harness.Command {
		return node.Tool("kafka-topics", append(args, "--topic", "visits")...)
	}

	topics("--create", "--config", "retention.bytes=1000000").Output()
	topics("--alter", "--partitions", "3").Output()
	requireMentions(t, topics("--describe").Output(), "PartitionCount: 3", "retention.bytes=1000000", "Partition: 2\tLeader: 1\tReplicas: 1\tIsr: 1")
	if shrunk := topics("--alter", "--partitions", "2").Run(); shrunk.ExitCode == 0 {
		t.Fatalf("the topic shrank: %s", shrunk.Stdout)
	}
	node.Produce("visits", harness.Record("k", "v"))
	requireMentions(t, node.Tool("kafka-log-dirs", "--describe", "--topic-list", "visits").Output(), `"partition":"visits-0","size":70`)

	topics("--delete").Output()
	harness.Check(t, difference("", strings.TrimSpace(node.Tool("kafka-topics", "--list").Output())))
}

func TestDeleteRecordsToolMovesTheLogStartForGood(t *testing.T) {
	t.Parallel()
	node := harness.Subject().Start(t)
	node.CreateTopic("events", 1, 1)
	node.CreateTopic("table", 1, 1, "cleanup.policy=compact")
	for _, topic := range []string{"events", "table"} {
		node.Produce(topic, harness.Record("a", "1"), harness.Record("b", "2"), harness.Record("c", "3"))
	}
	order := filepath.Join(t.TempDir(), "offsets.json")
	harness.Check(t, os.WriteFile(order, []byte(`{"version":1,"partitions":[
		{"topic":"events","partition":0,"offset":2},{"topic":"table","partition":0,"offset":2}]}`), 0o600))

	requireMentions(t, node.Tool("kafka-delete-records", "--offset-json-file", order).Output(), "events-0\tlow_watermark: 2", "PolicyViolationException")
	node.Restart()
	requireMentions(t, node.Tool("kafka-get-offsets", "--time", "earliest").Output(), "events:0:2", "table:0:0")
	harness.Check(t, difference("c\t3\n", consoleConsume(node.Endpoint, "events", 1)))
}

func TestDumpLogToolReadsCleanedSegmentsAndTheirIndexes(t *testing.T) {
	t.Parallel()
	node := harness.Subject().Start(t, promptCleanup...)
	node.CreateTopic("table", 1, 1, "cleanup.policy=compact", "index.interval.bytes=1", "max.compaction.lag.ms=1000")
	for i, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		node.ProduceWith(compressedAs(codec), "table", harness.Record(codec, compressible), harness.Record("counter", fmt.Sprint(i)))
	}
	node.Produce("table", harness.Tombstone("counter"))
	node.Produce("table", segmentCloser())
	harness.Eventually(t, func() error { return difference(7, len(node.Read("table", 0))) })
	node.Stop()

	files := func(pattern string) string {
		paths, err := filepath.Glob(filepath.Join(node.PartitionDir("table", 0), pattern))
		harness.Check(t, err)
		return strings.Join(paths, ",")
	}
	dump := harness.Tool(t, "kafka-dump-log", "--print-data-log", "--files", files("*.log")).Output()
	requireMentions(t, dump, "compresscodec: zstd", "deleteHorizonMs: OptionalLong[", "key: snappy payload: "+compressible, "valueSize: -1")
	if strings.Contains(dump, "isvalid: false") || strings.Contains(dump, "key: counter payload") {
		t.Fatalf("a damaged batch or an overwritten value:\n%s", dump)
	}

	// The tool reports an index entry that does not match its log on standard error.
	indexes := harness.Tool(t, "kafka-dump-log", "--files", files("*index")+","+files("*.snapshot")).Run()
	requireMentions(t, indexes.Stdout, " position: ", "timestamp: ", "producerId: ")
	if indexes.ExitCode != 0 || indexes.Stderr != "" {
		t.Fatalf("the indexes do not match the log:\n%s%s", indexes.Stdout, indexes.Stderr)
	}
}

func TestInspectionToolsDescribeTheBrokerAndItsTransactions(t *testing.T) {
	t.Parallel()
	node := harness.Subject().Start(t)
	node.CreateTopic("ledger", 1, 1)
	producer := node.Client(kgo.TransactionalID("payments"), kgo.DefaultProduceTopic("ledger"), kgo.TransactionTimeout(10*time.Minute))
	harness.Check(t, producer.BeginTransaction())
	harness.Check(t, producer.ProduceSync(t.Context(), harness.Record("k", "v")).FirstErr())

	requireMentions(t, node.Tool("kafka-broker-api-versions").Output(), node.Addr, "Fetch(1): 4 to 18")
	requireMentions(t, harness.Tool(t, "kafka-cluster", "cluster-id", "--bootstrap-server", node.Addr).Output(), "Cluster ID: ")
	requireMentions(t, node.Tool("kafka-features", "describe").Output(), "transaction.version", "group.version")

	transactions := func(args ...string) string { return node.Tool("kafka-transactions", args...).Output() }
	requireMentions(t, transactions("list"), "payments", "Ongoing")
	requireMentions(t, transactions("describe", "--transactional-id", "payments"), "ledger-0")
	harness.Check(t, difference([]string{"0"}, column(transactions("describe-producers", "--topic", "ledger", "--partition", "0"), "CurrentTransactionStartOffset")))
	transactions("forceTerminateTransaction", "--transactionalId", "payments")
	harness.Eventually(t, func() error { return difference(2, len(node.ReadWithMarkers("ledger", 0))) })
	awaitRecords(t, node.Endpoint, "ledger")
}
