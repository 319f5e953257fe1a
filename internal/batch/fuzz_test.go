package batch

import (
	"errors"
	"slices"
	"testing"
)

func addSeeds(f *testing.F) {
	for _, codec := range allCodecs {
		f.Add([]byte(build(codec, pair("a", "1"), at(5), plain{Headers: []Header{{"h", nil}}})))
	}
	f.Add([]byte(NewMarker(1, 2, Marker{Commit: true}, nowMs)))
	f.Add([]byte(NewEmpty(3, 9, 1)))
}

// sealed gives fuzzed bytes a right length and checksum, so that they reach the decoder.
func sealed(data []byte) Batch {
	b := Batch(slices.Clone(data))
	if len(b) >= HeaderSize {
		b.seal()
	}
	return b
}

// Whatever is admitted must be readable later, with the counts that Admit gave.
func FuzzAdmit(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		stored, stats, err := Admit(sealed(data), lenient())
		if err != nil {
			return
		}
		if _, err := Parse(stored); err != nil || stored.Verify() != nil {
			t.Fatalf("admitted an unsound batch: %v", err)
		}
		if scanned, err := Scan(stored); err != nil || scanned != stats {
			t.Fatalf("admitted with %+v, but scans as %+v, %v", stats, scanned, err)
		}
	})
}

// Whatever can be read can be filtered, and reads as the records that were kept.
func FuzzFilter(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		b, err := Parse(sealed(data))
		if err != nil {
			return
		}
		b.Marker()
		wantKeysAsByNext(t, b)
		wantStreamAsWhole(t, b)
		var r Reader
		r.reset(b, maxWholeBytes)
		out, _, err := r.Filter(nil, nowMs, func(i int) bool { return i%2 == 0 })
		if errors.Is(err, errTooLarge) {
			return
		}
		if _, unreadable := Scan(b); unreadable != nil {
			return
		}
		if err != nil {
			t.Fatal(err)
		}
		before := decode(t, b)
		for i, got := range decode(t, out) {
			want := before[2*i]
			if got.Offset != want.Offset || !slices.Equal(got.Value, want.Value) || max(got.TimestampMs, -1) != max(want.TimestampMs, -1) {
				t.Fatalf("record %d is %+v, want %+v", i, got, want)
			}
		}
	})
}
