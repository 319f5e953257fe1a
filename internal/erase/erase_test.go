package erase

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/replica"
	"github.com/winnow/winnow/internal/vfs/memfs"
)

func TestTombstonesGoOnlyWhereAKeyIsAndExpireWhenTheReceiptSays(t *testing.T) {
	withBroker(t, func(b *broker) {
		topic := b.createTopic("users", 3, compacted)
		b.write(b.partition("users", 0), nil, "ann=1 bob=1 ann=2")
		b.write(b.partition("users", 1), nil, "bob=2")
		b.write(b.partition("users", 2), nil, "cy=1 ann=3")
		req := request(topic, "ann", "cy", "ann", "nobody")

		estimate, err := b.Estimate(b.t.Context(), req)
		if err != nil || estimate.Records != 4 || estimate.Keys != 3 || estimate.KeysFound != 2 || len(estimate.Partitions) != 2 {
			b.t.Fatalf("estimated %+v, %v", estimate, err)
		}
		b.wantRecords(b.partition("users", 0), "0:ann=1 1:bob=1 2:ann=2")

		receipt := b.wantComplete(b.submit(req))
		if receipt.RecordsRemoved != 4 || receipt.Tombstones != 3 || receipt.KeysFound != 2 {
			b.t.Fatalf("the receipt is %+v", receipt)
		}
		b.wantRecords(b.partition("users", 1), "0:bob=2")
		b.wantRecords(b.partition("users", 2), "2:cy 3:ann")

		time.Sleep(time.Until(*receipt.TombstonesExpireAt) - time.Second)
		b.wantRecords(b.partition("users", 0), "1:bob=1 3:ann")
		time.Sleep(2 * time.Second)
		b.wantRecords(b.partition("users", 0), "1:bob=1")
	})
}

func TestTheMinimumLagDelaysTheTombstoneButNotTheErasure(t *testing.T) {
	withBroker(t, func(b *broker) {
		topic := b.createTopic("users", 1, config.Values{"cleanup.policy": "compact", "delete.retention.ms": "1000", "min.compaction.lag.ms": "3600000"})
		b.write(b.partition("users", 0), nil, "ann=1 bob=1")
		receipt := b.wantComplete(b.submit(request(topic, "ann")))
		b.write(b.partition("users", 0), nil, "cy=1")
		time.Sleep(time.Until(*receipt.TombstonesExpireAt) - time.Second)
		b.wantRecords(b.partition("users", 0), "1:bob=1 2:ann 3:cy=1")
		time.Sleep(2 * time.Second)
		b.wantRecords(b.partition("users", 0), "1:bob=1 3:cy=1")
	})
}

func TestWithoutTombstonesTheKeyGoesAtOnce(t *testing.T) {
	withBroker(t, func(b *broker) {
		req := request(b.createTopic("users", 1, compacted), "ann@example")
		req.NoTombstone = true
		b.write(b.partition("users", 0), nil, "ann@example=1 bob=1")
		if receipt := b.wantComplete(b.submit(req)); receipt.TombstonesExpireAt != nil || len(b.disk.Find(req.Keys[0])) > 0 {
			b.t.Fatalf("the receipt is %+v, and the key is in %v", receipt, b.disk.Find(req.Keys[0]))
		}
	})
}

func TestAnOpenTransactionHoldsAnErasureBackAndLaterWritesAreNewData(t *testing.T) {
	for _, commit := range []bool{true, false} {
		withBroker(t, func(b *broker) {
			topic, p := b.createTopic("users", 1, compacted), b.partition("users", 0)
			b.write(p, openTransaction, "ann=open")
			id := b.submit(request(topic, "ann"))
			if receipt := b.receiptAfter(time.Minute, id); receipt.State != Pending || !strings.Contains(receipt.Partitions[0].WaitingFor, "transaction") {
				b.t.Fatalf("the receipt is %+v", receipt)
			}
			b.write(p, nil, "ann=later")
			b.wantRecords(p, "0:ann=open 1:ann 2:ann=later")

			b.append(p, replica.Write{Batch: batch.NewMarker(7, 0, batch.Marker{Commit: commit}, b.opts.Clock.NowMs()), Origin: replica.FromMarker})
			b.wantComplete(id)
			if got, _ := b.read(p, replica.ReadUncommitted); strings.Contains(got, "open") || !strings.HasSuffix(got, "2:ann=later") {
				b.t.Fatalf("the partition holds %q", got)
			}
		})
	}
}

func TestAnErasureOutlivesItsTopicAndSparesANamesake(t *testing.T) {
	withBroker(t, func(b *broker) {
		topic := b.createTopic("users", 1, nil)
		b.write(b.partition("users", 0), openTransaction, "ann=old")
		id := b.submit(request(topic, "ann"))
		_, err := b.opts.Controller.DeleteTopic(b.t.Context(), "users")
		b.must(err)
		b.createTopic("users", 1, nil)
		b.write(b.partition("users", 0), nil, "ann=new")

		if receipt := b.wantComplete(id); receipt.Partitions[0].Replicas[0].State != Removed {
			b.t.Fatalf("the receipt is %+v", receipt)
		}
		b.wantRecords(b.partition("users", 0), "0:ann=new")
	})
}

func TestWhileTheDiskFailsTheReceiptIsPendingAndARestartedBrokerDoesNotServe(t *testing.T) {
	withBroker(t, func(b *broker) {
		topic := b.createTopic("events", 1, nil)
		b.write(b.partition("events", 0), nil, "ann=1 bob=1")
		refuseRewrites := refuse(memfs.OpCreate, "events-0/00000000000000000000")
		b.disk.Intercept(refuseRewrites)
		id := b.submit(request(topic, "ann"))
		receipt := b.receiptAfter(10*time.Second, id)
		if receipt.State != Pending || receipt.RecordsRemoved != 0 || !strings.Contains(receipt.Partitions[0].WaitingFor, "the disk is failing") {
			b.t.Fatalf("the receipt is %+v", receipt)
		}

		disk := b.disk.Crash(nil)
		disk.Intercept(refuseRewrites)
		b.restartOn(disk)
		if got, err := b.read(b.partition("events", 0), replica.ReadCommitted); err == nil {
			b.t.Fatalf("it served %q before erasing", got)
		}
		disk.Intercept(nil)
		time.Sleep(time.Minute)
		b.wantComplete(id)
		b.wantRecords(b.partition("events", 0), "1:bob=1")
	})
}

func TestNothingDerivedFromAKeyOutlivesTheOrder(t *testing.T) {
	withBroker(t, func(b *broker) {
		topic := b.createTopic("events", 1, nil)
		b.write(b.partition("events", 0), openTransaction, "ann@example=1")
		id := b.submit(request(topic, "ann@example"))
		var keys keySet
		b.must(b.journal.Each(b.t.Context(), func(m *machine) { keys = m.keySet(id) }))
		if files := b.disk.Find(keys.Secret); len(files) != 1 {
			b.t.Fatalf("a pending order's secret is in %v", files)
		}

		b.append(b.partition("events", 0), replica.Write{Batch: batch.NewMarker(7, 0, batch.Marker{}, 1), Origin: replica.FromMarker})
		for b.receiptAfter(time.Millisecond, id).State != Complete {
			continue
		}
		disk := b.disk.Crash(nil)
		for _, trace := range [][]byte{keys.Secret, keys.Digests, []byte("ann@example")} {
			if files := disk.Find(trace); len(files) > 0 {
				b.t.Errorf("%q is still in %v", trace, files)
			}
		}
	})
}

func TestManyKeysAreStoredInPiecesAndSurviveARestart(t *testing.T) {
	withBroker(t, func(b *broker) {
		req := request(b.createTopic("users", 1, config.Values{"cleanup.policy": "compact", "max.message.bytes": "1000"}))
		for i := range 70_000 {
			req.Keys = append(req.Keys, fmt.Appendf(nil, "user%d", i))
		}
		for i := 0; i < len(req.Keys); i += 100 {
			b.write(b.partition("users", 0), openTransaction, string(req.Keys[i])+"=secret")
		}
		id := b.submit(req)
		b.restartOn(b.disk.Crash(nil))
		b.append(b.partition("users", 0), replica.Write{Batch: batch.NewMarker(7, 0, batch.Marker{Commit: true}, 1), Origin: replica.FromMarker})
		if receipt := b.wantComplete(id); receipt.KeysFound != 700 || receipt.Tombstones != 700 || len(b.disk.Find([]byte("secret"))) > 0 {
			b.t.Fatalf("the receipt is %+v, and values are in %v", receipt, b.disk.Find([]byte("secret")))
		}
	})
}

func TestReceiptsAreListedNewestFirstInPages(t *testing.T) {
	withBroker(t, func(b *broker) {
		topics := []*meta.Topic{b.createTopic("a", 1, nil), b.createTopic("b", 1, nil)}
		var ids []string
		for i := range 3 {
			req := request(topics[i%2], "ann")
			req.Reference = fmt.Sprint("case ", i)
			ids = append(ids, b.wantComplete(b.submit(req)).ID)
		}
		b.restartOn(b.disk.Crash(nil))
		for query, want := range map[Query][]string{
			{}: {ids[2], ids[1], ids[0]}, {Limit: 1, Before: ids[2]}: {ids[1]},
			{Topic: "a"}: {ids[2], ids[0]}, {Reference: "case 1"}: {ids[1]}, {State: Pending}: nil,
		} {
			page, err := b.Receipts(b.t.Context(), query)
			if err != nil || !slices.EqualFunc(page, want, func(r Receipt, id string) bool { return r.ID == id }) {
				b.t.Errorf("%+v: got %+v and %v, want %v", query, page, err, want)
			}
		}
	})
}
