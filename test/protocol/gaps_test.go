package protocol

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/test/harness"
)

// readAsAClient fetches from an offset to the end, moving past each batch as
// clients do, and checks every response for what makes some of them crash or
// loop. It returns the records that it saw.
func readAsAClient(t *testing.T, conn *harness.Conn, topic string, position, end int64, maxBytes int32) (records []string) {
	t.Helper()
	for position < end {
		batches := fetchedBatches(t, conn.Call(fetchRequest(topic, position, maxBytes)))
		if len(batches) == 0 || int64(batches[len(batches)-1].NextOffset()) <= position {
			t.Fatalf("a fetch at %d of %d does not move the client on", position, end)
		}
		got := recordsIn(t, batches, position)
		position = int64(batches[len(batches)-1].NextOffset())
		for i, b := range batches {
			if b.Count() == 0 && (i < len(batches)-1 || position < end) {
				t.Fatalf("the empty batch at %d is sent although a later batch would move the client on", b.BaseOffset())
			}
		}
		if len(got) == 0 && position < end {
			t.Fatalf("a response that ends at %d holds no record to move the client on", position)
		}
		records = append(records, got...)
	}
	return records
}

// expectFromEveryOffset reads with room for one batch and for all of them.
func expectFromEveryOffset(t *testing.T, node *harness.Node, topic string, end int64, want ...string) {
	t.Helper()
	conn := harness.Dial(t, node.Addr)
	for from := range end {
		if len(want) > 0 && strings.HasPrefix(want[0], fmt.Sprint(from-1, ":")) {
			want = want[1:]
		}
		for _, maxBytes := range []int32{1, 1 << 20} {
			if got := readAsAClient(t, conn, topic, from, end, maxBytes); !slices.Equal(got, want) {
				t.Errorf("from %d with %d bytes: got %v, want %v", from, maxBytes, got, want)
			}
		}
	}
}

func newProducer(t *testing.T, node *harness.Node) *batch.Producer {
	id, epoch, err := node.Client().ProducerID(t.Context())
	harness.Check(t, err)
	return &batch.Producer{ID: id, Epoch: epoch}
}

func TestBatchesEmptiedByCompactionAreNotSentToConsumers(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	node.CreateTopic("table", 1, 1, quick...)
	conn := harness.Dial(t, node.Addr)
	produce(t, conn, "table", batchOf(newProducer(t, node), "a=1", "b=1"))
	produce(t, conn, "table", batchOf(newProducer(t, node), "c=1", "d=1"))
	produce(t, conn, "table", batchOf(newProducer(t, node), "a=2", "b=2", "c=2", "d=2"))

	want := []string{"4:a=2", "5:b=2", "6:c=2", "7:d=2"}
	awaitRecords(t, node, "table", want...)
	expectFromEveryOffset(t, node, "table", 8, want...)
}

func TestAFetchInTheCleanedTailOfABatchGetsTheNextRecord(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	node.CreateTopic("table", 1, 1, quick...)
	conn := harness.Dial(t, node.Addr)
	produce(t, conn, "table", batchOf(nil, "a=1", "b=1", "c=1", "d=1"))
	produce(t, conn, "table", batchOf(nil, "c=2", "d=2"))

	want := []string{"0:a=1", "1:b=1", "4:c=2", "5:d=2"}
	awaitRecords(t, node, "table", want...)
	expectFromEveryOffset(t, node, "table", 6, want...)
}

func TestReadersReachTheEndAfterTheLastBatchExpires(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	node.CreateTopic("tombstone", 1, 1, quick...)
	node.CreateTopic("marker", 1, 1, quick...)
	conn := harness.Dial(t, node.Addr)
	for _, pair := range []string{"kept=1", "k=1", "k"} {
		produce(t, conn, "tombstone", batchOf(nil, pair))
	}
	produce(t, conn, "marker", batchOf(nil, "kept=1"))
	writer := node.Client(kgo.TransactionalID("writer"), kgo.DefaultProduceTopic("marker"))
	harness.Check(t, writer.BeginTransaction())
	harness.Check(t, writer.ProduceSync(t.Context(), harness.Tombstone("k")).FirstErr())
	harness.Check(t, writer.EndTransaction(t.Context(), kgo.TryCommit))

	for _, topic := range []string{"tombstone", "marker"} {
		awaitRecords(t, node, topic, "0:kept=1")
		expectFromEveryOffset(t, node, topic, 3, "0:kept=1")
	}
	node.Restart()
	for _, topic := range []string{"tombstone", "marker"} {
		expectFromEveryOffset(t, node, topic, 3, "0:kept=1")
		if offset := produce(t, harness.Dial(t, node.Addr), topic, batchOf(nil, "next=1")); offset != 3 {
			t.Errorf("%s: the next record got the offset %d", topic, offset)
		}
		expectFromEveryOffset(t, node, topic, 4, "0:kept=1", "3:next=1")
	}
}
