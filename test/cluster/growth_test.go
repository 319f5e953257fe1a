package cluster

import (
	"errors"
	"fmt"
	"hash/crc32"
	"hash/fnv"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnow/winnow/test/harness"
	"github.com/winnow/winnow/test/load"
)

var standardPartitioners = map[string]kgo.Partitioner{
	"murmur2": kgo.StickyKeyPartitioner(nil),
	"crc32":   kgo.StickyKeyPartitioner(func(key []byte, n int) int { return int(crc32.ChecksumIEEE(key) % uint32(n)) }),
	"fnv1a": kgo.StickyKeyPartitioner(kgo.SaramaCompatHasher(func(key []byte) uint32 {
		hash := fnv.New32a()
		_, _ = hash.Write(key)
		return hash.Sum32()
	})),
}

func grow(t *testing.T, e *harness.Endpoint, topic string, partitions int) {
	t.Helper()
	grown, err := e.Admin().UpdatePartitions(t.Context(), partitions, topic)
	harness.Check(t, errors.Join(err, grown.Error()))
	for partition := range int32(partitions) {
		e.Offsets(topic, partition)
	}
}

// placed puts a record where a partitioner does in a topic of so many partitions.
func placed(r *kgo.Record, by kgo.Partitioner, partitions int) *kgo.Record {
	r.Partition = int32(by.ForTopic("").Partition(r, partitions))
	return r
}

func in(partition int32, r *kgo.Record) *kgo.Record {
	r.Partition = partition
	return r
}

// awaitRecords waits until a topic holds exactly these, as "partition:key=value".
func awaitRecords(t *testing.T, e *harness.Endpoint, topic string, want ...*kgo.Record) {
	t.Helper()
	spell := func(records []*kgo.Record) (spelt []string) {
		for _, r := range records {
			spelt = append(spelt, fmt.Sprintf("%d:%s=%s", r.Partition, r.Key, r.Value))
		}
		return slices.Sorted(slices.Values(spelt))
	}
	harness.Eventually(t, func() error {
		if got := spell(e.ReadTopic(topic)); !slices.Equal(got, spell(want)) {
			return fmt.Errorf("%s holds %q, want %q", topic, got, spell(want))
		}
		return nil
	})
}

func TestATombstoneReachesThePartitionThatItsKeyMovedFrom(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	kept := map[string][]*kgo.Record{}
	for topic, partitioner := range standardPartitioners {
		node.CreateTopic(topic, 2, 1, load.Quick...)
		var values, tombstones []*kgo.Record
		for i := range 40 {
			key := fmt.Sprint("key-", i)
			if i%2 == 0 {
				kept[topic] = append(kept[topic], placed(harness.Record(key, "kept"), partitioner, 2))
				continue
			}
			values = append(values, placed(harness.Record(key, "<private>"), partitioner, 2))
			tombstones = append(tombstones, placed(harness.Tombstone(key), partitioner, 7))
		}
		node.Produce(topic, slices.Concat(values, kept[topic])...)
		grow(t, node.Endpoint, topic, 5)
		for _, r := range values[:10] {
			node.Produce(topic, placed(harness.Record(string(r.Key), "<private> too"), partitioner, 5))
		}
		grow(t, node.Endpoint, topic, 7)
		node.Produce(topic, tombstones...)
	}
	for topic := range standardPartitioners {
		awaitRecords(t, node.Endpoint, topic, kept[topic]...)
	}
	awaitOnDisk(t, node, "<private>", false)
}

// keyMoving returns a key that murmur2 moves between two partitions when 3 become 5.
func keyMoving(prefix string, from, to int32) string {
	murmur2 := standardPartitioners["murmur2"]
	for i := 0; ; i++ {
		r := harness.Tombstone(fmt.Sprint(prefix, i))
		if placed(r, murmur2, 3).Partition == from && placed(r, murmur2, 5).Partition == to {
			return string(r.Key)
		}
	}
}

func TestAKeyThatWasPlacedOnPurposeIsLeftAlone(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	node.CreateTopic("users", 3, 1, load.Quick...)
	everywhere, twice, afterwards := keyMoving("everywhere", 0, 4), keyMoving("twice", 0, 1), keyMoving("afterwards", 0, 4)
	kept := []*kgo.Record{
		in(0, harness.Record(everywhere, "v")), in(1, harness.Record(everywhere, "v")), in(2, harness.Record(everywhere, "v")),
		in(0, harness.Record(twice, "v")),
	}
	node.Produce("users", append(kept, in(1, harness.Record(twice, "v")), in(0, harness.Record(afterwards, "before")))...)
	grow(t, node.Endpoint, "users", 5)
	kept = append(kept, in(0, harness.Record(afterwards, "v")))
	node.Produce("users", kept[len(kept)-1])

	node.Produce("users", in(4, harness.Tombstone(everywhere)), in(1, harness.Tombstone(twice)), in(4, harness.Tombstone(afterwards)))
	awaitRecords(t, node.Endpoint, "users", kept...)
}

func TestAKeyPlacedOnPurposeIsLeftAloneThoughForwardingIsLate(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	node.CreateTopic("users", 3, 1, load.Quick...)
	twice, moved := keyMoving("twice", 0, 1), keyMoving("moved", 0, 1)
	kept := []*kgo.Record{in(0, harness.Record(twice, "v")), in(0, harness.Record("open", "v"))}
	node.Produce("users", kept[0], in(1, harness.Record(twice, "<evidence>")), in(0, harness.Record(moved, "v")))
	// Nothing is forwarded to a partition whose records from before the growth are undecided.
	producer := node.Client(kgo.TransactionalID("open"), kgo.DefaultProduceTopic("users"), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	harness.Check(t, producer.BeginTransaction())
	harness.Check(t, producer.ProduceSync(t.Context(), kept[1]).FirstErr())
	grow(t, node.Endpoint, "users", 5)

	node.Produce("users", in(1, harness.Tombstone(twice)), in(1, harness.Tombstone(moved)))
	awaitOnDisk(t, node, "<evidence>", false)
	harness.Check(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
	awaitRecords(t, node.Endpoint, "users", kept...)
}

func TestAForwardedTombstoneHidesNoKeyThatIsWrittenAgain(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	node.CreateTopic("users", 3, 1, "cleanup.policy=compact")
	start := time.Now().Add(-time.Hour)
	at := func(minute int, r *kgo.Record) *kgo.Record {
		r.Timestamp = start.Add(time.Duration(minute) * time.Minute)
		return r
	}
	atOnce, later := keyMoving("at-once", 0, 4), keyMoving("later", 0, 4)
	records := []*kgo.Record{at(1, in(0, harness.Record(atOnce, "old"))), at(1, in(0, harness.Record(later, "old")))}
	node.Produce("users", records...)
	grow(t, node.Endpoint, "users", 5)

	// The new values are dated before their tombstones, as event times can be.
	records = append(records,
		at(3, in(4, harness.Tombstone(atOnce))), at(2, in(4, harness.Record(atOnce, "new"))), at(3, in(4, harness.Tombstone(later))))
	node.ProduceWith([]kgo.Opt{kgo.ProducerLinger(100 * time.Millisecond)}, "users", records[2:]...)
	awaitRecords(t, node.Endpoint, "users", append(records, in(0, harness.Tombstone(later)))...)
	node.Produce("users", at(2, in(4, harness.Record(later, "new"))))
	for _, key := range []string{atOnce, later} {
		if got := node.CLI("get", "users", key).Output(); got != "new\n" {
			t.Errorf("%s is %q", key, got)
		}
	}
}

func TestATombstoneWaitsForThePartitionThatItsKeyMovedFrom(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3)
	c.CreateTopic("users", 3, 1, load.Quick...)
	leader := func(partition int32) int32 { return c.Leader("users", partition).ID }
	var values []*kgo.Record
	for partition := range int32(3) {
		values = append(values, in(partition, harness.Record(keyMoving("moved", partition, 4), "<private>")))
	}
	c.Produce("users", values...)
	grow(t, c.Endpoint, "users", 5)
	moved := values[slices.IndexFunc(values, func(r *kgo.Record) bool { return leader(r.Partition) != leader(4) })]
	oldHome, newHome := c.Node(leader(moved.Partition)), c.Node(leader(4))

	oldHome.Stop()
	newHome.Produce("users", in(4, harness.Tombstone(string(moved.Key))))
	awaitLog(t, newHome, "cannot forward tombstones")
	harness.Eventually(t, func() error {
		if _, metrics := newHome.Get("/metrics"); !strings.Contains(metrics, `overdue_cause{cause="replicas"}`) {
			return errors.New("the tombstone is not yet overdue")
		}
		return nil
	})
	newHome.Kill()
	c.Start()
	awaitRecords(t, c.Endpoint, "users", slices.DeleteFunc(values, func(r *kgo.Record) bool { return r == moved })...)
}
