//go:build interop

package interop

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnow/winnow/test/harness"
)

// promptCleanup makes either broker look for work often.
var promptCleanup = []string{"log.retention.check.interval.ms=500", "log.cleaner.backoff.ms=100", "log.initial.task.delay.ms=100"}

// compressible is long and dull enough that every client bothers to compress it.
var compressible = strings.Repeat("chaff", 40)

func compressedAs(codec string) []kgo.Opt {
	return []kgo.Opt{kgo.ProducerBatchCompression(map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
		"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}[codec])}
}

// consoleConsume returns the first records of a topic as "key\tvalue" lines.
func consoleConsume(brokers *harness.Endpoint, topic string, count int, args ...string) string {
	return brokers.Tool("kafka-console-consumer", append([]string{
		"--topic", topic, "--from-beginning", "--max-messages", fmt.Sprint(count), "--formatter-property", "print.key=true",
	}, args...)...).Output()
}

// segmentCloser is dated late enough to start a new segment where the maximum
// compaction lag is short. Kafka would otherwise never clean a quiet partition.
func segmentCloser() *kgo.Record {
	closer := harness.Record("last", "record")
	closer.Timestamp = time.Now().Add(time.Minute)
	return closer
}

// awaitRecords waits until partition 0 holds exactly these committed records.
func awaitRecords(t *testing.T, brokers *harness.Endpoint, topic string, want ...string) {
	t.Helper()
	harness.Eventually(t, func() error { return difference(want, harness.Describe(brokers.ReadCommitted(topic, 0))) })
}

func difference[V any](want, got V) error {
	if diff := cmp.Diff(want, got); diff != "" {
		return fmt.Errorf("unexpected result (-want +got):\n%s", diff)
	}
	return nil
}

func requireMentions(t *testing.T, output string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(output, part) {
			t.Fatalf("%q is missing from:\n%s", part, output)
		}
	}
}
