package cleaner_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/policy"
	"github.com/winnow/winnow/internal/vfs/memfs"
)

var onRequest = []string{"cleanup.policy=compact", "min.cleanable.dirty.ratio=1", "delete.retention.ms=2000"}

func TestQuietPartitionForgetsValueAndThenKey(t *testing.T) {
	withBroker(t, func(b *broker) {
		p := b.add(quick...)
		p.put("the-key=secret")
		p.put("the-key")
		b.sleep(2000)
		p.want("1:the-key")
		if b.holds("secret") || p.dropped.Load() != 0 {
			b.Fatal("the value is on the disk, or a purge was reported")
		}
		b.sleep(2000)
		p.want("")
		if offsets := p.log.Offsets(); b.holds("the-key") || offsets.Start != 0 || offsets.End != 2 || p.dropped.Load() != 1 {
			b.Fatalf("the key is on the disk, the offsets moved or no purge was reported: %+v", offsets)
		}
	})
}

func TestCompactSaysWhatHeldItBack(t *testing.T) {
	withBroker(t, func(b *broker) {
		p := b.add(append(onRequest, "min.compaction.lag.ms=5000")...)
		p.put("a=1", "a=2")
		b.sleep(5000)
		p.put("a=3", "a=4")
		cleaning := p.compact()
		p.want("1:a=2 2:a=3 3:a=4")
		if cleaning.Hold != policy.MinLag || cleaning.HeldRecords != 2 || cleaning.HeldUntilMs != b.clock.NowMs()+5000 ||
			cleaning.RecordsBefore != 4 || cleaning.RecordsAfter != 3 {
			b.Fatalf("%+v", cleaning)
		}
		p.putInTransaction(7, "a=5")
		b.sleep(5000)
		if cleaning := p.compact(); cleaning.Hold != policy.OpenTransaction || cleaning.HeldRecords != 1 {
			b.Fatalf("%+v", cleaning)
		}
		p.want("3:a=4 4:a=5")
	})
}

func TestAbortedRecordsOverwriteNothingAndMarkersOutliveTheirData(t *testing.T) {
	withBroker(t, func(b *broker) {
		p := b.add(onRequest...)
		p.put("a=kept")
		p.putInTransaction(7, "a=aborted")
		p.putInTransaction(8, "b=committed")
		p.end(7, false)
		p.end(8, true)
		p.put("z=last")
		p.compact()
		b.sleep(5000)
		// Producer 7's emptied batch is still a batch of its transaction.
		p.want("0:a=kept 2:b=committed 3:marker 4:marker 5:z=last")

		p.log.ExpireProducers(math.MaxInt64)
		p.put("z=again")
		p.compact()
		b.sleep(1999)
		p.want("0:a=kept 2:b=committed 3:marker 4:marker 6:z=again")
		b.sleep(1)
		p.want("0:a=kept 2:b=committed 4:marker 6:z=again")
		if aborted := p.log.AbortedTxns(0, 7); len(aborted) != 0 {
			b.Fatalf("still listed: %+v", aborted)
		}
	})
}

func TestMarkerOfAQuietLogFollowsItsLastRecordFromAnotherSegment(t *testing.T) {
	for name, test := range map[string]struct {
		record   string
		settings []string
	}{
		"tombstone": {"a", nil},
		"expiry":    {"a=1", []string{"cleanup.policy=compact,delete", "retention.ms=3600000", "erasure.deadline.ms=60000"}},
	} {
		t.Run(name, func(t *testing.T) {
			withBroker(t, func(b *broker) {
				p := b.add(slices.Concat(onRequest, []string{"internal.segment.bytes=200"}, test.settings)...)
				p.put("0=first of its epoch")
				dying := batch.Builder{Producer: &batch.Producer{ID: 7, Transactional: true}}
				p.append(build(dying, b.clock.NowMs()-3600_000+2000, test.record))
				p.roll()
				p.putInTransaction(8, "b=stays")
				p.end(8, true)
				p.roll()
				p.end(7, true)
				p.put("z=last")
				p.log.ExpireProducers(math.MaxInt64)
				p.compact()
				p.want("0:0=first of its epoch 1:" + test.record + " 2:b=stays 3:marker 4:marker 5:z=last")
				b.sleep(70_000)
				p.want("0:0=first of its epoch 2:b=stays 3:marker 5:z=last")
			})
		})
	}
}

func withHorizon(t *testing.T, b batch.Batch, horizonMs int64) batch.Batch {
	var r batch.Reader
	r.Reset(b)
	stamped, _, err := r.Filter(nil, horizonMs, func(int) bool { return true })
	must(t, err)
	return stamped
}

// A follower that was behind holds what its leader had removed before stamping.
func TestCopiedHorizonsDropNothingThatIsStillNeeded(t *testing.T) {
	withBroker(t, func(b *broker) {
		p, nowMs := b.add(onRequest...), b.clock.NowMs()
		p.put("a=old")
		p.putInTransaction(7, "b=committed")
		p.append(withHorizon(t, batch.NewMarker(7, 0, batch.Marker{Commit: true}, nowMs), nowMs))
		p.append(withHorizon(t, build(batch.Builder{}, nowMs, "a"), nowMs))
		b.sleep(1000)
		p.want("1:b=committed 2:marker")
		if duties := p.Status().Duties; len(duties) != 0 {
			b.Fatalf("still due: %+v", duties)
		}
	})
}

func TestTombstonesWaitForTheReplicas(t *testing.T) {
	withBroker(t, func(b *broker) {
		p := b.add(quick...)
		p.purged.Store(0)
		p.put("a=1", "a")
		b.sleep(10_000)
		p.want("1:a")
		if status := p.Status(); status.Cause != policy.Replicas || status.OverdueMs != 6400 || b.cleaner.Stats().Sweeps != 1 {
			b.Fatalf("%+v", status)
		}
		p.purged.Store(2)
		b.sleep(250)
		p.want("")
	})
}

func (p *partition) fill(records, keys int) {
	for first := 0; first < records; first += 100 {
		var pairs []string
		for i := first; i < first+100; i++ {
			pairs = append(pairs, fmt.Sprintf("%d=%0100d", i%keys, i))
		}
		p.put(pairs...)
	}
}

func TestOnlySegmentsWithDeadRecordsAreRewritten(t *testing.T) {
	withBroker(t, func(b *broker) {
		p := b.add(append(onRequest, "internal.segment.bytes=50000")...)
		p.fill(4000, 4000)
		if cleaning := p.compact(); cleaning.BytesWritten != 0 || cleaning.SegmentsRewritten != 0 {
			b.Fatalf("with nothing dead: %+v", cleaning)
		}
		p.put("2000=new")
		if cleaning := p.compact(); cleaning.RecordsRemoved != 1 || cleaning.SegmentsRewritten != 1 {
			b.Fatalf("with one dead record: %+v", cleaning)
		}
	})
}

func TestMoreKeysThanMemoryWithAndWithoutRoomToSpill(t *testing.T) {
	const records, keys = 100_000, 70_000
	for _, room := range []bool{true, false} {
		withBroker(t, func(b *broker) {
			p := b.add(onRequest...)
			p.fill(records, keys)
			var spilled atomic.Bool
			b.disk.Intercept(func(call memfs.Call) error {
				if call.Op != memfs.OpWrite || !strings.Contains(call.Name, "scratch") {
					return nil
				}
				if spilled.Store(true); !room {
					return syscall.ENOSPC
				}
				return nil
			})
			p.compact()
			next := batch.Offset(records - keys)
			p.eachRecord(func(_ batch.Batch, r *batch.Record) {
				if r.Offset != next {
					b.Fatalf("offset %d follows %d", r.Offset, next-1)
				}
				next++
			})
			if next != records || !spilled.Load() {
				b.Fatalf("read up to %d; spilled: %v", next, spilled.Load())
			}
		}, "log.cleaner.dedupe.buffer.size=1048576")
	}
}

func TestShortLagDoesNotLeaveFilesWithoutEnd(t *testing.T) {
	withBroker(t, func(b *broker) {
		p := b.add(quick...)
		for i := range 300 {
			p.put(fmt.Sprintf("%d=%0500d", i, i))
			b.sleep(2000)
		}
		state := p.Status().State
		if written := b.cleaner.Stats().BytesWritten; len(state.Segments) > 20 || state.Totals().Records != 300 || written > 15*state.Totals().Bytes {
			b.Fatalf("%d segments, and %d bytes written for %+v", len(state.Segments), written, state.Totals())
		}
	})
}

func TestErasuresDoNotLeaveFilesWithoutEnd(t *testing.T) {
	for retention, wantLeft := range map[string]int64{"retention.ms=-1": 300, "retention.ms=1000000": 200} {
		withBroker(t, func(b *broker) {
			p := b.add(retention)
			for i := range 300 {
				p.put(fmt.Sprintf("%d=%0500d", i, i), "leaver=private")
				_, err := p.Erase(b.Context(), p.log.Offsets().End, is("leaver"))
				must(b.T, err)
				b.sleep(1000)
			}
			state := p.Status().State
			if written := b.cleaner.Stats().BytesWritten; len(state.Segments) > 20 || state.Totals().Records != 300 || written > 15*state.Totals().Bytes {
				b.Fatalf("%d segments, and %d bytes written for %+v", len(state.Segments), written, state.Totals())
			}
			// The records are a second apart, and this makes the first 100 a thousand seconds old.
			b.sleep(800_000 - 250)
			if p.Status().State.Totals().Records != wantLeft {
				b.Fatalf("want %d records: %v", wantLeft, p.describe())
			}
		})
	}
}

func TestMergingDoesNotDelayExpiry(t *testing.T) {
	mergeAndExpire(t, "erasure.deadline.ms=-1")
	mergeAndExpire(t, "erasure.deadline.ms=3600000")
}

func mergeAndExpire(t *testing.T, deadline string) {
	withBroker(t, func(b *broker) {
		p := b.add(append(quick, "cleanup.policy=compact,delete", "retention.ms=20000", deadline)...)
		p.put("old=forgotten", "busy=0")
		for i := range 20 {
			b.sleep(1000)
			p.put(fmt.Sprint("busy=", i), fmt.Sprint(i, "=stays"))
		}
		if first := p.Status().State.Segments[0]; !b.holds("forgotten") || !first.Merged || first.MaxTimestampMs < b.clock.NowMs()-10_000 {
			b.Fatalf("the old record should be in a segment with much younger ones: %+v", first)
		}
		b.sleep(checkEveryMs)
		if b.holds("forgotten") || p.log.Offsets().Start == 0 || p.Status().State.Totals().Records < 21 {
			b.Fatal(p.describe())
		}
	})
}

func TestDeadlineTakesOneRecordOutOfItsBatch(t *testing.T) {
	withBroker(t, func(b *broker) {
		p, nowMs := b.add("erasure.deadline.ms=2000", "retention.ms=60000"), b.clock.NowMs()
		var w batch.Builder
		w.Add(nowMs-59_000, []byte("a"), []byte("expiring"))
		w.Add(nowMs, []byte("b"), []byte("young"))
		w.Add(nowMs+3_000_000, []byte("c"), []byte("future"))
		p.append(w.Build())
		b.sleep(1000)
		p.want("0:a=expiring 1:b=young 2:c=future")
		b.sleep(2000)
		p.want("1:b=young 2:c=future")
		b.sleep(57_000)
		p.want("1:b=young 2:c=future")
		b.sleep(2000)
		if slices.ContainsFunc([]string{"expiring", "young", "future"}, b.holds) {
			b.Fatal(p.describe())
		}
	})
}

func is(key string) func([]byte) bool { return func(k []byte) bool { return string(k) == key } }

func TestErasureStopsAtItsFenceAndItsTombstoneExpires(t *testing.T) {
	withBroker(t, func(b *broker) {
		p := b.add(append(onRequest, "min.compaction.lag.ms=1000")...)
		p.put("ann=secret", "bob=1")
		p.putInTransaction(7, "ann=aborted secret")
		if _, err := p.Erase(b.Context(), 3, is("ann")); err == nil || !strings.Contains(err.Error(), "transaction") {
			b.Fatalf("above the last stable offset: %v", err)
		}
		p.end(7, false)
		p.put("ann")
		for _, wantErased := range []int64{2, 0} {
			cleaning, err := p.Erase(b.Context(), 4, is("ann"))
			if err != nil || cleaning.RecordsErased != wantErased || cleaning.HorizonMs != b.clock.NowMs()+2000 || b.holds("secret") {
				b.Fatalf("%+v, %v", cleaning, err)
			}
		}
		p.want("1:bob=1 3:marker 4:ann")
		b.sleep(2000)
		if b.holds("ann") {
			b.Fatal(p.describe())
		}
	})
}
