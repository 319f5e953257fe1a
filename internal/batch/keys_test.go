package batch

import (
	"bytes"
	"reflect"
	"testing"

	"pgregory.net/rapid"
)

// wantKeysAsByNext holds the quick way of reading against the plain one.
func wantKeysAsByNext(t rapid.TB, b Batch) {
	var r Reader
	var got, want [][]byte
	var wantStats Stats
	for r.reset(b, maxWholeBytes); r.Next(); {
		want = append(want, bytes.Clone(r.Record.Key))
		wantStats.Count(b, &r.Record)
	}
	wantErr := r.Err()
	r.reset(b, maxWholeBytes)
	if r.Streamed() {
		return
	}
	places, stats, err := r.Keys(nil)
	for _, place := range places {
		got = append(got, r.Key(place))
	}
	if !reflect.DeepEqual(got, want) || stats != wantStats || (err == nil) != (wantErr == nil) {
		t.Fatalf("got %q, %+v, %v\nwant %q, %+v, %v", got, stats, err, want, wantStats, wantErr)
	}
}

func TestKeysAgreesWithNextOnSoundAndDamagedBatches(t *testing.T) {
	field := func(t *rapid.T, sizes ...int) []byte {
		if size := rapid.SampledFrom(sizes).Draw(t, "size"); size >= 0 {
			return bytes.Repeat([]byte("null"), size)[:size]
		}
		return nil
	}
	rapid.Check(t, func(t *rapid.T) {
		var w Builder
		baseMs := rapid.SampledFrom([]int64{nowMs, nowMs, 100}).Draw(t, "base")
		for range rapid.IntRange(1, 80).Draw(t, "records") {
			delta := rapid.SampledFrom([]int64{0, 1, -64, 64, 8191, -8192, 8192, -nowMs - 1}).Draw(t, "delta")
			w.Add(baseMs+delta, field(t, 16, 0, 63, 64, -1), field(t, 100, 0, 4, 63, 64, 8150, 8192, -1))
		}
		b := w.Build()
		wantKeysAsByNext(t, b)
		b.setAttributes(logAppendTimeBit)
		wantKeysAsByNext(t, b)
		for at := HeaderSize; at < min(len(b), HeaderSize+200); at++ {
			flip := byte(1) << rapid.IntRange(0, 7).Draw(t, "bit")
			b[at] ^= flip
			wantKeysAsByNext(t, b)
			b[at] ^= flip
		}
	})
}
