package replica_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/replica"
)

func TestWritesShareAnFsyncAndStayHiddenUntilIt(t *testing.T) {
	withBroker(t, nil, func(t *testing.T, b *broker) {
		p := b.createTopic("t", 1, nil)
		b.produce(p, "first")
		synctest.Wait()
		var syncs atomic.Int32
		proceed := make(chan struct{})
		b.onLogSync(func() error {
			syncs.Add(1)
			<-proceed
			return nil
		})
		var pending []replica.Appended
		for _, acks := range []int16{-1, 1, -1, 1, -1, -1} {
			appended, err := p.Append(t.Context(), replica.Write{Batch: b.batchOf("v"), Acks: acks})
			must(t, err)
			synctest.Wait()
			equal(t, "done before the fsync", appended.Done(), false)
			pending = append(pending, appended)
		}
		equal(t, "high watermark", p.Offsets().HighWatermark, 1)
		close(proceed)
		for _, appended := range pending {
			must(t, appended.Wait(t.Context()))
		}
		equal(t, "fsyncs", syncs.Load(), 2)
		equal(t, "high watermark", p.Offsets().HighWatermark, 7)
	})
}

func TestWhatSurvivesPowerLoss(t *testing.T) {
	for name, c := range map[string]struct {
		settings config.Values
		want     string
	}{
		"auto":           {nil, "a b c"},
		"always":         {config.Values{"flush.before.ack": "always"}, "a b c"},
		"never":          {config.Values{"flush.before.ack": "never"}, ""},
		"flush.messages": {config.Values{"flush.before.ack": "never", "flush.messages": "2"}, "a b"},
		"flush.ms":       {config.Values{"flush.before.ack": "never", "flush.ms": "150"}, "a b"},
	} {
		t.Run(name, func(t *testing.T) {
			withBroker(t, nil, func(t *testing.T, b *broker) {
				p := b.createTopic("t", 1, c.settings)
				for _, value := range []string{"a", "b", "c"} {
					b.produce(p, value)
					time.Sleep(100 * time.Millisecond)
				}
				b.losePower()
				equal(t, "values", b.values(b.leader("t", 0)), c.want)
			})
		})
	}
}

func TestFailedFsyncIsNeverAcknowledged(t *testing.T) {
	withBroker(t, nil, func(t *testing.T, b *broker) {
		p := b.createTopic("t", 1, nil)
		b.produce(p, "before")
		b.onLogSync(func() error { return errDisk })
		refused(t, b.write(p, replica.Write{Batch: b.batchOf("during")}), kerr.KafkaStorageError)
		equal(t, "visible", b.values(p), "before")

		b.disk.Intercept(nil)
		time.Sleep(5 * time.Second)
		b.produce(p, "after")
		visible := b.values(p)
		b.losePower()
		equal(t, "after a power loss", b.values(b.leader("t", 0)), visible)
	})
}

func transactional(b *broker, epoch int16, sequence int32, value string, verify func() error) replica.Write {
	builder := batch.Builder{Producer: &batch.Producer{ID: 7, Epoch: epoch, BaseSequence: sequence, Transactional: true}}
	builder.Add(b.clock.NowMs(), nil, []byte(value))
	w := replica.Write{Batch: builder.Build()}
	if verify != nil {
		w.Verify = func(context.Context, int64, int16) error { return verify() }
	}
	return w
}

func marker(b *broker, epoch int16, commit bool) replica.Write {
	return replica.Write{Batch: batch.NewMarker(7, epoch, batch.Marker{Commit: commit}, b.clock.NowMs()), Origin: replica.FromMarker}
}

func agree() error { return nil }

// overtaken is a coordinator that agrees, but whose marker arrives before that
// answer does. Asked again, it says afterwards.
func overtaken(b *broker, p *replica.Partition, afterwards error) func() error {
	asked := false
	return func() error {
		if asked {
			return afterwards
		}
		asked = true
		return b.write(p, marker(b, 0, false))
	}
}

func TestNoStrayWriteOpensATransaction(t *testing.T) {
	withBroker(t, nil, func(t *testing.T, b *broker) {
		p := b.createTopic("t", 1, nil)
		refused(t, b.write(p, transactional(b, 0, 0, "unverified", nil)), kerr.InvalidTxnState)
		refused(t, b.write(p, transactional(b, 0, 0, "denied", func() error { return kerr.InvalidProducerIDMapping })),
			kerr.InvalidProducerIDMapping)
		refused(t, b.write(p, transactional(b, 0, 0, "overtaken", overtaken(b, p, kerr.InvalidTxnState))), kerr.InvalidTxnState)
		equal(t, "offsets", p.Offsets(), replica.Offsets{LastStable: 1, HighWatermark: 1, End: 1})

		must(t, b.write(p, transactional(b, 0, 0, "a", overtaken(b, p, nil))))
		must(t, b.write(p, transactional(b, 0, 1, "b", func() error { return kerr.InvalidTxnState })))
		equal(t, "while open", b.values(p), "")
		must(t, b.write(p, marker(b, 0, true)))
		equal(t, "once committed", b.values(p), "a b")
	})
}

func TestRepeatedMarkerLeavesTheNextTransactionOpen(t *testing.T) {
	withBroker(t, nil, func(t *testing.T, b *broker) {
		p := b.createTopic("t", 1, nil)
		commit := marker(b, 1, true)
		commit.EpochBumped = true
		must(t, b.write(p, transactional(b, 0, 0, "a", agree)))
		must(t, b.write(p, commit))
		must(t, b.write(p, transactional(b, 1, 0, "b", agree)))
		refused(t, b.write(p, commit), kerr.InvalidProducerEpoch)
		equal(t, "committed", b.values(p), "a")
	})
}

func TestRetryIsAcknowledgedAtItsFirstOffsetUntilTheProducerExpires(t *testing.T) {
	withBroker(t, nil, func(t *testing.T, b *broker) {
		p := b.createTopic("t", 1, nil)
		send := func() batch.Offset {
			builder := batch.Builder{Producer: &batch.Producer{ID: 1}}
			builder.Add(b.clock.NowMs(), nil, []byte("v"))
			appended, err := p.Append(t.Context(), replica.Write{Batch: builder.Build(), Acks: -1})
			must(t, err)
			must(t, appended.Wait(t.Context()))
			return appended.Base
		}
		equal(t, "first", send(), 0)
		b.clock.Advance(23 * time.Hour)
		synctest.Wait()
		equal(t, "retry", send(), 0)
		b.clock.Advance(2 * time.Hour)
		synctest.Wait()
		equal(t, "after expiry", send(), 1)
	})
}

func TestLikelyMistakesAreCountedAndWarnedOfOnce(t *testing.T) {
	withBroker(t, nil, func(t *testing.T, b *broker) {
		p := b.createTopic("t", 1, config.Values{"cleanup.policy": "compact,delete"})
		for range 3 {
			var builder batch.Builder
			builder.Add(b.clock.Now().Unix(), []byte("in seconds"), []byte("v"))
			builder.Add(b.clock.NowMs(), []byte("text"), []byte("null"))
			builder.Add(b.clock.NowMs(), []byte("tombstone"), nil)
			must(t, b.write(p, replica.Write{Batch: builder.Build()}))
		}
		_, err := b.controller.DeleteTopic(t.Context(), "t")
		must(t, err)
		stats := b.Stats()
		equal(t, "counts", [3]uint64{stats.RecordsIn, stats.ExpiredOnArrival, stats.NullText}, [3]uint64{9, 3, 3})
		equal(t, "warnings", [2]int{b.output.count("already expired"), b.output.count("deletes nothing")}, [2]int{1, 1})
	})
}
