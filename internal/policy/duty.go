package policy

import (
	"cmp"
	"slices"
)

// Action is what a duty does.
type Action string

// The actions.
const (
	// Roll closes the active segment.
	Roll Action = "roll"
	// Delete raises the log start and removes the segments below it.
	Delete Action = "delete"
	// Sweep rewrites segments without their dead records.
	Sweep Action = "sweep"
)

// Reason is why a duty is due.
type Reason string

// The reasons.
const (
	SegmentAge    Reason = "segment_age"
	LogStart      Reason = "log_start"
	RetentionTime Reason = "retention_time"
	RetentionSize Reason = "retention_size"
	DirtyRatio    Reason = "dirty_ratio"
	MaxLag        Reason = "max_lag"
	DeleteHorizon Reason = "delete_horizon"
	Deadline      Reason = "deadline"
	Requested     Reason = "requested"
	Erase         Reason = "erase"
)

var reasonPhrases = map[Reason]string{
	SegmentAge:    "the active segment reaches segment.ms",
	LogStart:      "data lies below the log start",
	RetentionTime: "data is past retention.ms",
	RetentionSize: "the partition is larger than retention.bytes",
	DirtyRatio:    "the uncompacted share is above min.cleanable.dirty.ratio",
	MaxLag:        "a record reaches max.compaction.lag.ms",
	DeleteHorizon: "a tombstone or transaction marker reaches the end of delete.retention.ms",
	Deadline:      "a record reaches erasure.deadline.ms",
	Requested:     "compaction was requested",
	Erase:         "an erasure was ordered",
}

// Describe returns a clause that can follow "because".
func (r Reason) Describe() string { return reasonPhrases[r] }

// Hold is what keeps a duty from being done. The empty one is nothing.
type Hold string

// The holds. Only the scheduler knows of the last four.
const (
	OpenTransaction Hold = "open_transaction"
	HighWatermark   Hold = "high_watermark"
	MinLag          Hold = "min_lag"
	Replicas        Hold = "replicas"
	Damage          Hold = "damage"
	Failure         Hold = "failure"
	SlowDisk        Hold = "slow_disk"
	Busy            Hold = "busy"
	Stopped         Hold = "stopped"
)

var holdPhrases = map[Hold]string{
	OpenTransaction: "a transaction is still open",
	HighWatermark:   "the in-sync replicas have not yet copied the records",
	MinLag:          "records are younger than min.compaction.lag.ms",
	Replicas:        "the replicas have not yet agreed that tombstones may go",
	Damage:          "a segment holds damaged bytes, which cannot be judged",
	Failure:         "the last attempt failed",
	SlowDisk:        "its disk is slow or does not answer",
	Busy:            "the cleaner cannot keep up",
	Stopped:         "it fell due while the replica was stopped",
}

// Describe returns a clause that can follow "because".
func (h Hold) Describe() string { return holdPhrases[h] }

// Duty is a piece of cleaning, with its times.
type Duty struct {
	Action Action `json:"action"`
	Reason Reason `json:"reason"`
	// EarliestMs is the time before which doing it would achieve nothing.
	EarliestMs int64 `json:"earliest_ms"`
	// StartMs is when the scheduler starts it, unless it expects it to be long.
	StartMs int64 `json:"start_ms"`
	// DueMs is when it is promised to be done, or Never.
	DueMs int64 `json:"due_ms"`
	// Hold is what keeps it from making progress now.
	Hold Hold `json:"hold,omitempty"`

	compacts  bool // a sweep for it must compare keys
	seals     bool // it concerns the active segment
	requested bool
}

// Request returns the sweep that someone asks for: a compaction for Requested, an
// erasure for Erase, or the dropping of what lies below the start for LogStart.
func (st *State) Request(reason Reason) Duty {
	return Duty{Action: Sweep, Reason: reason, requested: true, compacts: reason == Requested, seals: reason != LogStart || st.active(0)}
}

// Requested reports whether someone waits for the duty.
func (d Duty) Requested() bool { return d.requested }

// OverdueMs is how long ago the duty was due, or 0 while that is within the grace.
func (d Duty) OverdueMs(nowMs int64) int64 {
	if plus(d.DueMs, GraceMs) >= nowMs {
		return 0
	}
	return nowMs - d.DueMs
}

// Duties returns what is pending if nothing more is written, in the order of
// StartMs. Of the duties that share an action, reason and hold, it gives the first.
func Duties(st State, s Settings, nowMs int64) []Duty {
	a := agenda{State: &st, Settings: s, nowMs: nowMs}
	a.rolls()
	a.retention()
	if s.Compact {
		a.compactionByLag()
		a.compactionByRatio()
		a.horizons()
	}
	if s.hasDeadline() {
		a.expiredRecords()
		a.abortedRecords()
	}
	a.recordsBelowStart()
	a.damage()
	slices.SortStableFunc(a.duties, func(x, y Duty) int { return cmp.Compare(x.StartMs, y.StartMs) })
	return a.duties
}

// agenda collects duties. Each rule is a method.
type agenda struct {
	*State
	Settings
	nowMs  int64
	duties []Duty
}

func (a *agenda) add(d Duty) {
	d.StartMs = max(d.StartMs, d.EarliestMs)
	if d.StartMs == Never {
		return
	}
	for i, old := range a.duties {
		if old.Action == d.Action && old.Reason == d.Reason && old.Hold == d.Hold {
			if d.StartMs < old.StartMs {
				a.duties[i] = d
			}
			a.duties[i].DueMs = min(d.DueMs, old.DueMs)
			return
		}
	}
	a.duties = append(a.duties, d)
}

// after returns the time lengthMs after the first arrival in seg, as the time to
// start something and as the time to promise it. An arrival that is unknown, or
// that a clock stepping back has left in the future, means starting at once;
// but lateness is counted only from an arrival that is certain.
func (a *agenda) after(seg *Summary, lengthMs int64) (startMs, dueMs int64) {
	switch {
	case lengthMs == Never:
		return Never, Never
	case seg.FirstArrivalMs == 0 || seg.FirstArrivalMs > a.nowMs+GraceMs:
		return a.nowMs, plus(min(seg.LastArrivalMs, a.nowMs), lengthMs)
	}
	dueMs = plus(seg.FirstArrivalMs, lengthMs)
	return dueMs, dueMs
}

// rolls closes the active segment in time for the duties that need it closed,
// and often enough that a segment's arrival says enough about its records'.
func (a *agenda) rolls() {
	active := a.Segments[len(a.Segments)-1]
	if active.Bytes == 0 {
		return
	}
	roll := func(reason Reason, afterMs, withinMs int64) {
		startMs, _ := a.after(&active, afterMs)
		_, dueMs := a.after(&active, withinMs)
		a.add(Duty{Action: Roll, Reason: reason, StartMs: startMs, DueMs: dueMs})
	}
	if a.hasDeadline() {
		roll(Deadline, max(a.deadlineMs()/4, leastWindowMs/2), a.deadlineMs())
	}
	if lagMs, reason := a.lag(); a.Compact && lagMs != Never {
		// Ahead of the sweep, so that the last stable offset has time to pass the end.
		roll(reason, max(percent(lagMs-a.MinCompactionLagMs, 80), lagMs/16, leastWindowMs/2), lagMs)
	}
	if active.FirstArrivalMs == 0 {
		// Unknown age is no reason to cut a copy into small segments.
		active.FirstArrivalMs = active.AgeStartMs(active.FirstBatchMs)
	}
	roll(SegmentAge, max(a.SegmentMs, leastWindowMs), max(a.SegmentMs, leastWindowMs))
}

// damage keeps bytes that cannot be read from hiding a promise.
func (a *agenda) damage() {
	for i := range a.Segments {
		seg := &a.Segments[i]
		if seg.DamagedBytes == 0 {
			continue
		}
		withinMs, reason := int64(Never), Deadline
		if a.Compact {
			withinMs, reason = a.lag()
		} else if a.ExpiresByTime() {
			withinMs = plus(a.RetentionMs, a.deadlineMs())
		}
		_, dueMs := a.after(seg, withinMs)
		a.add(Duty{Action: Sweep, Reason: reason, StartMs: dueMs, DueMs: dueMs, Hold: Damage})
	}
}
