package cleaner

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/winnow/winnow/internal/policy"
	"github.com/winnow/winnow/internal/storage"
	"github.com/winnow/winnow/internal/sweep"
)

// A task rests between runs, so that data which is due as it arrives is cleaned
// in lots. After a failure the rest doubles, up to a limit.
const (
	upkeepRest    = 50 * time.Millisecond
	upkeepBackoff = time.Second
	sweepRest     = 150 * time.Millisecond
	sweepBackoff  = 15 * time.Second
)

// startUpkeep is called with cleaner.mu held, and the work that it returns without.
func (h *Handle) startUpkeep() (*task, func()) {
	h.upkeep.running = true
	return &h.upkeep, func() {
		v := h.observe()
		duties := h.readyNow(&v, false)
		var err error
		if len(duties) == 0 {
			err = h.mend(&h.upkeep)
		}
		if slices.ContainsFunc(duties, func(d policy.Duty) bool { return d.Action == policy.Roll }) {
			err = h.partition.Log().Roll()
		}
		// A full disk fails the roll, and then needs the deletion all the more.
		if i := slices.IndexFunc(duties, func(d policy.Duty) bool { return d.Action == policy.Delete }); i >= 0 {
			err = errors.Join(err, h.deleteSegments(duties[i].Reason), h.cutSegment())
		}
		h.finish(&h.upkeep, err, upkeepRest, upkeepBackoff)
	}
}

// mend is the work of a task that has no duty. A failure can outlast its duty,
// and is over only once no file is left that the failed attempt meant to remove.
func (h *Handle) mend(t *task) error {
	h.cleaner.mu.Lock()
	failed := t.failure != ""
	h.cleaner.mu.Unlock()
	if !failed {
		return errNothingToDo
	}
	return h.partition.Log().Settle()
}

func (h *Handle) readyNow(v *view, sweeps bool) []policy.Duty {
	h.cleaner.mu.Lock()
	defer h.cleaner.mu.Unlock()
	duties, _ := h.ready(v, sweeps)
	return duties
}

// startSweep is called with cleaner.mu held, and the work that it returns without.
func (h *Handle) startSweep() (*task, func()) {
	h.sweep.running = true
	if h.servedLast = len(h.requests) > 0 && !h.dutiesNext; h.servedLast {
		r := h.requests[0]
		h.requests = h.requests[1:]
		return &h.sweep, func() { h.serve(r) }
	}
	return &h.sweep, func() {
		v := h.observe()
		duties := h.readyNow(&v, true)
		if len(duties) == 0 {
			h.finish(&h.sweep, h.mend(&h.sweep), sweepRest, sweepBackoff)
			return
		}
		_, err := h.runSweep(h.ctx, v, duties, nil)
		h.finish(&h.sweep, err, sweepRest, sweepBackoff)
	}
}

// errNothingToDo ends a task that turned out to have no work it may do.
var errNothingToDo = errors.New("nothing to do")

// runSweep does one sweep for duties, the first of which names it.
func (h *Handle) runSweep(ctx context.Context, v view, duties []policy.Duty, erase *sweep.Erasure) (Cleaning, error) {
	c, log := h.cleaner, h.partition.Log()
	var rollErr error
	if policy.PlanSweep(v.state, v.settings, v.nowMs, duties...).Seal {
		// Even if this fails, sweeping what is closed may free the disk.
		rollErr = log.Roll()
		v = h.observe()
	}
	plan := policy.PlanSweep(v.state, v.settings, v.nowMs, duties...)
	limit, endPurge := h.beginPurge(plan)
	if limit < plan.PurgeBelow && !duties[0].Requested() {
		if v = h.observe(); len(h.readyNow(&v, true)) == 0 {
			endPurge(false)
			return Cleaning{}, errNothingToDo
		}
	}

	cleaning := Cleaning{Action: policy.Sweep, Reason: duties[0].Reason, StartedMs: v.nowMs}
	job := sweep.Job{Settings: v.settings, NowMs: v.nowMs, Compact: plan.Compact, PurgeBelow: limit, Erase: erase}
	small := h.equip(&job, cleaning, plan.Bytes)
	began := time.Now()
	var err error
	cleaning.Result, err = sweep.Run(ctx, log, job)
	endPurge(cleaning.Purged)
	trimmed := log.Checkpoint().TrimmedOffset

	c.mu.Lock()
	h.progress, h.memory.sweptMs = nil, 0
	if err == nil {
		if limit == plan.PurgeBelow {
			h.memory.sweptMs = v.nowMs
		}
		if trimmed >= v.state.Start {
			h.memory.trimmed(v.nowMs)
		}
		// One that could spare most segments says nothing of the next.
		if !small && plan.Compact && cleaning.BytesRead >= plan.Bytes/2 {
			// The next may find no idle core to help it.
			c.speed.observe(plan.Bytes, time.Since(began)*time.Duration(1+cleaning.Helpers))
		}
	}
	c.mu.Unlock()
	if err == nil || cleaning.SegmentsRewritten > 0 {
		cleaning = h.record(cleaning, time.Since(began))
	}
	return cleaning, errors.Join(err, rollErr)
}

// equip gives a job its memory, its throttle and a place for its progress.
func (h *Handle) equip(job *sweep.Job, cleaning Cleaning, bytes int64) (small bool) {
	c := h.cleaner
	c.mu.Lock()
	defer c.mu.Unlock()
	small = h.smallSweep
	progress := &Progress{Reason: cleaning.Reason, StartedMs: cleaning.StartedMs, TotalBytes: 2 * bytes}
	h.progress = progress
	job.KeyMemoryBytes = c.tuning.keyShare(small, len(c.folders))
	job.Pace = func(ctx context.Context, bytes int) error {
		// Whoever takes back a setting must not lose more to a sweep that began under it.
		if !job.Settings.SweepsAlike(h.partition.Settings()) {
			return storage.ErrStale
		}
		h.sweep.heartbeat.suspend()
		defer h.sweep.heartbeat.beat()
		return c.throttle.wait(ctx, small, bytes)
	}
	if !small {
		job.Cores = c.idleCores
	}
	job.Progress = func(doneBytes, totalBytes int64) {
		c.mu.Lock()
		defer c.mu.Unlock()
		progress.DoneBytes, progress.TotalBytes = doneBytes, totalBytes
	}
	return small
}

// finish ends a run of t, and sets when the next may begin.
func (h *Handle) finish(t *task, err error, rest, maxBackoff time.Duration) {
	c := h.cleaner
	c.mu.Lock()
	t.running = false
	news := false
	switch {
	case errors.Is(err, errNothingToDo):
		rest = 0
	case err == nil:
		t.failures, t.failure = 0, ""
	case h.ctx.Err() != nil || errors.Is(err, storage.ErrStale) || errors.Is(err, storage.ErrClosed):
		// The log or its settings changed meanwhile: no fault, and simply tried again.
	default:
		t.failures++
		c.counters.Failures++
		rest = min(rest<<min(t.failures, 16), maxBackoff)
		news, t.failure = t.failure != err.Error(), err.Error()
	}
	t.notBefore = time.Now().Add(rest)
	c.mu.Unlock()
	if news && c.warnings.Allow() {
		c.opts.Logger.Error("cleaning failed, and will be tried again",
			"topic", h.tp.Topic, "partition", h.tp.Partition, "error", err)
	}
}
