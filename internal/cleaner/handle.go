package cleaner

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/policy"
)

// purgePoll is how often the replicas are asked again for leave to purge.
const purgePoll = 250 * time.Millisecond

// Handle is one replica's place in the cleaner. Its upkeep (rolls and deletions)
// and its sweeps run independently, one of each at a time.
type Handle struct {
	cleaner   *Cleaner
	tp        meta.TopicPartition
	partition Partition
	addedMs   int64
	ctx       context.Context
	cancel    context.CancelFunc
	users     sync.WaitGroup // the goroutines that may call partition
	isTouched atomic.Bool

	// Guarded by cleaner.mu.
	removed       bool
	lanes         *lanes // set by the first observe
	timer         ticket
	upkeep, sweep task
	smallSweep    bool // the lane of the sweep that waits or runs
	requests      []*request
	// Requests and duties take turns when both wait, so that neither starves the other.
	servedLast, dutiesNext bool
	memory                 memory
	progress               *Progress
	history                []Cleaning
	dirtyRatio             float64
	// worst is the duty that is due first. Lateness counts from excusedMs at the earliest.
	worst     policy.Duty
	excusedMs int64
	late      bool
}

// task is the state of one kind of work on a partition.
type task struct {
	ticket
	running   bool
	heartbeat heartbeat
	notBefore time.Time
	failures  int
	failure   string
}

// readyMs is when the task may next run, by the clock of data.
func (t *task) readyMs(nowMs int64) int64 {
	if t.running {
		return policy.Never
	}
	return nowMs + max(time.Until(t.notBefore)+time.Millisecond-1, 0).Milliseconds()
}

// Touch says that the log, its high watermark, its settings or the leave to
// purge has changed. It is cheap, never calls back, and is safe under any lock.
func (h *Handle) Touch() {
	if h.isTouched.Load() || h.isTouched.Swap(true) {
		return
	}
	c := h.cleaner
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.touched = append(c.touched, h); len(c.touched) == 1 {
		c.signal()
	}
}

// Remove cancels the replica's work and waits for it. The caller must hold no
// lock that the Partition's methods take.
func (h *Handle) Remove() {
	c := h.cleaner
	c.mu.Lock()
	h.removed = true
	h.timer.withdraw()
	h.upkeep.withdraw()
	h.sweep.withdraw()
	if c.handles[h.tp] == h {
		delete(c.handles, h.tp)
	}
	c.mu.Unlock()
	h.cancel()
	h.users.Wait()
}

// enter reports whether the partition may still be called, until users.Done.
func (h *Handle) enter() bool {
	h.cleaner.mu.Lock()
	defer h.cleaner.mu.Unlock()
	if !h.removed {
		h.users.Add(1)
	}
	return !h.removed
}

// view is a partition as it was at one time, and its duties then.
type view struct {
	nowMs    int64
	state    policy.State
	settings policy.Settings
	duties   []policy.Duty
}

func (h *Handle) observe() view {
	c, log := h.cleaner, h.partition.Log()
	v := view{settings: policy.Settings{Topic: h.partition.Settings()}}
	st := &v.state
	st.Checkpoint, st.Segments = log.Checkpoint(), log.Summaries()
	// Offsets that were read after the summaries might speak of records that those lack.
	offsets, active := log.Offsets(), st.Segments[len(st.Segments)-1]
	st.End = active.NextOffset
	st.Start, st.HighWatermark = min(offsets.Start, st.End), min(offsets.HighWatermark, st.End)
	st.LastStable = min(offsets.LastStable, st.End)
	v.nowMs = c.opts.Clock.NowMs()

	c.mu.Lock()
	h.lanes = c.lanesOf(log.Dir())
	m := &h.memory
	v.settings.CheckIntervalMs = c.tuning.checkIntervalMs
	if m.seen && m.settings != v.settings {
		h.excuse(v.nowMs)
		m.sweptMs = 0
	}
	m.complete(st, v.settings, v.nowMs)
	c.mu.Unlock()

	v.duties = policy.Duties(*st, v.settings, v.nowMs)
	return v
}

// look decides what h is to do now, and when to look again. Only the loop calls it.
func (h *Handle) look() {
	if !h.enter() {
		return
	}
	defer h.users.Done()
	v := h.observe()
	if v.heldByReplicas() && !h.sweeping() {
		_, end := h.beginPurge(policy.PlanSweep(v.state, v.settings, v.nowMs, v.sweeps()...))
		end(false)
		v = h.observe()
	}
	c := h.cleaner
	c.mu.Lock()
	if h.removed {
		c.mu.Unlock()
		return
	}
	h.schedule(v)
	report := h.noteLateness(v)
	c.mu.Unlock()
	if report != nil {
		report()
	}
}

func (h *Handle) sweeping() bool {
	h.cleaner.mu.Lock()
	defer h.cleaner.mu.Unlock()
	return h.sweep.running
}

func (v *view) heldByReplicas() bool {
	for _, d := range v.duties {
		if d.Hold == policy.Replicas {
			return true
		}
	}
	return false
}

func (v *view) sweeps() []policy.Duty {
	var sweeps []policy.Duty
	for _, d := range v.duties {
		if d.Action == policy.Sweep && d.EarliestMs <= v.nowMs {
			sweeps = append(sweeps, d)
		}
	}
	return sweeps
}

// beginPurge asks the replicas for the leave that plan needs, and remembers the answer.
func (h *Handle) beginPurge(plan policy.Plan) (limit batch.Offset, end func(dropped bool)) {
	limit, end = 0, func(bool) {}
	if plan.PurgeBelow > 0 {
		limit, end = h.partition.BeginPurge(plan.PurgeBelow, plan.PurgeDueMs)
	}
	h.cleaner.mu.Lock()
	defer h.cleaner.mu.Unlock()
	h.memory.purgeHeld, h.memory.purged = limit < plan.PurgeBelow, limit
	return min(limit, plan.PurgeBelow), end
}

// startMs is when to start d: early enough for twice the time it should take.
// It needs cleaner.mu.
func (h *Handle) startMs(v *view, d policy.Duty) int64 {
	if d.Action != policy.Sweep || d.DueMs == policy.Never || d.StartMs <= max(d.EarliestMs, v.nowMs) {
		return d.StartMs
	}
	bytes := policy.PlanSweep(v.state, v.settings, d.StartMs, d).Bytes
	return max(d.EarliestMs, min(d.StartMs, d.DueMs-2*h.cleaner.estimateMs(bytes)))
}

// ready returns the duties of one task that may start now. It needs cleaner.mu.
func (h *Handle) ready(v *view, sweeps bool) (duties []policy.Duty, nextMs int64) {
	nextMs = policy.Never
	for _, d := range v.duties {
		switch startMs := h.startMs(v, d); {
		case sweeps != (d.Action == policy.Sweep):
		case d.Hold == policy.Replicas:
			nextMs = min(nextMs, v.nowMs+purgePoll.Milliseconds())
		case d.Hold != "" && d.Hold != policy.MinLag:
			// What ends the hold also touches the partition.
		case startMs > v.nowMs:
			nextMs = min(nextMs, startMs)
		default:
			duties = append(duties, d)
		}
	}
	return duties, nextMs
}

func firstDueMs(duties []policy.Duty) int64 {
	dueMs := int64(policy.Never)
	for _, d := range duties {
		dueMs = min(dueMs, d.DueMs)
	}
	return dueMs
}

// schedule puts h in the lanes and sets its timer. It needs cleaner.mu.
func (h *Handle) schedule(v view) {
	c := h.cleaner
	h.upkeep.withdraw()
	h.sweep.withdraw()
	h.dirtyRatio = 0
	if v.settings.Compact {
		h.dirtyRatio = v.state.DirtyRatio()
	}

	duties, wakeMs := h.ready(&v, false)
	switch readyMs := h.upkeep.readyMs(v.nowMs); {
	case len(duties) == 0 && h.upkeep.failure == "":
	case readyMs > v.nowMs:
		wakeMs = min(wakeMs, readyMs)
	default:
		h.lanes.upkeep.put(&h.upkeep.ticket, firstDueMs(duties), 0)
	}

	duties, nextMs := h.ready(&v, true)
	wakeMs = min(wakeMs, nextMs)
	switch readyMs := h.sweep.readyMs(v.nowMs); {
	case h.sweep.running:
	case len(h.requests) > 0:
		h.dutiesNext = h.servedLast && len(duties) > 0
		h.queueSweep(v.state.Totals().Bytes, min(firstDueMs(duties), h.requests[0].atMs))
	case len(duties) == 0 && h.sweep.failure == "":
	case readyMs > v.nowMs:
		wakeMs = min(wakeMs, readyMs)
	case h.upkeep.queue != nil || h.upkeep.running:
		// The sweep is the better for the roll or deletion, whose end brings another look.
	default:
		h.queueSweep(policy.PlanSweep(v.state, v.settings, v.nowMs, duties...).Bytes, firstDueMs(duties))
	}

	h.noteWorst(v)
	if dueMs := max(h.worst.DueMs, h.excusedMs); h.overdueMs(v.nowMs) == 0 && dueMs < policy.Never-policy.GraceMs {
		wakeMs = min(wakeMs, dueMs+policy.GraceMs+1)
	}
	// A timer that is set already was set since v was taken, and asks for another look.
	if h.timer.queue == nil && wakeMs != policy.Never {
		c.timers.put(&h.timer, wakeMs, 0)
	}
}

func (h *Handle) queueSweep(bytes, dueMs int64) {
	c := h.cleaner
	l := &h.lanes.large
	if h.smallSweep = bytes <= smallBytes && c.estimateMs(bytes) <= smallMs; h.smallSweep {
		l = &h.lanes.small
	}
	l.put(&h.sweep.ticket, dueMs, h.dirtyRatio)
}
