package policy

import (
	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/config"
)

// Plan is what one sweep must do for a set of duties. Whatever its plan, a
// sweep also drops all else that the settings allow and that needs no
// comparing of keys.
type Plan struct {
	// Seal says to close the active segment first.
	Seal bool
	// Compact says to compare keys.
	Compact bool
	// PurgeBelow, unless 0, is the offset to ask the replicas' leave for, and
	// PurgeDueMs is when that is promised to be done.
	PurgeBelow batch.Offset
	PurgeDueMs int64
	// Bytes is about how much the sweep will read.
	Bytes int64
}

// PlanSweep returns the plan for duties, all of which are sweeps that start at nowMs.
func PlanSweep(st State, s Settings, nowMs int64, duties ...Duty) Plan {
	plan := Plan{PurgeDueMs: Never}
	for _, d := range duties {
		plan.Compact = plan.Compact || d.compacts
		plan.Seal = plan.Seal || d.seals
	}
	for i := range st.Segments {
		seg := &st.Segments[i]
		if st.active(i) && !plan.Seal {
			break
		}
		dueMs := int64(Never)
		if s.HasExpired(seg, nowMs) {
			dueMs = plus(max(s.ExpiryMs(seg.oldestMs()), seg.FirstArrivalMs), s.deadlineMs())
		}
		if s.PastHorizon(seg, seg.HorizonMs, nowMs) {
			dueMs = min(dueMs, s.HorizonIn(seg, seg.HorizonMs))
		}
		if s.Compact && dueMs != Never {
			plan.PurgeBelow, plan.PurgeDueMs = min(st.end(i), st.LastStable), min(plan.PurgeDueMs, dueMs)
		}
		if plan.Compact || dueMs != Never || seg.BaseOffset < st.Start || seg.Aborts > 0 && st.end(i) > st.AbortedOffset {
			plan.Bytes += seg.Bytes
		}
	}
	return plan
}

// SweepsAlike reports whether a sweep would drop the same records, and give the
// same horizons, under other.
func (s Settings) SweepsAlike(other config.Topic) bool {
	return s.Compact == other.Compact && s.Delete == other.Delete && s.RetentionMs == other.RetentionMs &&
		s.ErasureDeadlineMs == other.ErasureDeadlineMs && s.MinCompactionLagMs == other.MinCompactionLagMs &&
		s.DeleteRetentionMs == other.DeleteRetentionMs
}

// HasExpired reports whether a sweep may find single records of seg to expire.
func (s Settings) HasExpired(seg *Summary, nowMs int64) bool {
	return seg.Records > 0 && seg.oldestMs() < s.ExpiredBeforeMs(nowMs)
}

// ExpiredBeforeMs is the AgeStartMs below which a single record expires. That
// happens only under a deadline; without one the result is below every time.
func (s Settings) ExpiredBeforeMs(nowMs int64) int64 {
	if !s.hasDeadline() || !s.ExpiresByTime() {
		return 0
	}
	return nowMs - s.RetentionMs
}

// HorizonIn is when the tombstones and markers of seg that carry a delete horizon
// may go, or 0 for no horizon. That is sooner than it says if delete.retention.ms
// has been lowered: they got it by the time that seg was last swept or written.
func (s Settings) HorizonIn(seg *Summary, horizonMs int64) int64 {
	return min(horizonMs, plus(max(seg.StampedMs, seg.LastArrivalMs, 1), s.DeleteRetentionMs))
}

// PastHorizon reports whether tombstones and markers of seg with a horizon, 0 for none, may go.
func (s Settings) PastHorizon(seg *Summary, horizonMs, nowMs int64) bool {
	return s.Compact && horizonMs != 0 && s.HorizonIn(seg, horizonMs) <= nowMs
}

// HorizonMs is the delete horizon that a sweep at nowMs gives, or 0 for none.
func (s Settings) HorizonMs(nowMs int64) int64 {
	if horizonMs := plus(nowMs, s.DeleteRetentionMs); s.Compact && horizonMs != Never {
		return horizonMs
	}
	return 0
}

// AgedMs is when a record that counts its age from sinceMs may be compacted.
func (s Settings) AgedMs(sinceMs int64) int64 {
	if s.MinCompactionLagMs == 0 {
		return 0
	}
	return plus(sinceMs, s.MinCompactionLagMs)
}

// Aged reports whether every record of seg is old enough to be compacted.
func (s Settings) Aged(seg *Summary, nowMs int64) bool {
	return seg.Records == 0 || s.AgedMs(seg.youngestMs()) <= nowMs
}

// MayMerge reports whether seg can be joined with later segments. That moves
// its last arrival, so it must not hold records whose expiry depends on it.
func (s Settings) MayMerge(seg *Summary) bool {
	return !s.ExpiresByTime() || seg.Records == 0 ||
		seg.Untimed == 0 && (!s.hasDeadline() || seg.MaxTimestampMs <= seg.LastArrivalMs+GraceMs/2)
}
