package admin

import (
	"testing"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/policy"
)

func TestALongStripIsShortenedWithoutLosingAnything(t *testing.T) {
	const segments, clean = 5000, 1234
	state := policy.State{Checkpoint: policy.Checkpoint{CleanOffset: 10 * clean}}
	for i := range batch.Offset(segments) {
		state.Segments = append(state.Segments, policy.Summary{BaseOffset: 10 * i, NextOffset: 10*i + 10, Bytes: 100, Stats: batch.Stats{Records: 10}})
	}
	strip := segmentStrip(state, true)
	counts, records, next := map[string]int{}, int64(0), int64(0)
	for _, segment := range strip {
		if segment.BaseOffset != next {
			t.Fatalf("the strip jumps from %d to %d", next, segment.BaseOffset)
		}
		counts[segment.State] += segment.Count
		records, next = records+segment.Records, segment.NextOffset
	}
	if len(strip) > stripLength+2 || records != 10*segments || counts[SegmentClean] != clean || counts[SegmentActive] != 1 || counts[SegmentDirty] != segments-clean-1 {
		t.Errorf("%d entries hold %d records in %v", len(strip), records, counts)
	}
}
