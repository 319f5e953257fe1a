package storage_test

import (
	"errors"
	"io"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/storage"
)

func from(offset, upTo batch.Offset) storage.ReadRequest {
	return storage.ReadRequest{Offset: offset, UpTo: upTo, MaxBytes: noLimit}
}

func TestReadKeepsToItsLimits(t *testing.T) {
	withLog(t, func(f *fixture) {
		for range 4 {
			f.put("a=1", "b=2")
		}
		size := int(f.Size() / 4)
		for range 2 {
			f.wantRead(from(0, 8), "0-1 2-3 4-5 6-7")
			f.wantRead(from(3, 6), "2-3 4-5")
			f.wantRead(from(6, 4), "")
			f.wantRead(from(8, 8), "")
			f.wantRead(storage.ReadRequest{UpTo: 8, MaxBytes: 3*size - 1}, "0-1 2-3")
			f.wantRead(storage.ReadRequest{UpTo: 8, MaxBytes: size - 1}, "")
			f.wantRead(storage.ReadRequest{UpTo: 8, AtLeastOne: true}, "0-1")
			_, err := f.Read(from(9, 9))
			wantCode(t, err, kerr.OffsetOutOfRange)
			f.restart()
		}
		must(t, f.AdvanceStart(3))
		f.wantRead(from(3, 4), "2-3")
		_, err := f.Read(from(2, 8))
		wantCode(t, err, kerr.OffsetOutOfRange)
	})
}

func TestConsumersSkipWhatCannotAdvanceThemAndFollowersDoNot(t *testing.T) {
	withLog(t, func(f *fixture) {
		f.put("a=1")
		f.put("b=1")
		f.put("c=1", "d=1", "e=1", "f=1")
		f.put("g=1")
		f.put("h=1")
		f.roll()
		f.put("i=1")
		f.put("j=1")
		f.roll()
		must(t, filter(f.Log, except(0, 1, 4, 5, 6, 8, 9), always, f.Segments()...))

		f.wantRead(from(0, 10), "2-5")
		f.wantRead(from(3, 10), "2-5")
		f.wantRead(storage.ReadRequest{Offset: 4, UpTo: 10, MaxBytes: 1, AtLeastOne: true}, "7-7")
		f.wantRead(from(4, 7), "6-6e")
		f.wantRead(from(8, 10), "9-9e")
		f.wantRead(storage.ReadRequest{UpTo: 10, MaxBytes: noLimit, Follower: true}, "0-0e 1-1e 2-5 6-6e 7-7 8-8e 9-9e")

		must(t, filter(f.Log, except(2, 3, 7), never, f.Segments()...))
		f.restart()
		f.wantRange(0, 10)
		f.wantRead(from(0, 10), "9-9e")
	})
}

func TestRemovedSegmentOutlivesAStalledReaderOnlyBriefly(t *testing.T) {
	removals := map[string]func(*fixture) error{
		"retention": func(f *fixture) error { return f.AdvanceStart(1) },
		"sweep":     func(f *fixture) error { return filter(f.Log, except(0), always, f.Segments()...) },
		"reset":     func(f *fixture) error { return f.ResetTo(5) },
		"deletion":  func(f *fixture) error { return f.store.Delete(orders) },
	}
	for name, remove := range removals {
		t.Run(name, func(t *testing.T) {
			withLog(t, func(f *fixture) {
				f.put("k=secret")
				f.roll()
				records, err := f.Read(from(0, 1))
				must(t, err)
				must(t, remove(f))

				buf := make([]byte, records.Len())
				_, err = records.ReadAt(buf, 0)
				must(t, err)
				time.Sleep(600 * time.Millisecond)
				f.wantGone("secret")
				if _, err := records.ReadAt(buf, 0); !errors.Is(err, io.EOF) {
					t.Errorf("reading late: %v", err)
				}
				must(t, records.Close())
			})
		})
	}
}

func TestSearchByTime(t *testing.T) {
	withLog(t, func(f *fixture) {
		for i, ms := range []int64{10, 50, 20, 30, 90, 40, 90} {
			f.add(build(nil, ms, "k=v"))
			if i%3 == 2 {
				f.roll()
			}
		}
		must(t, f.AdvanceStart(2))
		for ms, want := range map[int64]batch.Offset{0: 2, 21: 3, 50: 4, 90: 4, 91: -1} {
			got, ok, err := f.OffsetForTime(ms, 7)
			if must(t, err); ok != (want >= 0) || (ok && got.Offset != want) {
				t.Errorf("time %d gave %+v, %v; want offset %d", ms, got, ok, want)
			}
		}
		if got, ok, err := f.OffsetOfMaxTime(7); !ok || got != (storage.TimedOffset{Offset: 4, TimestampMs: 90}) {
			t.Errorf("the greatest time is at %+v, %v", got, err)
		}
		if got, ok, _ := f.OffsetForTime(90, 4); ok {
			t.Errorf("found %+v beyond the limit", got)
		}
	})
}

func TestScanGoesOnAcrossASweep(t *testing.T) {
	withLog(t, func(f *fixture) {
		f.fill(3, 2)
		var seen []batch.Batch
		must(t, f.Scan(0, 6, func(b batch.Batch) error {
			if seen = append(seen, append(batch.Batch(nil), b...)); len(seen) == 1 {
				return filter(f.Log, except(3), never, f.Segments()...)
			}
			return nil
		}))
		if got := describe(seen); got != "0-0 1-1 2-2 4-4 5-5" {
			t.Errorf("saw %s", got)
		}
	})
}
