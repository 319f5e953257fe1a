package storage_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/storage"
)

func (f *fixture) wantBases(want string) {
	f.Helper()
	var bases []batch.Offset
	for _, sum := range f.Summaries() {
		bases = append(bases, sum.BaseOffset)
	}
	if got := fmt.Sprint(bases); got != want {
		f.Errorf("segments begin at %s, want %s", got, want)
	}
}

func at(base batch.Offset, b batch.Batch) batch.Batch {
	b.SetBaseOffset(base)
	return b
}

func TestRollsBySize(t *testing.T) {
	withLog(t, func(f *fixture) {
		f.put("a=1")
		f.configure(func(s *storage.Settings) { s.SegmentBytes = 2 * f.Size() })
		for range 4 {
			f.put("a=1")
		}
		f.wantBases("[0 2 4]")
		f.refuses(build(nil, 1000, "a="+string(make([]byte, 100))), kerr.RecordListTooLarge)
	})
}

func TestRollsWhenAnIndexIsFull(t *testing.T) {
	withLog(t, func(f *fixture) {
		f.configure(func(s *storage.Settings) { s.IndexBytes, s.IndexIntervalBytes = 36, 0 })
		for range 7 {
			f.put("a=1")
		}
		f.wantBases("[0 5]")
	})
}

func TestRollsByRecordTimeAndByArrival(t *testing.T) {
	withLog(t, func(f *fixture) {
		f.configure(func(s *storage.Settings) { s.RollMs = 1000 })
		for _, ms := range []int64{5000, 6000, 1, math.MaxInt64} {
			f.add(build(nil, ms, "a=1"))
		}
		f.wantBases("[0 3]")
		// A record dated far ahead does not keep its segment open.
		time.Sleep(1001 * time.Millisecond)
		f.put("a=1")
		f.wantBases("[0 3 4]")
	})
}

func TestReplicateTakesGapsOfAnySize(t *testing.T) {
	withLog(t, func(f *fixture) {
		const far = 1 << 40
		must(t, f.Replicate(append(at(5, build(nil, 1000, "a=1")), at(far, build(nil, 1000, "a=2"))...), 0))
		f.restartOn(f.killed())
		if got := fmt.Sprint(f.consume()); got != fmt.Sprint([]int{5, far}) {
			t.Errorf("read offsets %s", got)
		}
	})
}

func TestReplicateRefusesBadBatchesAndIgnoresACutOne(t *testing.T) {
	withLog(t, func(f *fixture) {
		first, second := at(0, build(nil, 1000, "a=1")), at(1, build(nil, 1000, "a=2"))
		must(t, f.Replicate(append(first, second[:len(second)-1]...), 0))
		wantCode(t, f.Replicate(first, 0), kerr.OffsetOutOfRange)
		wantCode(t, f.Replicate(flip(len(second)-1, 1)(second), 0), kerr.CorruptMessage)
		f.wantRange(0, 1)
	})
}

func TestReplicateFromAStartInsideABatch(t *testing.T) {
	withLog(t, func(f *fixture) {
		must(t, f.ResetTo(11))
		must(t, f.Replicate(at(10, build(nil, 1000, "a=1", "b=1", "c=1")), 0))
		f.restartOn(f.killed())
		if got := fmt.Sprint(f.consume()); got != "[11 12]" {
			t.Errorf("read offsets %s", got)
		}
	})
}

func TestArrivalTimesErrOnTheSafeSideAfterACrash(t *testing.T) {
	withLog(t, func(f *fixture) {
		f.configure(func(s *storage.Settings) { s.DeadlineRollMs = 500 })
		firstMs := time.Now().UnixMilli()
		f.put("a=1")
		time.Sleep(100 * time.Millisecond)
		f.put("a=2")
		f.sync()
		killed, powerLost := f.killed(), f.disk.Crash(nil)
		time.Sleep(time.Hour)
		want := func(first, last int64) {
			t.Helper()
			if got := f.Summaries()[0]; got.FirstArrivalMs != first || got.LastArrivalMs != last {
				t.Errorf("arrivals are %d to %d, want %d to %d", got.FirstArrivalMs, got.LastArrivalMs, first, last)
			}
		}
		f.restart()
		want(firstMs, firstMs+100)
		f.restartOn(killed)
		want(firstMs, firstMs+500)
		f.restartOn(powerLost)
		want(0, time.Now().UnixMilli())
	})
}

func TestCopiedDataOfUnknownAgeStaysDueAfterACrash(t *testing.T) {
	withLog(t, func(f *fixture) {
		f.put("a=1")
		f.restart()
		must(t, f.disk.SyncAll("/"))
		must(t, f.Replicate(at(1, build(nil, 1000, "a=2")), 0))
		f.sync()
		f.restartOn(f.disk.Crash(nil))
		if got := f.Summaries()[0].FirstArrivalMs; got != 0 {
			t.Errorf("the first arrival is %d", got)
		}
	})
}
