// Package policy decides what cleaning is due, when, and why. It does no I/O,
// and the scheduler and every report ask it, so they cannot disagree.
package policy

import "github.com/winnow/winnow/internal/batch"

// Summary describes one segment.
type Summary struct {
	BaseOffset batch.Offset `json:"base_offset"`
	// NextOffset follows the last batch. It is BaseOffset if there is none.
	NextOffset batch.Offset `json:"next_offset"`
	Bytes      int64        `json:"bytes"`
	batch.Stats

	// FirstBatchMs is the greatest timestamp of the first batch.
	FirstBatchMs int64 `json:"first_batch_ms"`
	// FirstArrivalMs is a time before which no batch arrived. It is 0 for
	// copied or imported data of unknown age, which makes that data due.
	FirstArrivalMs int64 `json:"first_arrival_ms"`
	// LastArrivalMs is a time after which no batch arrived.
	LastArrivalMs int64 `json:"last_arrival_ms"`
	// StampedMs is a time after which no sweep here gave it a delete horizon.
	StampedMs int64 `json:"stamped_ms"`
	// Merged is set once a sweep has made the segment out of several.
	Merged bool `json:"merged"`
	// DamagedBytes are on the disk but cannot be read, so no sweep can judge them.
	DamagedBytes int64 `json:"damaged_bytes"`
}

// Add counts a batch that was appended at arrivalMs. Unless known is set, the
// batch is a copy of one that arrived at some earlier time.
func (s *Summary) Add(b batch.Batch, stats batch.Stats, arrivalMs int64, known bool) {
	if s.Bytes == 0 {
		s.FirstBatchMs, s.FirstArrivalMs = b.MaxTimestampMs(), arrivalMs
	}
	s.FirstArrivalMs = min(s.FirstArrivalMs, arrivalMs)
	if !known {
		s.FirstArrivalMs = 0
	}
	s.LastArrivalMs = max(s.LastArrivalMs, arrivalMs)
	s.NextOffset = b.NextOffset()
	s.Bytes += int64(b.Size())
	s.Stats.Add(stats)
}

// Checkpoint is how far sweeps have come in a log. Losing it costs a sweep and
// no more.
type Checkpoint struct {
	// CleanOffset is the first dirty offset: below it each key occurs once.
	CleanOffset batch.Offset `json:"clean_offset"`
	// DirtySinceMs is set when the minimum lag stopped compaction at
	// CleanOffset, to the time from which the batch there counts its age.
	DirtySinceMs int64 `json:"dirty_since_ms"`
	// AbortedOffset is an offset below which no aborted record is left.
	AbortedOffset batch.Offset `json:"aborted_offset"`
	// TrimmedOffset is an offset below which no record is left at all.
	TrimmedOffset batch.Offset `json:"trimmed_offset"`
}

// Clamp returns the checkpoint of a log that now ends at end.
func (c Checkpoint) Clamp(end batch.Offset) Checkpoint {
	if c.CleanOffset > end {
		c.CleanOffset, c.DirtySinceMs = end, 0
	}
	c.AbortedOffset = min(c.AbortedOffset, end)
	c.TrimmedOffset = min(c.TrimmedOffset, end)
	return c
}
