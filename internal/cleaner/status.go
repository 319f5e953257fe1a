package cleaner

import (
	"cmp"
	"log/slog"
	"slices"
	"time"

	"github.com/winnow/winnow/internal/policy"
	"github.com/winnow/winnow/internal/sweep"
)

const historyLength = 8

// Status is all that there is to say of one replica's cleaning.
type Status struct {
	State    policy.State    `json:"state"`
	Settings policy.Settings `json:"settings"`
	// Duties have the start times that the scheduler will keep.
	Duties    []policy.Duty `json:"duties"`
	OverdueMs int64         `json:"overdue_ms"`
	// Cause is why it is overdue.
	Cause policy.Hold `json:"cause,omitempty"`
	// Failure is the last error, until another attempt succeeds.
	Failure string    `json:"failure,omitempty"`
	Running *Progress `json:"running,omitempty"`
	// History is the last few cleanings since the broker started, newest first.
	History []Cleaning `json:"history"`
}

// Progress is how far a sweep has come. It counts each byte twice, to mark and to rewrite.
type Progress struct {
	Reason     policy.Reason `json:"reason"`
	StartedMs  int64         `json:"started_ms"`
	DoneBytes  int64         `json:"done_bytes"`
	TotalBytes int64         `json:"total_bytes"`
}

// Cleaning is a finished deletion or sweep.
type Cleaning struct {
	Action     policy.Action `json:"action"`
	Reason     policy.Reason `json:"reason"`
	StartedMs  int64         `json:"started_ms"`
	FinishedMs int64         `json:"finished_ms"`
	sweep.Result
}

// Stats sums up all replicas.
type Stats struct {
	// OverdueMs and Cause are those of the latest partition.
	OverdueMs         int64
	Cause             policy.Hold
	OverduePartitions int
	MaxDirtyRatio     float64
	// Running counts sweeps; Failing, partitions whose last attempt failed.
	Running, Failing int

	// The rest count from start-up.
	Sweeps, Deletions, Failures         int64
	RecordsRemoved                      int64
	BytesRead, BytesWritten, BytesFreed int64
	SweepTime                           time.Duration
}

// Stats returns the figures as of the last look at each partition.
func (c *Cleaner) Stats() Stats {
	nowMs := c.opts.Clock.NowMs()
	c.mu.Lock()
	defer c.mu.Unlock()
	stats := c.counters
	small, large := c.sweepsRunning()
	stats.Running = small + large
	for _, h := range c.handles {
		stats.MaxDirtyRatio = max(stats.MaxDirtyRatio, h.dirtyRatio)
		if h.failure() != "" {
			stats.Failing++
		}
		overdueMs := h.overdueMs(nowMs)
		if overdueMs > 0 {
			stats.OverduePartitions++
		}
		if overdueMs > stats.OverdueMs {
			stats.OverdueMs, stats.Cause = overdueMs, h.cause()
		}
	}
	return stats
}

// Status looks at the replica now. It is empty once the replica is removed.
func (h *Handle) Status() Status {
	if !h.enter() {
		return Status{State: policy.State{Segments: []policy.Summary{{}}}}
	}
	defer h.users.Done()
	v := h.observe()
	h.cleaner.mu.Lock()
	defer h.cleaner.mu.Unlock()
	status := Status{State: v.state, Settings: v.settings, Failure: h.failure(), History: slices.Clone(h.history)}
	for _, d := range v.duties {
		d.StartMs = h.startMs(&v, d)
		status.Duties = append(status.Duties, d)
	}
	slices.SortStableFunc(status.Duties, func(a, b policy.Duty) int { return cmp.Compare(a.StartMs, b.StartMs) })
	h.noteWorst(v)
	if status.OverdueMs = h.overdueMs(v.nowMs); status.OverdueMs > 0 {
		status.Cause = h.cause()
	}
	if h.progress != nil {
		status.Running = new(*h.progress)
	}
	return status
}

// The methods from here to noteLateness need cleaner.mu.

func (h *Handle) failure() string { return cmp.Or(h.sweep.failure, h.upkeep.failure) }

func (h *Handle) taskFor(d policy.Duty) *task {
	if d.Action == policy.Sweep {
		return &h.sweep
	}
	return &h.upkeep
}

func (h *Handle) noteWorst(v view) {
	// A duty leaves the log's state before its files leave the disk.
	t := h.taskFor(h.worst)
	unfinished := (t.running || t.failure != "") && h.worst.Hold == "" &&
		!slices.ContainsFunc(v.duties, func(d policy.Duty) bool { return d.Action == h.worst.Action && d.Reason == h.worst.Reason })
	if !unfinished {
		h.worst = policy.Duty{DueMs: policy.Never}
	}
	for _, d := range v.duties {
		if d.DueMs < h.worst.DueMs {
			h.worst = d
		}
	}
}

func (h *Handle) overdueMs(nowMs int64) int64 {
	return policy.Duty{DueMs: max(h.worst.DueMs, h.excusedMs)}.OverdueMs(nowMs)
}

// excuse starts the count of lateness anew, because a new setting or a step of
// the clock has moved promises into the past. It hides no lateness that is known.
func (h *Handle) excuse(nowMs int64) {
	if !h.late {
		h.excusedMs = nowMs
	}
	h.excusedMs = min(h.excusedMs, nowMs)
}

func (h *Handle) cause() policy.Hold {
	switch {
	case h.worst.Hold != "":
		return h.worst.Hold
	case h.waitsForDisk(&h.upkeep) || h.waitsForDisk(&h.sweep):
		return policy.SlowDisk
	case h.taskFor(h.worst).failure != "":
		return policy.Failure
	case h.worst.DueMs < h.addedMs && h.excusedMs == 0:
		return policy.Stopped
	}
	return policy.Busy
}

// noteLateness returns what to log, if h has become late or has caught up.
func (h *Handle) noteLateness(v view) func() {
	overdueMs := h.overdueMs(v.nowMs)
	if h.late == (overdueMs > 0) {
		return nil
	}
	if h.late = !h.late; !h.cleaner.warnings.Allow() {
		return nil
	}
	logger := h.cleaner.opts.Logger.With("topic", h.tp.Topic, "partition", h.tp.Partition)
	if !h.late {
		return func() { logger.Info("cleanup is on time again") }
	}
	duty, cause := h.worst, h.cause()
	return func() {
		logger.Warn("cleanup is overdue, because "+cause.Describe(), "cause", cause,
			"action", duty.Action, "reason", duty.Reason, "overdue", time.Duration(overdueMs)*time.Millisecond)
	}
}

// record adds a cleaning that has just finished to the history and the counters.
func (h *Handle) record(cleaning Cleaning, took time.Duration) Cleaning {
	c := h.cleaner
	cleaning.FinishedMs = c.opts.Clock.NowMs()
	c.mu.Lock()
	h.history = slices.Insert(h.history[:min(len(h.history), historyLength-1)], 0, cleaning)
	if cleaning.Action == policy.Sweep {
		c.counters.Sweeps++
	} else {
		c.counters.Deletions++
	}
	c.counters.RecordsRemoved += cleaning.RecordsRemoved
	c.counters.BytesRead += cleaning.BytesRead
	c.counters.BytesWritten += cleaning.BytesWritten
	c.counters.BytesFreed += max(cleaning.BytesBefore-cleaning.BytesAfter, 0)
	c.counters.SweepTime += took
	c.mu.Unlock()

	// Short limits mean a small cleaning every second or so, which is no news.
	level := slog.LevelDebug
	if max(cleaning.BytesRead, cleaning.BytesBefore-cleaning.BytesAfter) > smallBytes {
		level = slog.LevelInfo
	}
	c.opts.Logger.Log(h.ctx, level, "cleaned", "topic", h.tp.Topic, "partition", h.tp.Partition,
		"action", cleaning.Action, "reason", cleaning.Reason, "took", took, "records_removed", cleaning.RecordsRemoved,
		"bytes_before", cleaning.BytesBefore, "bytes_after", cleaning.BytesAfter, "bytes_written", cleaning.BytesWritten)
	return cleaning
}
