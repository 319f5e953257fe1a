//go:build interop

package interop

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnow/winnow/test/harness"
)

const newProtocolGroup = "shipping"

var importedTopics = []string{"profiles", "payments"}

// writeSomeOfEverything gives brokers some of all that an import must carry over.
// It leaves a transaction open.
func writeSomeOfEverything(t *testing.T, kafka *harness.Endpoint, replicas int16) {
	kafka.CreateTopic("payments", 1, replicas, "retention.ms=1000")
	_, err := kafka.Admin().DeleteTopic(t.Context(), "payments")
	harness.Check(t, err)
	kafka.CreateTopic("profiles", 1, replicas, "cleanup.policy=compact", "max.compaction.lag.ms=1000")
	kafka.CreateTopic("payments", 2, replicas, "segment.ms=3600000", fmt.Sprint("min.insync.replicas=", replicas/2+1))
	_, err = kafka.Admin().AlterBrokerConfigs(t.Context(), []kadm.AlterConfig{{Name: "log.cleaner.delete.retention.ms", Value: new("172800000")}})
	harness.Check(t, err)

	for _, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		kafka.ProduceWith(compressedAs(codec), "profiles", harness.Record("overwritten", compressible), harness.Record("key-"+codec, compressible))
	}
	kafka.Produce("profiles", harness.Tombstone("overwritten"))
	kafka.Produce("profiles", segmentCloser())
	harness.Eventually(t, func() error { return difference(7, len(kafka.Read("profiles", 0))) })

	kafka.Produce("payments", harness.Record("p", "deleted"), harness.Record("p", "read"))
	var at kadm.Offsets
	at.AddOffset("payments", 0, 1, -1)
	_, err = kafka.Admin().DeleteRecords(t.Context(), at)
	harness.Check(t, err)
	readAsGroup(t, kafka, "billing", "1:p=read")

	kafka.Produce("payments", harness.Record("p", "unread"))
	till := tillOn(kafka)
	for _, value := range []string{"aborted", "committed", "undecided"} {
		harness.Check(t, till.BeginTransaction())
		harness.Check(t, till.ProduceSync(t.Context(), harness.Record("p", value)).FirstErr())
		if value != "undecided" {
			harness.Check(t, till.EndTransaction(t.Context(), value == "committed"))
		}
	}
	awaitRecords(t, kafka, "payments", "1:p=read", "2:p=unread", "5:p=committed")
}

func tillOn(brokers *harness.Endpoint) *kgo.Client {
	return brokers.Client(kgo.TransactionalID("till"), kgo.TransactionTimeout(10*time.Minute),
		kgo.DefaultProduceTopic("payments"), kgo.RecordPartitioner(kgo.ManualPartitioner()))
}

// readAsGroup joins a group, checks what it is given, commits that and leaves.
func readAsGroup(t *testing.T, brokers *harness.Endpoint, group string, want ...string) {
	t.Helper()
	opts := []kgo.Opt{kgo.ConsumerGroup(group), kgo.ConsumeTopics("payments"), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(100 * time.Millisecond)}
	if group == newProtocolGroup {
		opts = append(opts, kgo.ServerSideBalancer())
	}
	member := brokers.Client(opts...)
	harness.Check(t, difference(want, harness.Describe(harness.Poll(t, member, len(want)))))
	harness.Check(t, member.CommitUncommittedOffsets(t.Context()))
	member.Close()
}

// carryOn checks that clients go on where writeSomeOfEverything left them.
func carryOn(t *testing.T, winnow *harness.Node) {
	readAsGroup(t, winnow.Endpoint, "billing", "2:p=unread", "5:p=committed")
	till := tillOn(winnow.Endpoint)
	harness.Check(t, till.BeginTransaction())
	harness.Check(t, till.ProduceSync(t.Context(), harness.Record("p", "on Winnow")).FirstErr())
	harness.Check(t, till.EndTransaction(t.Context(), kgo.TryCommit))
	readAsGroup(t, winnow.Endpoint, "billing", "9:p=on Winnow")

	// Imported records have no time of arrival, which must not make them seem old.
	winnow.AlterTopic("payments", "retention.ms=3600000", "erasure.deadline.ms=500")
	harness.Eventually(t, func() error { return difference(4, len(winnow.Read("payments", 0))) })
	winnow.Restart()
	awaitRecords(t, winnow.Endpoint, "payments", "1:p=read", "2:p=unread", "5:p=committed", "9:p=on Winnow")
}

// visibleState is what clients can tell of the imported topics.
func visibleState(t *testing.T, node *harness.Endpoint) map[string]any {
	details, err := node.Admin().Metadata(t.Context(), importedTopics...)
	harness.Check(t, err)
	configs, err := node.Admin().DescribeTopicConfigs(t.Context(), importedTopics...)
	harness.Check(t, err)
	state := map[string]any{"cluster": details.Cluster}
	for _, topic := range configs {
		start, end := node.Offsets(topic.Name, 0)
		state[topic.Name] = []any{
			details.Topics[topic.Name].ID, len(details.Topics[topic.Name].Partitions), start, end,
			harness.Describe(node.Read(topic.Name, 0)), harness.Describe(node.ReadCommitted(topic.Name, 0)),
		}
		for _, config := range topic.Configs {
			if strings.Contains(config.Key, "retention.ms") || strings.HasPrefix(config.Key, "segment.") || strings.Contains(config.Key, "cleanup") {
				state[topic.Name+" "+config.Key] = config.MaybeValue()
			}
		}
	}
	return state
}

func fingerprints(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	harness.Check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		files[path] = fmt.Sprintf("%x", sha256.Sum256(data))
		return err
	}))
	return files
}

func requireRefusal(t *testing.T, command *harness.Command, parts ...string) {
	t.Helper()
	result := command.Run()
	if requireMentions(t, result.Stdout+result.Stderr, parts...); result.ExitCode != 1 {
		t.Fatalf("%s ended with status %d", command, result.ExitCode)
	}
}

func TestFolderThatKafkaWroteIsInspectedAndImported(t *testing.T) {
	t.Parallel()
	// A low threshold makes Kafka snapshot its metadata, so that the import reads a snapshot and the log after it.
	kafka := harness.Kafka.Start(t, append([]string{"log.retention.hours=-1", "metadata.log.max.record.bytes.between.snapshots=2000"}, promptCleanup...)...)
	writeSomeOfEverything(t, kafka.Endpoint, 1)
	readAsGroup(t, kafka.Endpoint, newProtocolGroup, "1:p=read", "2:p=unread", "5:p=committed")
	want := visibleState(t, kafka.Endpoint)
	winnow := harness.Winnow.NewNode(t)
	importing := harness.CLI(t, "import", kafka.DataDir, "--into", winnow.DataDir, "--properties", filepath.Join(kafka.Dir, "server.properties"))
	requireRefusal(t, importing, "stop it first")
	kafka.Stop()
	before := fingerprints(t, kafka.DataDir)

	requireMentions(t, harness.CLI(t, "inspect", kafka.DataDir).Output(), "A folder of Kafka", "profiles-0", "All checksums are good.")
	requireMentions(t, harness.CLI(t, "inspect", kafka.PartitionDir("payments", 0), "--batches").Output(), "abort", "commit")
	requireMentions(t, harness.CLI(t, "inspect", kafka.DataDir, "--key", "overwritten").Output(), ".log.deleted", "a value of 200 bytes", "a tombstone")
	requireRefusal(t, harness.CLI(t, "inspect", kafka.DataDir, "--key", "never written"), "The key is in none of")
	requireRefusal(t, harness.CLI(t, "serve", filepath.Join(kafka.Dir, "server.properties"), "--override", "http.listener="+winnow.HTTPAddr), "winnow import")
	harness.Check(t, os.Remove(filepath.Join(kafka.DataDir, ".lock")))
	delete(before, filepath.Join(kafka.DataDir, ".lock"))

	requireMentions(t, importing.Output(), "Imported 4 topics")
	requireRefusal(t, importing, "is not empty")
	harness.Check(t, difference(before, fingerprints(t, kafka.DataDir)))

	winnow.Start()
	harness.Check(t, difference(want, visibleState(t, winnow.Endpoint)))
	carryOn(t, winnow)
	readAsGroup(t, winnow.Endpoint, newProtocolGroup, "9:p=on Winnow")

	elsewhere := harness.CLI(t, "import", kafka.DataDir, "--into", filepath.Join(t.TempDir(), "data"), "--kafka-defaults")
	harness.Check(t, os.RemoveAll(kafka.PartitionDir("payments", 1)))
	requireRefusal(t, elsewhere, "payments-1")
	harness.Check(t, os.RemoveAll(kafka.PartitionDir("__cluster_metadata", 0)))
	requireRefusal(t, elsewhere, "the settings of", "payments")
}
