package policy

// startAfterMs is how long a sweep under the deadline waits, so that it finds
// much to do and still has time to do it.
func (a *agenda) startAfterMs() int64 { return percent(a.deadlineMs(), 90) }

// expiredRecords sweeps single records that are past retention.ms.
func (a *agenda) expiredRecords() {
	if !a.ExpiresByTime() {
		return
	}
	for i := range a.Segments {
		seg := &a.Segments[i]
		// On a compacted topic, compaction reaches a dirty segment in time, and
		// tombstones leave by their horizon.
		if seg.Records == 0 || a.Compact && (a.dirty(i) || seg.Records == seg.Tombstones) {
			continue
		}
		d := Duty{Action: Sweep, Reason: Deadline, EarliestMs: a.ExpiryMs(seg.oldestMs()), seals: a.active(i)}
		// A future-dated record may have arrived as early as the segment's
		// first. Rolling keeps that doubt below half of the deadline.
		arrivalMs := max(seg.FirstArrivalMs, seg.LastArrivalMs-a.deadlineMs()/2)
		expiredMs := max(a.ExpiryMs(min(seg.oldestMs(), arrivalMs)), min(seg.FirstArrivalMs, a.nowMs))
		swept := d.EarliestMs <= a.SweptMs && a.SweptMs <= a.nowMs
		if swept && a.Compact && seg.Tombstones > 0 {
			// The oldest timestamp is a tombstone's, and hides the next.
			d.EarliestMs, expiredMs = a.SweptMs+leastWindowMs/2, max(expiredMs, a.SweptMs-a.deadlineMs()/2)
		}
		d.StartMs, d.DueMs = plus(expiredMs, a.startAfterMs()), plus(expiredMs, a.deadlineMs())
		switch {
		case d.EarliestMs > a.nowMs:
		case seg.BaseOffset >= a.LastStable || swept && a.end(i) > a.LastStable:
			d.Hold = a.Unstable()
		case a.Compact && a.purgeHeld(i):
			d.Hold = Replicas
		}
		a.add(d)
	}
}

// abortedRecords does for other topics what compaction does for compacted ones.
func (a *agenda) abortedRecords() {
	if a.Compact {
		return
	}
	for i := range a.Segments {
		seg := &a.Segments[i]
		if seg.Aborts == 0 || a.end(i) <= a.AbortedOffset {
			continue
		}
		d := Duty{Action: Sweep, Reason: Deadline, seals: a.active(i)}
		d.StartMs, _ = a.after(seg, a.startAfterMs())
		_, d.DueMs = a.after(seg, a.deadlineMs())
		if a.LastStable <= a.AbortedOffset {
			d.Hold = a.Unstable()
		}
		a.add(d)
	}
}
