package erase

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/controller"
	"github.com/winnow/winnow/internal/journal/journaltest"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/meta/memstore"
	"github.com/winnow/winnow/internal/replica"
	"github.com/winnow/winnow/internal/vfs/memfs"
)

// broker is one node in a synctest bubble, on a disk that can lose power.
type broker struct {
	*Coordinator
	t     *testing.T
	store *memstore.Store
	node  *journaltest.Node
	disk  *memfs.FS
}

func withBroker(t *testing.T, test func(*broker)) {
	synctest.Test(t, func(t *testing.T) {
		b := &broker{t: t, store: memstore.New()}
		b.start(memfs.New())
		defer b.stop()
		test(b)
	})
}

func (b *broker) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b *broker) start(disk *memfs.FS) {
	b.node, b.disk = journaltest.StartNode(b.t, b.store, disk, new(Gate).Owes), disk
	b.Coordinator = Start(Options{Broker: b.node.Broker, Cleaner: b.node.Cleaner, Store: b.node.Store})
}

func (b *broker) stop() {
	b.must(b.node.Link.Close())
	b.Close()
	b.node.Abandon()
}

// restartOn ends the broker, and starts another on what became of its disk.
func (b *broker) restartOn(disk *memfs.FS) {
	b.stop()
	b.start(disk)
}

func (b *broker) createTopic(name string, partitions int32, settings config.Values) *meta.Topic {
	b.t.Helper()
	topic, err := b.opts.Controller.CreateTopic(b.t.Context(), controller.TopicSpec{Name: name, Partitions: partitions, ReplicationFactor: 1, Settings: settings})
	b.must(err)
	return topic
}

func (b *broker) partition(topic string, index int32) *replica.Partition {
	b.t.Helper()
	p, err := b.opts.Replicas.Leader(meta.TopicPartition{Topic: topic, Partition: index})
	b.must(err)
	return p
}

// write appends one batch of key=value pairs.
func (b *broker) write(p *replica.Partition, producer *batch.Producer, pairs string) {
	b.t.Helper()
	builder := batch.Builder{Producer: producer}
	for pair := range strings.FieldsSeq(pairs) {
		key, value, _ := strings.Cut(pair, "=")
		builder.Add(b.opts.Clock.NowMs(), []byte(key), []byte(value))
	}
	b.append(p, replica.Write{Batch: builder.Build(), Origin: replica.FromCoordinator})
}

func (b *broker) append(p *replica.Partition, w replica.Write) {
	b.t.Helper()
	w.Acks = -1
	appended, err := p.Append(b.t.Context(), w)
	b.must(err)
	b.must(appended.Wait(b.t.Context()))
}

// read returns a partition's records as offset:key=value, or offset:key for a tombstone.
func (b *broker) read(p *replica.Partition, isolation replica.Isolation) (string, error) {
	var records []string
	_, err := p.ScanRecords(b.t.Context(), 0, isolation, func(r batch.Record) error {
		text := fmt.Sprintf("%d:%s", r.Offset, r.Key)
		if !r.Tombstone() {
			text += "=" + string(r.Value)
		}
		records = append(records, text)
		return nil
	})
	return strings.Join(records, " "), err
}

func (b *broker) wantRecords(p *replica.Partition, want string) {
	b.t.Helper()
	if got, err := b.read(p, replica.ReadUncommitted); err != nil || got != want {
		b.t.Fatalf("%s holds %q (%v), want %q", p.Name(), got, err, want)
	}
}

func (b *broker) submit(req Request) string {
	b.t.Helper()
	receipt, err := b.Submit(b.t.Context(), req)
	b.must(err)
	return receipt.ID
}

// receiptAfter lets the broker work for a while, on the bubble's clock.
func (b *broker) receiptAfter(d time.Duration, id string) Receipt {
	b.t.Helper()
	time.Sleep(d)
	synctest.Wait()
	found, err := b.Receipts(b.t.Context(), Query{ID: id})
	b.must(err)
	return found[0]
}

func (b *broker) wantComplete(id string) Receipt {
	b.t.Helper()
	receipt := b.receiptAfter(5*time.Second, id)
	if receipt.State != Complete {
		b.t.Fatalf("the receipt is %+v", receipt)
	}
	if left := b.opts.Controller.Image().Records(fencesNamespace); len(left) > 0 {
		b.t.Fatalf("fences are left in the metadata: %s", left[0].Value)
	}
	return receipt
}

func request(topic *meta.Topic, keys ...string) Request {
	req := Request{Topics: []*meta.Topic{topic}, RequestedBy: "User:test"}
	for _, key := range keys {
		req.Keys = append(req.Keys, []byte(key))
	}
	return req
}

var compacted = config.Values{"cleanup.policy": "compact", "delete.retention.ms": "60000"}
