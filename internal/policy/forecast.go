package policy

import (
	"slices"

	"github.com/winnow/winnow/internal/batch"
)

// Lifetimes are the longest times that data can stay on the disk, each Never if
// it has no bound. They leave out the grace.
type Lifetimes struct {
	// RecordMs counts from any record's arrival.
	RecordMs int64 `json:"record_ms"`
	// OverwrittenMs counts from the arrival of the record that replaces a value.
	OverwrittenMs int64 `json:"overwritten_ms"`
	// DeletedKeyMs counts from a tombstone's arrival.
	DeletedKeyMs int64 `json:"deleted_key_ms"`
}

// LifetimesOf returns the lifetimes that s promises.
func LifetimesOf(s Settings) Lifetimes {
	segmentMs, recordMs := int64(Never), int64(Never)
	if s.ExpiresByTime() {
		// A segment waits for its youngest record, which may be dated ahead.
		waitMs := s.SegmentSpanMs()
		if !s.LogAppendTime && !s.hasDeadline() {
			waitMs = plus(waitMs, s.TimestampAfterMaxMs)
		}
		segmentMs = plus(plus(s.RetentionMs, waitMs), s.checkMs())
		recordMs = segmentMs
		if s.hasDeadline() {
			recordMs = plus(s.RetentionMs, s.deadlineMs())
		}
	}
	if !s.Compact {
		return Lifetimes{RecordMs: recordMs, OverwrittenMs: recordMs, DeletedKeyMs: recordMs}
	}
	lagMs, _ := s.lag()
	return Lifetimes{
		RecordMs:      recordMs,
		OverwrittenMs: min(lagMs, recordMs),
		DeletedKeyMs:  min(plus(lagMs, s.DeleteRetentionMs), max(segmentMs, recordMs)),
	}
}

// LossTimes returns the earliest times at which a reader that stands at offset
// can lose an unread record to retention, and an unread tombstone to its
// horizon, if nothing more is written. Each is Never if it cannot.
func LossTimes(st State, s Settings, offset batch.Offset, nowMs int64) (recordMs, tombstoneMs int64) {
	compactionMs := nextCompactionMs(st, s, nowMs)
	recordMs, tombstoneMs = Never, Never
	oversize := st.oversize(s)
	shieldedMs := nowMs // a segment goes only after those before it
	for i := range st.Segments {
		seg := &st.Segments[i]
		if seg.Records > 0 && i >= oversize && st.end(i) > st.Start {
			shieldedMs = max(shieldedMs, s.expiryMs(seg))
		}
		if seg.Records == 0 || seg.NextOffset <= max(offset, st.Start) {
			continue
		}
		recordMs = min(recordMs, shieldedMs)
		cutsInto := s.overstayMs(seg) != Never
		if i == 0 && oversize == 0 && st.excessBytes(s) > 0 {
			recordMs = nowMs
		} else if s.hasDeadline() || cutsInto {
			recordMs = min(recordMs, max(s.ExpiryMs(seg.oldestMs()), nowMs))
		}
		switch {
		case !s.Compact || seg.Tombstones == 0:
		case seg.HorizonMs != 0:
			tombstoneMs = min(tombstoneMs, max(s.HorizonIn(seg, seg.HorizonMs), nowMs))
		default:
			tombstoneMs = min(tombstoneMs, plus(compactionMs, s.DeleteRetentionMs))
		}
	}
	return recordMs, tombstoneMs
}

// nextCompactionMs also foresees a compaction that closing the active segment makes due.
func nextCompactionMs(st State, s Settings, nowMs int64) int64 {
	compactionMs := int64(Never)
	for _, d := range Duties(st, s, nowMs) {
		switch startMs := max(d.StartMs, nowMs); {
		case d.compacts:
			compactionMs = min(compactionMs, startMs)
		case d.Action == Roll:
			rolled := st
			rolled.Segments = append(slices.Clip(st.Segments), Summary{BaseOffset: st.End, NextOffset: st.End})
			compactionMs = min(compactionMs, nextCompactionMs(rolled, s, startMs))
		}
	}
	return compactionMs
}
