package policy

// Retention deletes whole segments, so it overshoots its limit by up to one.
// Segments close early enough to bound that. One that is wider all the same (it
// was merged, imported, or written under other settings) is cut into: the log
// start moves through it batch by batch, and a sweep drops what lies below.

const (
	overshootShare      = 8
	leastOvershootBytes = 1 << 20
)

// OvershootMs is the most time that a segment should span under retention.ms, or Never.
func (s Settings) OvershootMs() int64 {
	if !s.ExpiresByTime() || s.RetentionMs == Never {
		return Never
	}
	return max(s.RetentionMs/overshootShare, s.CheckIntervalMs, leastWindowMs)
}

// OvershootBytes is the most that a segment should hold under retention.bytes, or Never.
func (s Settings) OvershootBytes() int64 {
	if !s.Delete || s.RetentionBytes < 0 {
		return Never
	}
	return max(s.RetentionBytes/overshootShare, leastOvershootBytes)
}

// SegmentLimitBytes is the most that a segment may hold.
func (s Settings) SegmentLimitBytes() int64 { return min(s.SegmentBytes, s.OvershootBytes()) }

// SegmentSpanMs is how long after a record the last one of its segment can arrive.
func (s Settings) SegmentSpanMs() int64 {
	return min(s.SegmentMs, s.OvershootMs(), percent(s.deadlineMs(), 25))
}

// overstayMs is when the first batch of seg has been expired for as long as it may
// wait for the rest. It is Never if the whole segment goes soon enough after that.
// A merge must delay nothing, so a merged segment has no such allowance.
func (s Settings) overstayMs(seg *Summary) int64 {
	expiryMs := s.BatchExpiryMs(seg, seg.FirstBatchMs)
	switch {
	case seg.Records == 0 || seg.DamagedBytes > 0:
		return Never
	case seg.Merged:
		return expiryMs
	}
	overstayMs := plus(expiryMs, s.OvershootMs())
	if s.expiryMs(seg) <= plus(overstayMs, s.checkMs()/2) {
		return Never
	}
	return overstayMs
}

// excessBytes is how much of the first segment retention.bytes lets go, if that is
// more than the overshoot allows, and else 0.
func (st *State) excessBytes(s Settings) int64 {
	if s.OvershootBytes() == Never || st.Segments[0].DamagedBytes > 0 {
		return 0
	}
	excess := -s.RetentionBytes
	for i := range st.Segments {
		excess += st.Segments[i].Bytes
	}
	if excess <= s.OvershootBytes() || excess < st.FirstBatchBytes {
		return 0
	}
	return excess
}

// Cut is the part of one segment that retention lets go.
type Cut struct {
	Segment int
	// Expired covers its first batches that are past retention.ms, and Bytes
	// those that end within that many.
	Expired bool
	Bytes   int64
}

// CutOf returns the cut that is due at nowMs in a log that has no whole segment
// left to delete.
func CutOf(st State, s Settings, nowMs int64) (cut Cut, due bool) {
	if st.Untrimmed() && st.Segments[0].Records > 0 {
		return Cut{}, false
	}
	if st.oversize(s) == 0 {
		cut.Bytes = st.excessBytes(s)
	}
	for cut.Bytes == 0 && st.Segments[cut.Segment].Records == 0 && !st.active(cut.Segment) {
		cut.Segment++
	}
	cut.Expired = s.overstayMs(&st.Segments[cut.Segment]) <= nowMs
	return cut, cut.Expired || cut.Bytes > 0
}

// expiredPrefix cuts into segment i, the first with records, for retention.ms.
func (a *agenda) expiredPrefix(i int) {
	seg := &a.Segments[i]
	overstayMs := a.overstayMs(seg)
	if overstayMs == Never || i == 0 && a.Untrimmed() {
		return
	}
	d := Duty{Action: Delete, Reason: RetentionTime, EarliestMs: overstayMs}
	if !seg.Merged {
		d.StartMs, d.DueMs = a.after(seg, a.checkMs())
	}
	d.StartMs, d.DueMs = max(d.StartMs, plus(overstayMs, a.checkMs()/2)), max(d.DueMs, plus(overstayMs, a.checkMs()))
	a.addCut(d, seg)
}

// excessPrefix cuts into the first segment for retention.bytes.
func (a *agenda) excessPrefix() {
	if a.excessBytes(a.Settings) == 0 || a.Untrimmed() {
		return
	}
	seg := &a.Segments[0]
	d := Duty{Action: Delete, Reason: RetentionSize}
	d.StartMs, d.DueMs = a.after(seg, a.checkMs())
	d.DueMs = max(d.DueMs, plus(a.Totals().LastArrivalMs, a.checkMs()))
	a.addCut(d, seg)
}

func (a *agenda) addCut(d Duty, seg *Summary) {
	if a.HighWatermark <= max(a.Start, seg.BaseOffset) && d.StartMs <= a.nowMs {
		d.Hold = HighWatermark
	}
	a.add(d)
}
