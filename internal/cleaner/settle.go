package cleaner

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/winnow/winnow/internal/policy"
)

const (
	settlePoll = 2 * time.Millisecond
	// settlePatience is how long Settle waits for the replicas' leave to purge,
	// which takes a write to the metadata even on one node.
	settlePatience = 10 * time.Second
)

// Settle waits until no work is running or ready, and returns the time at which
// more is to start, or policy.Never. Work that is failing, or held by anything
// but the replicas, does not delay it. Whoever moves the clock can so let time
// pass duty by duty.
func (c *Cleaner) Settle(ctx context.Context) (nextMs int64, err error) {
	began := time.Now()
	for first := true; ; first = false {
		c.mu.Lock()
		handles := slices.Collect(maps.Values(c.handles))
		c.mu.Unlock()
		nextMs, settled := int64(policy.Never), true
		for _, h := range handles {
			startMs, idle := h.outlook(first, time.Since(began) < settlePatience)
			nextMs, settled = min(nextMs, startMs), settled && idle
		}
		if settled {
			return nextMs, nil
		}
		select {
		case <-ctx.Done():
			return 0, ctx.Err()
		case <-c.ctx.Done():
			return 0, c.ctx.Err()
		case <-time.After(settlePoll):
		}
	}
}

// outlook returns when h next has work, and whether it has none now. With hurry,
// it cuts short the rest between two runs. With patient, waiting for the replicas is work.
func (h *Handle) outlook(hurry, patient bool) (nextMs int64, idle bool) {
	if !h.enter() {
		return policy.Never, true
	}
	defer h.users.Done()
	// What ends between here and the look at the log must not be missed.
	wasSweeping := h.sweeping()
	v := h.observe()
	h.cleaner.mu.Lock()
	defer h.cleaner.mu.Unlock()
	nextMs, idle = policy.Never, !wasSweeping && (!patient || !v.heldByReplicas())
	for _, t := range []*task{&h.upkeep, &h.sweep} {
		duties, startMs := h.ready(&v, t == &h.sweep)
		nextMs = min(nextMs, startMs)
		if t.running || len(duties) > 0 && t.failure == "" {
			idle = false
		}
		if hurry && len(duties) > 0 && t.failure == "" {
			t.notBefore = time.Time{}
			h.cleaner.lookAt(h)
		}
	}
	return nextMs, idle
}
