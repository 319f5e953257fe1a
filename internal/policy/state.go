package policy

import (
	"math"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/config"
)

const (
	// Never is the time of what will not happen, and the length of what has no bound.
	Never = math.MaxInt64
	// GraceMs is how late a duty may finish and still be on time.
	GraceMs = 1000
	// leastWindowMs stands in for shorter limits, which would have the cleaner
	// run without pause. It fits within the grace.
	leastWindowMs = 200
)

// Settings are a topic's settings, with the one broker setting that bears on them.
type Settings struct {
	config.Topic
	// CheckIntervalMs is log.retention.check.interval.ms.
	CheckIntervalMs int64
}

// ExpiresByTime reports whether retention.ms applies.
func (s Settings) ExpiresByTime() bool { return s.Delete && s.RetentionMs >= 0 }

func (s Settings) hasDeadline() bool { return s.ErasureDeadlineMs >= 0 }

func (s Settings) deadlineMs() int64 {
	if !s.hasDeadline() {
		return Never
	}
	return max(s.ErasureDeadlineMs, leastWindowMs)
}

// lag is how long an overwritten value may stay, and the setting that says so.
func (s Settings) lag() (int64, Reason) {
	if s.hasDeadline() && s.ErasureDeadlineMs < s.MaxCompactionLagMs {
		return s.deadlineMs(), Deadline
	}
	return max(s.MaxCompactionLagMs, leastWindowMs), MaxLag
}

// checkMs is how long a whole segment may outstay its retention.
func (s Settings) checkMs() int64 { return min(s.CheckIntervalMs, s.deadlineMs()/2) }

// State is all that the policy knows of one replica.
type State struct {
	// Segments is oldest first and never empty. The last is the active one.
	Segments      []Summary    `json:"segments"`
	Start         batch.Offset `json:"start"`
	End           batch.Offset `json:"end"`
	HighWatermark batch.Offset `json:"high_watermark"`
	LastStable    batch.Offset `json:"last_stable"`
	Checkpoint

	// The scheduler remembers the rest. Their zero values make work due sooner.

	// PurgeHeld is set while the replicas let tombstones go only below Purged.
	PurgeHeld bool         `json:"purge_held"`
	Purged    batch.Offset `json:"purged"`
	// StartMovedMs is when Start first passed TrimmedOffset.
	StartMovedMs int64 `json:"start_moved_ms"`
	// TrimAtMs is when to sweep the records that users have deleted below Start,
	// or 0 if none is left.
	TrimAtMs int64 `json:"trim_at_ms"`
	// FirstBatchBytes is the size of the batch at Start, if a cut has met it.
	FirstBatchBytes int64 `json:"first_batch_bytes"`
	// SweptMs is when the last sweep began, if the replicas held nothing of it back.
	SweptMs int64 `json:"swept_ms"`
}

// end is where the offsets of segment i end, any gap after its last batch included.
func (st *State) end(i int) batch.Offset {
	if st.active(i) {
		return st.End
	}
	return st.Segments[i+1].BaseOffset
}

func (st *State) active(i int) bool { return i == len(st.Segments)-1 }

func (st *State) firstDirty() batch.Offset { return max(st.CleanOffset, st.Start) }

func (st *State) dirty(i int) bool { return st.end(i) > st.firstDirty() }

// Unstable is what keeps the last stable offset below the log end.
func (st State) Unstable() Hold {
	if st.LastStable < st.HighWatermark {
		return OpenTransaction
	}
	return HighWatermark
}

// Totals sums the segments. Its counts include records that lie below the log
// start in the first segment.
func (st State) Totals() Summary {
	total := Summary{BaseOffset: st.Start, NextOffset: st.End}
	for i := range st.Segments {
		seg := &st.Segments[i]
		if seg.Bytes == 0 {
			continue
		}
		if total.Bytes == 0 {
			total.FirstBatchMs, total.FirstArrivalMs = seg.FirstBatchMs, seg.FirstArrivalMs
		}
		total.Stats.Add(seg.Stats)
		total.Bytes += seg.Bytes
		total.DamagedBytes += seg.DamagedBytes
		total.FirstArrivalMs = min(total.FirstArrivalMs, seg.FirstArrivalMs)
		total.LastArrivalMs = max(total.LastArrivalMs, seg.LastArrivalMs)
	}
	return total
}

// DirtyRatio is the share of the closed segments' bytes that is not yet compacted.
func (st State) DirtyRatio() float64 {
	var dirty, all int64
	for i := range len(st.Segments) - 1 {
		all += st.Segments[i].Bytes
		if st.dirty(i) {
			dirty += st.Segments[i].Bytes
		}
	}
	return float64(dirty) / float64(max(all, 1))
}

// AgeStartMs is the time from which a record of the segment counts its age: the
// earlier of its timestamp and its arrival. Arrival is known only for the whole
// segment, so the result errs on the side of youth.
func (s *Summary) AgeStartMs(timestampMs int64) int64 {
	if timestampMs < 0 {
		return s.LastArrivalMs
	}
	return min(timestampMs, s.LastArrivalMs)
}

// youngestMs is the latest AgeStartMs of any record.
func (s *Summary) youngestMs() int64 {
	if s.Untimed > 0 || !s.Timed() {
		return s.LastArrivalMs
	}
	return s.AgeStartMs(s.MaxTimestampMs)
}

// oldestMs is the earliest AgeStartMs of any record.
func (s *Summary) oldestMs() int64 {
	if !s.Timed() {
		return s.LastArrivalMs
	}
	return s.AgeStartMs(s.MinTimestampMs)
}

// plus adds a length of time that may be Never.
func plus(timeMs, lengthMs int64) int64 {
	if timeMs > Never-lengthMs {
		return Never
	}
	return timeMs + lengthMs
}

// percent takes a share of a length of time, and leaves Never as it is.
func percent(lengthMs, share int64) int64 {
	if lengthMs == Never {
		return Never
	}
	return lengthMs/100*share + lengthMs%100*share/100
}
