// The race detector makes sync.Pool drop buffers at random, so allocations say nothing there.

//go:build !race

package batch

import (
	"errors"
	"runtime"
	"testing"
)

func TestHugeRecordsAreCheckedAndFilteredInLittleMemory(t *testing.T) {
	const size = 48 << 20
	for _, codec := range allCodecs[1:] {
		b := build(codec, pair("a", "1"), plain{TimestampMs: nowMs, Key: []byte("b"), Value: make([]byte, size)})
		rules := lenient()
		rules.MaxBytes = len(b)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, _, admitErr := Admit(b, rules)
		var r Reader
		r.Reset(b)
		_, stats, filterErr := r.Filter(nil, 0, func(index int) bool { return index == 1 })
		runtime.ReadMemStats(&after)
		if err := errors.Join(admitErr, filterErr); err != nil || stats.Records != 1 {
			t.Fatalf("%v: %+v, %v", codec, stats, err)
		}
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated >= size {
			t.Errorf("%v: %d MiB were allocated in all", codec, allocated>>20)
		}
	}
}
