package faults

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/test/harness"
)

const (
	topic         = "events"
	batchRecords  = 100
	smallSegments = "internal.segment.bytes=100000"
)

func withRecords(t *testing.T, count int, configs ...string) *harness.Node {
	node := harness.Start(t)
	node.CreateTopic(topic, 1, 1, append(configs, smallSegments)...)
	writeRecords(t, node, count)
	return node
}

// writeRecords makes its own batches, since a client may split them anywhere.
// The value of each record is its offset.
func writeRecords(t *testing.T, leader *harness.Node, count int) {
	conn := harness.Dial(t, leader.Addr)
	var builder batch.Builder
	for offset := range count {
		builder.Add(time.Now().UnixMilli(), fmt.Append(nil, "key-", offset), []byte(valueAt(offset)))
		if builder.Count() < batchRecords {
			continue
		}
		request := kmsg.NewPtrProduceRequest()
		request.Version, request.Acks, request.TimeoutMillis = 9, 1, 30_000
		if offset == count-1 {
			request.Acks = -1
		}
		request.Topics = []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: builder.Build()}}}}
		harness.Check(t, kerr.ErrorForCode(conn.Call(request).(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode))
	}
}

func valueAt[N int | int64](offset N) string { return fmt.Sprintf("<%d>", offset) }

// filesOf lists the partition's files with an ending, oldest first.
func filesOf(t *testing.T, node *harness.Node, ending string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(node.PartitionDir(topic, 0), "*"+ending))
	if harness.Check(t, err); len(paths) == 0 {
		t.Fatalf("there is no %s file", ending)
	}
	return paths
}

func edit(t *testing.T, path string, change func([]byte) []byte) {
	t.Helper()
	data, err := os.ReadFile(path)
	harness.Check(t, err)
	harness.Check(t, os.WriteFile(path, change(data), 0o600))
}

func flipValueAt(offset int) func([]byte) []byte {
	return func(data []byte) []byte {
		data[bytes.Index(data, []byte(valueAt(offset)))+1] ^= 1
		return data
	}
}

// readFrom consumes to the end of the log, or until it is told of damage.
func readFrom(t *testing.T, node *harness.Node, from int64) (records []*kgo.Record, next int64) {
	t.Helper()
	consumer := node.Client(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {0: kgo.NewOffset().At(from)}}))
	defer consumer.Close()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	_, end := node.Offsets(topic, 0)
	for next = from; next < end; {
		fetches := consumer.PollFetches(ctx)
		if errors.Is(fetches.Err(), kerr.InvalidRecord) {
			break
		}
		harness.Check(t, fetches.Err())
		for _, record := range fetches.Records() {
			records, next = append(records, record), record.Offset+1
		}
	}
	return records, next
}

// wantRecords checks that the log ends at end, and lacks only that many records from lostFrom.
func wantRecords(t *testing.T, node *harness.Node, end, lostFrom, lost int64) {
	t.Helper()
	if start, got := node.Offsets(topic, 0); start != 0 || got != end {
		t.Fatalf("the log runs from %d to %d, want 0 to %d", start, got, end)
	}
	records, stoppedAt := readFrom(t, node, 0)
	if lost > 0 {
		if stoppedAt != lostFrom {
			t.Fatalf("a consumer is stopped at offset %d, want %d", stoppedAt, lostFrom)
		}
		rest, _ := readFrom(t, node, lostFrom+lost)
		records = append(records, rest...)
	}
	if int64(len(records)) != end-lost {
		t.Fatalf("read %d records, want %d", len(records), end-lost)
	}
	for i, record := range records {
		want := int64(i)
		if want >= lostFrom {
			want += lost
		}
		if record.Offset != want || string(record.Value) != valueAt(want) {
			t.Fatalf("record %d is %s at offset %d, want offset %d", i, record.Value, record.Offset, want)
		}
	}
}

func mentions(text, part string) error {
	if !strings.Contains(text, part) {
		return fmt.Errorf("%q is missing from:\n%s", part, text)
	}
	return nil
}

func wantMention(t *testing.T, text, part string) {
	t.Helper()
	if err := mentions(text, part); err != nil {
		t.Error(err)
	}
}

func awaitLogged(t *testing.T, node *harness.Node, part string) {
	t.Helper()
	harness.Eventually(t, func() error { return mentions(node.Log(), part) })
}

func noFiles(found []string) error {
	if len(found) > 0 {
		return fmt.Errorf("it is still in %v", found)
	}
	return nil
}

func TestFlippedByteInAClosedSegmentCostsOneBatch(t *testing.T) {
	t.Parallel()
	const count = 40_000
	node := withRecords(t, count)
	node.Kill()
	edit(t, filesOf(t, node, ".log")[0], flipValueAt(1234))

	inspection := harness.CLI(t, "inspect", node.DataDir).Run()
	if wantMention(t, inspection.Stdout, "offsets 1200 to 1299"); inspection.ExitCode != 1 {
		t.Errorf("inspect ended with status %d", inspection.ExitCode)
	}

	node.Start()
	awaitLogged(t, node, "first_offset=1200 last_offset=1299")
	wantRecords(t, node, count, 1200, batchRecords)
	node.Produce(topic, harness.Record("next", valueAt(count)))
	node.Restart()
	wantRecords(t, node, count+1, 1200, batchRecords)
}

func TestDamageThatMayHoldAnOverwrittenValueShowsAsOverdueUntilItIsDropped(t *testing.T) {
	t.Parallel()
	node := withRecords(t, 10_000, "cleanup.policy=compact")
	node.Stop()
	edit(t, filesOf(t, node, ".log")[0], flipValueAt(150))
	node.Start()
	node.AlterTopic(topic, "max.compaction.lag.ms=500")
	node.Produce(topic, harness.Record("key-151", "new"), harness.Record("key-7", "new"))

	harness.Eventually(t, func() error {
		if files := node.Find(valueAt(7)); len(files) > 0 {
			return fmt.Errorf("the damage keeps another value in %q", files)
		}
		if text := node.CLI("explain", topic).Output(); !strings.Contains(text, "late because a segment holds damaged bytes") {
			return fmt.Errorf("the old value is in %q, and explain says: %s", node.Find(valueAt(151)), text)
		}
		return nil
	})
	awaitLogged(t, node, "cause=damage")

	folder := node.PartitionDir(topic, 0)
	wantMention(t, harness.Start(t).CLI("drop-damage", folder, "--yes").Run().Stderr, "is of another cluster")
	node.Stop()
	wantMention(t, harness.CLI(t, "drop-damage", node.DataDir, "--yes").Run().Stderr, "is not a partition")
	wantMention(t, harness.CLI(t, "drop-damage", folder).Run().Stderr, "add --yes")
	wantMention(t, harness.CLI(t, "drop-damage", folder, "--yes").Output(), "offsets 100 to 199")
	wantMention(t, harness.CLI(t, "drop-damage", folder).Output(), "has no damage")
	node.Start()
	if files, table := node.Find(valueAt(151)), harness.Replay(node.Read(topic, 0)); files != nil || len(table) != 10_000-batchRecords+1 {
		t.Errorf("the old value is in %q, and %d keys are left", files, len(table))
	}
	if text := node.CLI("explain", topic).Output(); strings.Contains(text, "damaged") {
		t.Errorf("explain still says: %s", text)
	}
}

func TestDamagedReplicaIsCopiedAgain(t *testing.T) {
	t.Parallel()
	const count = 10_000
	cluster := harness.StartCluster(t, 3)
	cluster.CreateTopic(topic, 1, 3, smallSegments)
	writeRecords(t, cluster.Leader(topic, 0), count)
	node := cluster.Node(cluster.Leader(topic, 0).ID%3 + 1)
	// A follower acknowledges before it syncs, and only syncing gives a segment its name.
	harness.Eventually(t, func() error {
		pending, err := filepath.Glob(filepath.Join(node.PartitionDir(topic, 0), "*.pending"))
		if len(pending) > 0 {
			return fmt.Errorf("%q are not synced yet", pending)
		}
		return err
	})
	node.Kill()
	edit(t, filesOf(t, node, ".log")[0], flipValueAt(150))
	node.Start()
	harness.Eventually(t, func() error {
		if len(node.Find(valueAt(150))) == 0 || len(node.Find(valueAt(count-1))) == 0 {
			return fmt.Errorf("node %d has no good copy", node.ID)
		}
		return nil
	})
	node.Stop()
	wantMention(t, harness.CLI(t, "inspect", node.PartitionDir(topic, 0)).Output(), "All checksums are good.")
}

func TestTornTailIsCut(t *testing.T) {
	t.Parallel()
	const count = 1000
	for name, tear := range map[string]struct {
		change func([]byte) []byte
		end    int64
	}{
		"cut short": {func(data []byte) []byte { return data[:len(data)-7] }, count - batchRecords},
		"zeros":     {func(data []byte) []byte { return append(data, make([]byte, 4096)...) }, count},
		"half more": {func(data []byte) []byte { return append(data, data[:500]...) }, count},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			node := withRecords(t, count)
			node.Kill()
			edit(t, filesOf(t, node, ".log")[0], tear.change)
			node.Start()
			node.Produce(topic, harness.Record("next", valueAt(tear.end)))
			wantRecords(t, node, tear.end+1, 0, 0)
			wantMention(t, node.Log(), "cutting a torn tail")
			node.Stop()
			wantMention(t, harness.CLI(t, "inspect", node.DataDir).Output(), "All checksums are good.")
		})
	}
}

func TestMissingAndWrongIndexesAreRebuilt(t *testing.T) {
	t.Parallel()
	const count = 20_000
	node := withRecords(t, count)
	node.Stop()
	indexes, originals := filesOf(t, node, "index"), map[string][]byte{}
	for i, path := range indexes {
		edit(t, path, func(data []byte) []byte {
			originals[path] = slices.Clone(data)
			slices.Reverse(data)
			return data
		})
		if i%3 == 0 {
			harness.Check(t, os.Remove(path))
		}
	}
	harness.Check(t, os.Remove(filesOf(t, node, ".summary")[1]))
	wantMention(t, harness.CLI(t, "inspect", node.PartitionDir(topic, 0)).Output(), "wrong")

	node.Start()
	wantRecords(t, node, count, 0, 0)
	node.Stop()
	for path, original := range originals {
		if rebuilt, err := os.ReadFile(path); err != nil || !bytes.Equal(rebuilt, original) {
			t.Errorf("%s differs from the original (%v)", path, err)
		}
	}
}
