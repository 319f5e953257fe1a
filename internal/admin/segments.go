package admin

import (
	"time"

	"github.com/winnow/winnow/internal/policy"
)

// The states of a segment. Only a compacted topic's are clean or dirty.
const (
	SegmentClean  = "clean"
	SegmentDirty  = "dirty"
	SegmentClosed = "closed"
	SegmentActive = "active"
)

// stripLength is about as many entries as a partition's Segments can have.
const stripLength = 200

// Segment is a segment or, in a long log, Count neighbours in one state.
type Segment struct {
	State        string     `json:"state"`
	Count        int        `json:"count"`
	BaseOffset   int64      `json:"base_offset"`
	NextOffset   int64      `json:"next_offset"`
	Bytes        int64      `json:"bytes"`
	Records      int64      `json:"records"`
	Tombstones   int64      `json:"tombstones"`
	DamagedBytes int64      `json:"damaged_bytes"`
	OldestAt     *time.Time `json:"oldest_at"`
	NewestAt     *time.Time `json:"newest_at"`
}

func segmentStrip(state policy.State, compacted bool) []Segment {
	stateOf := func(i int) string {
		switch {
		case i == len(state.Segments)-1:
			return SegmentActive
		case !compacted:
			return SegmentClosed
		case state.Segments[i].NextOffset <= state.CleanOffset:
			return SegmentClean
		}
		return SegmentDirty
	}
	most := (len(state.Segments) + stripLength - 1) / stripLength
	var strip []Segment
	for first := 0; first < len(state.Segments); {
		end := first + 1
		for end < len(state.Segments) && end-first < most && stateOf(end) == stateOf(first) {
			end++
		}
		run := policy.State{Segments: state.Segments[first:end]}.Totals()
		segment := Segment{
			State: stateOf(first), Count: end - first,
			BaseOffset: int64(state.Segments[first].BaseOffset), NextOffset: int64(state.Segments[end-1].NextOffset),
			Bytes: run.Bytes, Records: run.Records, Tombstones: run.Tombstones, DamagedBytes: run.DamagedBytes,
		}
		segment.OldestAt, segment.NewestAt = timeSpan(run)
		strip, first = append(strip, segment), end
	}
	return strip
}
