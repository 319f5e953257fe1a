package erase

import (
	"bytes"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/journal"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/replica"
	"github.com/winnow/winnow/internal/vfs"
	"github.com/winnow/winnow/internal/vfs/memfs"
	"github.com/twmb/franz-go/pkg/kerr"
)

// These are the cases in which a broker cannot be sure that the keys are gone.

// The file may have been opened under a longer, pending name.
const firstSegment = "/data/events-0/00000000000000000000.log"

var openTransaction = &batch.Producer{ID: 7, BaseSequence: -1, Transactional: true}

func (b *broker) endTransaction(p *replica.Partition) {
	b.t.Helper()
	b.append(p, replica.Write{Batch: batch.NewMarker(7, 0, batch.Marker{Commit: true}, b.opts.Clock.NowMs()), Origin: replica.FromMarker})
}

func (b *broker) wantPending(id, waitingFor string) Receipt {
	b.t.Helper()
	receipt := b.receiptAfter(10*time.Second, id)
	if receipt.State != Pending || !strings.Contains(receipt.Partitions[0].WaitingFor, waitingFor) {
		b.t.Fatalf("the receipt is %+v, and should wait for %q", receipt, waitingFor)
	}
	return receipt
}

func refuse(op memfs.Op, path string) func(memfs.Call) error {
	return func(call memfs.Call) error {
		if call.Op == op && strings.Contains(call.Name, path) {
			return errors.New("the disk is failing")
		}
		return nil
	}
}

func TestADeletedTopicCountsOnlyOnceItsFilesAreGone(t *testing.T) {
	withBroker(t, func(b *broker) {
		topic := b.createTopic("events", 1, nil)
		b.write(b.partition("events", 0), openTransaction, "ann=secret")
		id := b.submit(request(topic, "ann"))
		b.disk.Intercept(refuse(memfs.OpRemove, "-delete/"))
		_, err := b.opts.Controller.DeleteTopic(b.t.Context(), "events")
		b.must(err)
		b.wantPending(id, "not deleted yet")

		b.disk.Intercept(nil)
		b.wantComplete(id)
		if files := b.disk.Crash(nil).Find([]byte("secret")); len(files) > 0 {
			b.t.Fatalf("the value is in %v", files)
		}
	})
}

func TestARestartedBrokerDoesNotServeWhileAnOrderAwaitsItsFence(t *testing.T) {
	withBroker(t, func(b *broker) {
		topic := b.createTopic("events", 1, nil)
		b.write(b.partition("events", 0), nil, "ann=secret")
		b.write(b.partition("events", 0), openTransaction, "bob=1")
		id := b.submit(request(topic, "ann"))
		b.wantPending(id, "transaction")

		b.restartOn(b.disk.Crash(nil))
		if got, err := b.read(b.partition("events", 0), replica.ReadCommitted); err == nil {
			b.t.Fatalf("it served %q before erasing", got)
		}
		b.endTransaction(b.partition("events", 0))
		b.wantComplete(id)
		b.wantRecords(b.partition("events", 0), "1:bob=1")
	})
}

func TestDamageKeepsAReceiptPendingButNotThePartitionClosed(t *testing.T) {
	withBroker(t, func(b *broker) {
		topic, p := b.createTopic("events", 1, nil), b.partition("events", 0)
		for _, pairs := range []string{"bob=1", "ann=secret cy=rotten", "ann=readable dee=2"} {
			b.write(p, nil, pairs)
		}
		b.must(p.Log().Roll())
		time.Sleep(time.Second)
		disk := b.disk.Kill()
		b.must(vfs.WriteFileSync(disk, firstSegment, bytes.Replace(disk.Contents()[firstSegment], []byte("rotten"), []byte("ROTTEN"), 1)))
		b.restartOn(disk)

		id := b.submit(request(topic, "ann"))
		receipt := b.wantPending(id, "offsets 1 to 2 are damaged")
		if !receipt.Blocked || receipt.Partitions[0].Replicas[0].State != Damaged || len(b.disk.Find([]byte("readable"))) > 0 {
			b.t.Fatalf("the receipt is %+v", receipt)
		}
		b.restartOn(b.disk.Crash(nil))
		if got, err := b.read(b.partition("events", 0), replica.ReadCommitted); got != "0:bob=1" || !errors.Is(err, kerr.CorruptMessage) {
			b.t.Fatalf("a reader gets %q and %v", got, err)
		}
		if got, _ := b.read(b.partition("events", 0), replica.ReadLogEnd); got != "0:bob=1 4:dee=2" {
			b.t.Fatalf("the log holds %q", got)
		}
		b.wantPending(id, "damaged")
		b.disk.Intercept(func(call memfs.Call) error {
			if call.Op == memfs.OpRead && strings.HasPrefix(call.Name, firstSegment) {
				b.t.Error("the log is read again and again")
			}
			return nil
		})
		b.wantPending(id, "damaged")
		b.disk.Intercept(nil)

		_, err := b.partition("events", 0).DeleteRecords(b.t.Context(), 3)
		b.must(err)
		b.wantComplete(id)
		b.wantRecords(b.partition("events", 0), "4:dee=2")
		if files := b.disk.Crash(nil).Find([]byte("secret")); len(files) > 0 {
			b.t.Fatalf("the value is in %v", files)
		}
	})
}

func TestALogThatLostItsEndGetsANewFence(t *testing.T) {
	withBroker(t, func(b *broker) {
		topic := b.createTopic("events", 1, nil)
		b.write(b.partition("events", 0), nil, "ann=secret bob=1")
		kept := bytes.Clone(b.disk.Contents()[firstSegment])
		b.write(b.partition("events", 0), nil, "cy=lost")
		b.disk.Intercept(refuse(memfs.OpCreate, "events-0/"))
		id := b.submit(request(topic, "ann"))
		b.wantPending(id, "the disk is failing")

		disk := b.disk.Crash(nil)
		b.must(vfs.WriteFileSync(disk, firstSegment, kept))
		b.restartOn(disk)
		if fence := *b.wantComplete(id).Partitions[0].Fence; fence != 2 {
			b.t.Fatalf("the fence is %d", fence)
		}
		b.wantRecords(b.partition("events", 0), "1:bob=1")
	})
}

func TestAnOrderThatCannotBeCarriedOutClosesNoPartition(t *testing.T) {
	for name, spoil := range map[string]func(m *machine, s *journal.Step, id string){
		"its digests are lost": (*machine).deleteKeys,
		"it is lost": func(_ *machine, s *journal.Step, id string) {
			s.Put([]byte("order/"+id), versioned([]byte(`{"id":"`+id+`"}`)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			withBroker(t, func(b *broker) {
				topic := b.createTopic("events", 1, nil)
				b.write(b.partition("events", 0), openTransaction, "ann=1")
				id := b.submit(request(topic, "ann"))
				b.wantPending(id, "transaction")
				b.must(b.journal.Do(b.t.Context(), "", func(m *machine, s *journal.Step) error {
					spoil(m, s, id)
					return nil
				}))
				b.restartOn(b.disk.Crash(nil))
				if receipt := b.receiptAfter(time.Minute, id); receipt.State == Complete {
					b.t.Fatalf("the receipt is %+v", receipt)
				}
				b.wantRecords(b.partition("events", 0), "0:ann=1")
			})
		})
	}
}

func TestRequestsPastALimitAreRefused(t *testing.T) {
	withBroker(t, func(b *broker) {
		topic := b.createTopic("events", 1, nil)
		for want, spoil := range map[string]func(*Request){
			"1000000 keys":          func(r *Request) { r.Keys = make([][]byte, MaxKeys+1) },
			"32 MiB":                func(r *Request) { r.Keys = append(r.Keys, make([]byte, MaxKeyBytes)) },
			"10000 partitions":      func(r *Request) { r.Topics = []*meta.Topic{{Partitions: make([]*meta.Partition, MaxPartitions+1)}} },
			"1024 bytes":            func(r *Request) { r.Reference = strings.Repeat("x", MaxReferenceBytes+1) },
			"one line":              func(r *Request) { r.Reference = "a\nb" },
			"holds one of the keys": func(r *Request) { r.Reference = "asked by ann@example.org on Monday" },
		} {
			req := request(topic, "ann@example.org")
			spoil(&req)
			if _, err := b.Submit(b.t.Context(), req); err == nil || !strings.Contains(err.Error(), want) {
				b.t.Errorf("got %v, want %q", err, want)
			}
		}
		if b.opts.Controller.Image().Topic(Topic) != nil {
			b.t.Error("a refused request was stored")
		}
	})

	m := newMachine(nil)
	for i := range maxPendingOrders {
		m.add(&order{Receipt: Receipt{ID: string(rune(i)), State: Pending}})
	}
	if _, err := m.submit(new(journal.Step), &submission{ID: "one more"}); err == nil || !strings.Contains(err.Error(), "limit") {
		t.Errorf("one order too many: %v", err)
	}
}

func TestASlowScanIsNotBlamedOnTheReplicas(t *testing.T) {
	withBroker(t, func(b *broker) {
		topic, p := b.createTopic("events", 1, compacted), b.partition("events", 0)
		b.write(p, nil, "ann=secret bob=1")
		// The worker's wait is over before it has written its tombstone.
		w := &worker{Options: b.opts, keys: newKeySet([][]byte{[]byte("ann")}).index(), deadline: time.Now()}
		syncing := make(chan struct{})
		b.disk.Intercept(func(call memfs.Call) error {
			if call.Op == memfs.OpSync && strings.HasPrefix(call.Name, firstSegment) {
				<-syncing
			}
			return nil
		})
		var out result
		err := w.run(b.t.Context(), task{Kind: taskFence, Target: target{topic.Name, topic.ID, 0}}, &out)
		close(syncing)
		if err == nil || out.Uncommitted || !strings.Contains(err.Error(), "not committed yet") {
			b.t.Fatalf("with its one replica in sync, the fence gave %v and %+v", err, out)
		}
	})
}
