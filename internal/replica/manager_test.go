package replica_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/replica"
	"github.com/winnow/winnow/internal/vfs/memfs"
)

func TestTopicCreatedAgainStartsEmptyAndListenersHearOfIt(t *testing.T) {
	withBroker(t, nil, func(t *testing.T, b *broker) {
		old := b.createTopic("t", 1, nil)
		b.produce(old, "secret")
		var heard []string
		b.OnLeadership("t", func(p *replica.Partition, _ batch.Epoch, leading bool) {
			heard = append(heard, fmt.Sprint(p == old, leading))
		})
		_, err := b.controller.DeleteTopic(t.Context(), "t")
		must(t, err)
		equal(t, "files with the value", len(b.disk.Find([]byte("secret"))), 0)
		_, err = b.Leader(old.Name())
		refused(t, err, kerr.UnknownTopicOrPartition)

		equal(t, "offsets", b.createTopic("t", 1, nil).Offsets(), replica.Offsets{})
		refused(t, b.write(old, replica.Write{Batch: b.batchOf("late")}), kerr.NotLeaderForPartition)
		equal(t, "heard (old, leading)", strings.Join(heard, ", "), "true true, true false, false true")
	})
}

func TestTopicDeletedWhileAwayGoesAtStartUp(t *testing.T) {
	withBroker(t, nil, func(t *testing.T, b *broker) {
		b.produce(b.createTopic("t", 1, nil), "secret")
		b.stop()
		_, err := b.controller.DeleteTopic(t.Context(), "t")
		must(t, err)
		b.start(b.disk)
		equal(t, "files with the value", len(b.disk.Find([]byte("secret"))), 0)
	})
}

func TestFolderThatLostItsTopicIDKeepsItsRecords(t *testing.T) {
	withBroker(t, nil, func(t *testing.T, b *broker) {
		b.produce(b.createTopic("t", 1, nil), "precious")
		b.stop()
		must(t, b.disk.Remove("/data/t-0/partition.metadata"))
		b.start(b.disk)
		equal(t, "values", b.values(b.leader("t", 0)), "precious")
	})
}

func TestTopicNeverMeetsDefaultsThatAreLaterThanItsOwnSettings(t *testing.T) {
	withBroker(t, nil, func(t *testing.T, b *broker) {
		b.createTopic("t", 1, nil)
		b.stop()
		older := b.controller.Image()
		must(t, b.controller.AlterClusterSettings(t.Context(), func(config.Values) (config.Values, error) {
			return config.Values{"log.retention.ms": "1"}, nil
		}, false))
		b.startAt(b.disk, older)
		equal(t, "retention.ms", b.leader("t", 0).Settings().RetentionMs, (7 * 24 * time.Hour).Milliseconds())
	})
}

func TestSettingsTakeEffectAtOnce(t *testing.T) {
	withBroker(t, nil, func(t *testing.T, b *broker) {
		plain, own := b.createTopic("plain", 1, nil), b.createTopic("own", 1, config.Values{"max.message.bytes": "1000"})
		must(t, b.controller.AlterClusterSettings(t.Context(), func(config.Values) (config.Values, error) {
			return config.Values{"message.max.bytes": "100"}, nil
		}, false))
		large := strings.Repeat("v", 200)
		refused(t, b.write(plain, replica.Write{Batch: b.batchOf(large)}), kerr.MessageTooLarge)
		b.produce(own, large)
	})
}

func TestPartitionThatCannotOpenIsOfflineUntilTheDiskRecovers(t *testing.T) {
	withBroker(t, nil, func(t *testing.T, b *broker) {
		b.produce(b.createTopic("good", 1, nil), "g")
		b.produce(b.createTopic("bad", 1, nil), "b")
		b.stop()
		b.disk.Intercept(func(call memfs.Call) error {
			if strings.Contains(call.Name, "bad-0") && (call.Op == memfs.OpList || strings.HasSuffix(call.Name, ".log")) {
				return errDisk
			}
			return nil
		})
		b.start(b.disk)
		_, err := b.Leader(meta.TopicPartition{Topic: "bad"})
		refused(t, err, kerr.KafkaStorageError)
		equal(t, "offline", b.Stats().Offline, 1)
		equal(t, "the other topic", b.values(b.leader("good", 0)), "g")

		b.disk.Intercept(nil)
		time.Sleep(2 * time.Second)
		equal(t, "once recovered", b.values(b.leader("bad", 0)), "b")
	})
}

func TestDeletedRecordsStayDeletedAfterPowerLoss(t *testing.T) {
	withBroker(t, nil, func(t *testing.T, b *broker) {
		p := b.createTopic("t", 1, config.Values{"flush.before.ack": "never"})
		b.produce(p, "a", "b", "c")
		for _, beyond := range []batch.Offset{-2, 4} {
			_, err := p.DeleteRecords(t.Context(), beyond)
			refused(t, err, kerr.OffsetOutOfRange)
		}
		for _, before := range []batch.Offset{2, 1} {
			start, err := p.DeleteRecords(t.Context(), before)
			must(t, err)
			equal(t, "start", start, 2)
		}
		equal(t, "values", b.values(p), "c")
		b.losePower()
		equal(t, "start after a power loss", b.leader("t", 0).Offsets().Start, 2)
	})
}

func TestOnlyPurgeEmptiesACompactedTopic(t *testing.T) {
	withBroker(t, nil, func(t *testing.T, b *broker) {
		p := b.createTopic("t", 1, config.Values{"cleanup.policy": "compact"})
		b.produce(p, "secret")
		_, err := p.DeleteRecords(t.Context(), -1)
		refused(t, err, kerr.PolicyViolation)
		_, err = p.Purge(t.Context())
		must(t, err)
		equal(t, "offsets", p.Offsets(), replica.Offsets{Start: 1, LastStable: 1, HighWatermark: 1, End: 1})
		equal(t, "files with the value", len(b.disk.Find([]byte("secret"))), 0)
	})
}

func TestGetSeesOnlyWhatIsCommitted(t *testing.T) {
	withBroker(t, nil, func(t *testing.T, b *broker) {
		p := b.createTopic("t", 1, nil)
		get := func(key string) string {
			found, ok, err := p.Get(t.Context(), []byte(key))
			must(t, err)
			return fmt.Sprintf("%v %s", ok, found.Value)
		}
		b.produce(p, "old", "new")
		must(t, b.write(p, transactional(b, 0, 0, "open", agree)))
		equal(t, "while it is open", get("key"), "true new")
		b.produce(p, "behind a transaction")
		equal(t, "a later write", get("key"), "true behind a transaction")
		must(t, b.write(p, marker(b, 0, false)))
		equal(t, "once it has ended", get("key"), "true behind a transaction")
		equal(t, "another key", get("other"), "false ")
	})
}

func TestListOffset(t *testing.T) {
	withBroker(t, nil, func(t *testing.T, b *broker) {
		p := b.createTopic("t", 1, nil)
		epoch, _ := p.Leadership()
		firstMs := b.clock.NowMs()
		b.produce(p, "a")
		time.Sleep(time.Second)
		must(t, b.write(p, transactional(b, 0, 0, "open", agree)))
		none := replica.Listed{Offset: -1, TimestampMs: -1, Epoch: -1}
		for _, c := range []struct {
			timestampMs int64
			iso         replica.Isolation
			want        replica.Listed
		}{
			{replica.Earliest, replica.ReadCommitted, replica.Listed{Offset: 0, TimestampMs: -1, Epoch: epoch}},
			{replica.Latest, replica.ReadCommitted, replica.Listed{Offset: 1, TimestampMs: -1, Epoch: epoch}},
			{replica.Latest, replica.ReadUncommitted, replica.Listed{Offset: 2, TimestampMs: -1, Epoch: epoch}},
			{replica.MaxTimestamp, replica.ReadUncommitted, replica.Listed{Offset: 1, TimestampMs: firstMs + 1000, Epoch: epoch}},
			{0, replica.ReadCommitted, replica.Listed{Offset: 0, TimestampMs: firstMs, Epoch: epoch}},
			{firstMs + 1, replica.ReadCommitted, none},
			{-5, replica.ReadUncommitted, none},
		} {
			got, err := p.ListOffset(c.timestampMs, c.iso, epoch)
			must(t, err)
			equal(t, fmt.Sprint(c.timestampMs, c.iso), got, c.want)
		}
		_, err := p.ListOffset(-7, replica.ReadUncommitted, -1)
		refused(t, err, kerr.UnsupportedVersion)
		_, err = p.ListOffset(replica.Latest, replica.ReadUncommitted, epoch+1)
		refused(t, err, kerr.UnknownLeaderEpoch)
	})
}

func TestReplicaThatReturnsOwingAnErasureServesOnlyOnceItIsDone(t *testing.T) {
	withBroker(t, nil, func(t *testing.T, b *broker) {
		b.produce(b.createTopic("t", 1, nil), "v")
		update := func(change func(*meta.Draft)) {
			must(t, b.controller.Update(t.Context(), func(d *meta.Draft) error { change(d); return nil }))
			must(t, b.controller.Watcher().Settle(t.Context()))
		}
		c := b.consumer("t", 1)
		update(func(d *meta.Draft) { d.PutRecord("owed", "order", []byte("1")) })
		equal(t, "a replica that was never away", b.values(b.leader("t", 0)), "v")

		b.losePower()
		equal(t, "while owing", c.fetch(), "0:NOT_LEADER_FOR_PARTITION")
		_, err := b.leader("t", 0).ScanRecords(t.Context(), 0, replica.ReadCommitted, nil)
		refused(t, err, kerr.NotLeaderForPartition)
		update(func(d *meta.Draft) { d.DeleteRecord("owed", "order") })
		equal(t, "once done", c.fetch(), "0:v")
	})
}
