// Package cleaner schedules the rolls, deletions and sweeps of every local
// replica, leader or follower, at the times that package policy gives.
//
// One goroutine keeps one queue of partitions by the time they next need a look,
// so a quiet partition costs neither a goroutine nor a timer. Work that is ready
// waits in one of its data folder's three lanes, most urgent first, so that a roll,
// a deletion or a small sweep never waits behind a long rewrite.
package cleaner

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/clock"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/policy"
	"github.com/winnow/winnow/internal/storage"
)

// Partition is what the cleaner needs of a replica. Its methods are called with
// no lock of the cleaner's held.
type Partition interface {
	// Log also tells the high watermark and the last stable offset.
	Log() *storage.Log
	Settings() config.Topic
	// AdvanceStart raises the log start durably, to at most the high watermark,
	// and deletes the segments below it.
	AdvanceStart(offset batch.Offset) error
	// BeginPurge asks, without blocking, for leave to drop tombstones and markers
	// below want, which is promised by dueMs. The cleaner drops them only below
	// limit, and then calls end, with whether any may have gone. While limit is
	// below want it asks again, on Touch and from time to time.
	BeginPurge(want batch.Offset, dueMs int64) (limit batch.Offset, end func(dropped bool))
}

// Options are a Cleaner's surroundings.
type Options struct {
	Logger *slog.Logger
	Clock  *clock.Clock
	// Config gives the broker's settings. It is read again on Reconfigure.
	Config func() config.Layers
}

const (
	// lookGap is the least time between two looks at the partitions that changed.
	lookGap = 50 * time.Millisecond
	// maxSleep bounds how long a step of the wall clock can go unnoticed.
	maxSleep = 5 * time.Second
)

// Cleaner is the scheduler.
type Cleaner struct {
	opts     Options
	ctx      context.Context
	cancel   context.CancelFunc
	running  sync.WaitGroup
	wake     chan struct{}
	throttle *throttle
	// warnings keeps thousands of late partitions from flooding the log.
	warnings *rate.Limiter

	// mu guards what follows and the fields of every Handle. Nothing is called
	// with it held, so it may be taken under any other lock.
	mu       sync.Mutex
	tuning   tuning
	handles  map[meta.TopicPartition]*Handle
	touched  []*Handle
	gathered time.Time // when touched was last emptied
	timers   queue
	folders  map[string]*lanes
	speed    speed
	counters Stats
}

// New starts a Cleaner.
func New(opts Options) *Cleaner {
	c := &Cleaner{
		opts: opts, wake: make(chan struct{}, 1), throttle: newThrottle(), warnings: rate.NewLimiter(1, 30),
		handles: map[meta.TopicPartition]*Handle{}, folders: map[string]*lanes{}, speed: assumedSpeed,
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.Reconfigure()
	c.running.Go(c.loop)
	return c
}

// Close cancels all work and waits for it.
func (c *Cleaner) Close() {
	c.cancel()
	c.running.Wait()
}

// Reconfigure applies the broker's settings as they are now.
func (c *Cleaner) Reconfigure() {
	next := tuningOf(c.opts.Config())
	c.mu.Lock()
	defer c.mu.Unlock()
	if next != c.tuning {
		c.tuning = next
		c.throttle.set(next.bytesPerSecond)
		c.lookAtAll()
	}
}

// Add starts cleaning a replica. It does not call p before it returns.
func (c *Cleaner) Add(tp meta.TopicPartition, p Partition) *Handle {
	h := &Handle{cleaner: c, tp: tp, partition: p, addedMs: c.opts.Clock.NowMs()}
	h.ctx, h.cancel = context.WithCancel(c.ctx)
	h.timer.handle, h.upkeep.handle, h.sweep.handle = h, h, h
	h.worst.DueMs = policy.Never
	c.mu.Lock()
	defer c.mu.Unlock()
	c.handles[tp] = h
	c.lookAt(h)
	return h
}

// Lookup finds a replica that was added and not removed.
func (c *Cleaner) Lookup(tp meta.TopicPartition) (*Handle, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	h, ok := c.handles[tp]
	return h, ok
}

// lookAt has the loop look at h at once. It needs c.mu.
func (c *Cleaner) lookAt(h *Handle) {
	if !h.removed {
		c.timers.put(&h.timer, 0, 0)
	}
	c.signal()
}

func (c *Cleaner) lookAtAll() {
	for _, h := range c.handles {
		c.lookAt(h)
	}
}

func (c *Cleaner) signal() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (c *Cleaner) loop() {
	timer := time.NewTimer(maxSleep)
	defer timer.Stop()
	var nextGather time.Time
	last, lastMs := time.Now(), c.opts.Clock.NowMs()
	for {
		stepped := c.opts.Clock.Stepped()
		now, nowMs := time.Now(), c.opts.Clock.NowMs()
		if stepMs := nowMs - lastMs - now.Sub(last).Milliseconds(); max(stepMs, -stepMs) > policy.GraceMs/2 {
			c.clockStepped(nowMs)
		}
		last, lastMs = now, nowMs

		handles, gathered := c.due(nowMs, !now.Before(nextGather))
		for _, h := range handles {
			h.look()
		}
		if gathered {
			// Looking takes a twentieth of the time at most, however many are busy.
			nextGather = time.Now().Add(min(max(20*time.Since(now), lookGap), 8*lookGap))
		}
		timer.Reset(c.dispatch(nextGather))
		select {
		case <-c.ctx.Done():
			return
		case <-c.wake:
		case <-stepped:
		case <-timer.C:
		}
	}
}

// clockStepped looks at everything again. What the step made due is not late yet.
func (c *Cleaner) clockStepped(nowMs int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, h := range c.handles {
		h.excuse(nowMs)
		if h.memory.sweptMs > nowMs {
			h.memory.sweptMs = 0
		}
	}
	c.lookAtAll()
}

// due takes the handles whose time has come and, if gather is set, those touched.
func (c *Cleaner) due(nowMs int64, gather bool) (handles []*Handle, gathered bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if gathered = gather && len(c.touched) > 0; gathered {
		handles, c.touched, c.gathered = c.touched, nil, time.Now()
		for _, h := range handles {
			h.isTouched.Store(false)
			h.timer.withdraw()
		}
	}
	for t := c.timers.first(); t != nil && t.atMs <= nowMs; t = c.timers.first() {
		t.withdraw()
		handles = append(handles, t.handle)
	}
	return handles, gathered
}

// dispatch starts what the lanes have room for, and returns how long to sleep.
func (c *Cleaner) dispatch(nextGather time.Time) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	sleep := maxSleep
	if waiting := c.startWork(); waiting && len(c.folders) > 1 {
		// A sweep that stalls frees its worker without a signal.
		sleep = stallTimeout / 4
	}
	if t := c.timers.first(); t != nil {
		waitMs := min(t.atMs-c.opts.Clock.NowMs(), c.tuning.checkIntervalMs, sleep.Milliseconds())
		sleep = time.Duration(max(waitMs, 0)) * time.Millisecond
	}
	if len(c.touched) > 0 {
		sleep = min(sleep, time.Until(nextGather))
	}
	return sleep
}
