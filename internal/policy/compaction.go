package policy

// compaction returns a sweep that compares keys from segment i, the first dirty one.
func (a *agenda) compaction(i int, reason Reason) Duty {
	d := Duty{Action: Sweep, Reason: reason, compacts: true, seals: a.active(i)}
	if seg := &a.Segments[i]; a.MinCompactionLagMs > 0 {
		d.EarliestMs = plus(max(a.DirtySinceMs, seg.AgeStartMs(seg.FirstBatchMs)), a.MinCompactionLagMs)
	}
	return d
}

// addCompaction adds d with what holds it back.
func (a *agenda) addCompaction(d Duty) {
	switch {
	case a.LastStable <= a.firstDirty():
		d.Hold = a.Unstable()
	case d.EarliestMs > max(d.StartMs, a.nowMs):
		d.Hold = MinLag
	}
	a.add(d)
}

func (a *agenda) compactionByLag() {
	lagMs, reason := a.lag()
	if lagMs == Never {
		return
	}
	// Starting a tenth of the slack early leaves time for the sweep.
	aheadMs := max(lagMs-a.MinCompactionLagMs, 0) / 10
	var d Duty
	for i := range a.Segments {
		if a.Segments[i].Records == 0 || a.Segments[i].NextOffset <= a.firstDirty() {
			continue
		}
		seg := a.Segments[i]
		if seg.Merged {
			// Its sweep has not reached the checkpoint. The first arrival is a clean record's.
			seg.FirstArrivalMs = 0
		}
		if d.Action == "" {
			d = a.compaction(i, reason)
			d.StartMs, d.DueMs = Never, Never
		}
		startMs, _ := a.after(&seg, lagMs-aheadMs)
		_, dueMs := a.after(&seg, lagMs)
		d.StartMs, d.DueMs = min(d.StartMs, startMs), min(d.DueMs, dueMs)
	}
	if d.Action == "" {
		return
	}
	if a.DirtySinceMs > 0 && a.DirtySinceMs <= a.nowMs {
		d.StartMs = max(d.StartMs, plus(a.DirtySinceMs, lagMs-aheadMs))
		d.DueMs = max(d.DueMs, plus(a.DirtySinceMs, lagMs))
	}
	a.addCompaction(d)
}

// compactionByRatio finds the first time at which enough closed segments are
// both dirty and old enough to compact.
func (a *agenda) compactionByRatio() {
	var cleanBytes, dirtyBytes int64
	d := Duty{Action: Sweep, Reason: DirtyRatio, StartMs: a.nowMs, DueMs: Never, compacts: true}
	for i := range len(a.Segments) - 1 {
		seg := &a.Segments[i]
		if seg.Records > 0 && a.MinCompactionLagMs > 0 {
			d.EarliestMs = max(d.EarliestMs, plus(seg.youngestMs(), a.MinCompactionLagMs))
		}
		if !a.dirty(i) {
			cleanBytes += seg.Bytes
			continue
		}
		dirtyBytes += seg.Bytes
		if float64(dirtyBytes) <= a.MinCleanableDirtyRatio*float64(cleanBytes+dirtyBytes) {
			continue
		}
		if a.end(i) > a.LastStable {
			d.Hold = a.Unstable()
		} else if d.EarliestMs > a.nowMs {
			d.Hold = MinLag
		}
		a.add(d)
		return
	}
}

func (a *agenda) horizons() {
	firstDirty := -1
	for i := range a.Segments {
		seg := &a.Segments[i]
		if firstDirty < 0 && a.dirty(i) {
			firstDirty = i
		}
		horizonMs := a.HorizonIn(seg, seg.HorizonMs)
		if horizonMs == 0 {
			continue
		}
		d := Duty{Action: Sweep, Reason: DeleteHorizon, EarliestMs: horizonMs}
		// A tombstone may come with its horizon, from a leader or an erasure.
		// It cannot go before it has been compacted here.
		needsProgress := a.dirty(i) && (seg.BaseOffset >= a.firstDirty() || horizonMs <= a.SweptMs)
		if needsProgress {
			d = a.compaction(firstDirty, DeleteHorizon)
			d.EarliestMs = max(d.EarliestMs, horizonMs)
		}
		d.StartMs, d.DueMs = horizonMs, horizonMs
		d.compacts, d.seals = a.dirty(i), a.active(i)
		switch {
		case a.purgeHeld(i) && horizonMs <= a.nowMs:
			d.Hold = Replicas
			a.add(d)
		case needsProgress:
			a.addCompaction(d)
		default:
			a.add(d)
		}
	}
}

func (a *agenda) purgeHeld(i int) bool {
	return a.PurgeHeld && a.Purged < min(a.end(i), a.LastStable)
}
