package policy

import "github.com/winnow/winnow/internal/batch"

// Untrimmed reports whether the first segment may hold records below the log start.
func (st *State) Untrimmed() bool { return st.HoldsBelow(st.Start) }

// HoldsBelow reports whether the first segment may hold records below an offset
// that is not above the log start.
func (st *State) HoldsBelow(offset batch.Offset) bool {
	return st.TrimmedOffset < offset && st.Segments[0].BaseOffset < offset && st.Segments[0].Bytes > 0
}

// TrimDelayMs is how long records that a user has deleted may wait for their
// sweep to start. Clients that delete all the time then cost one rewrite in that time.
func (s Settings) TrimDelayMs() int64 { return s.checkMs() / 2 }

// recordsBelowStart sweeps the part of the first segment that the log start has
// passed. If only retention has moved it, as on a follower whose segments end
// elsewhere than its leader's, the segment may wait to go whole.
func (a *agenda) recordsBelowStart() {
	if !a.Untrimmed() || a.belowStart() > 0 {
		return
	}
	trim := func(startMs, dueMs int64) {
		a.add(Duty{Action: Sweep, Reason: LogStart, StartMs: startMs, DueMs: dueMs, seals: a.active(0)})
	}
	first, movedMs := &a.Segments[0], min(a.StartMovedMs, a.nowMs)
	switch overstayMs := a.overstayMs(first); {
	case first.Merged && a.ExpiresByTime():
		trim(movedMs, plus(movedMs, a.checkMs()/2))
	case a.excessBytes(a.Settings) > 0:
		trim(a.nowMs, plus(max(movedMs, a.Totals().LastArrivalMs), a.checkMs()/2))
	case overstayMs != Never:
		startMs := max(movedMs, plus(overstayMs, a.checkMs()/2))
		trim(startMs, plus(startMs, a.checkMs()/2))
	}
	if a.hasDeadline() {
		trim(plus(movedMs, a.startAfterMs()), plus(movedMs, a.deadlineMs()))
	}
	if a.TrimAtMs != 0 {
		trim(a.TrimAtMs, plus(a.TrimAtMs, a.TrimDelayMs()))
	}
}
