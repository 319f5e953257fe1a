package cleaner

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/policy"
	"github.com/winnow/winnow/internal/storage"
	"github.com/winnow/winnow/internal/sweep"
)

const (
	// maxRequests bounds the compactions and erasures that wait for one partition.
	maxRequests = 256
	// maxAttempts bounds how often a request starts over because the log changed under it.
	maxAttempts = 5
)

// request is a sweep that someone waits for.
type request struct {
	ctx   context.Context
	atMs  int64
	erase *sweep.Erasure // nil for a compaction

	done     chan struct{}
	cleaning Cleaning
	err      error
}

// Compact closes the active segment and compacts the log now, as far as the
// minimum lag and the last stable offset allow. Status shows its progress.
func (h *Handle) Compact(ctx context.Context) (Cleaning, error) { return h.submit(ctx, nil) }

// Erase removes every record below fence whose key matches, under any policy,
// and reads the files back. A nil error means that none is left on this replica.
// The last stable offset must have reached fence. On a compacted topic, matching
// tombstones at or above fence get their delete horizon. Calling it again is
// harmless. It is done with match when it returns.
func (h *Handle) Erase(ctx context.Context, fence batch.Offset, match func(key []byte) bool) (Cleaning, error) {
	return h.submit(ctx, &sweep.Erasure{Fence: fence, Match: match})
}

func (h *Handle) submit(parent context.Context, erase *sweep.Erasure) (Cleaning, error) {
	c := h.cleaner
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	defer context.AfterFunc(h.ctx, cancel)()
	r := &request{ctx: ctx, atMs: c.opts.Clock.NowMs(), erase: erase, done: make(chan struct{})}

	c.mu.Lock()
	if len(h.requests) >= maxRequests {
		c.mu.Unlock()
		return Cleaning{}, errcode.New(kerr.ThrottlingQuotaExceeded, "%d sweeps are already waiting for %v", maxRequests, h.tp)
	}
	h.requests = append(h.requests, r)
	c.lookAt(h)
	c.mu.Unlock()

	select {
	case <-r.done:
	case <-ctx.Done():
		if h.retract(r) {
			r.err = ctx.Err()
		} else {
			<-r.done
		}
	}
	if r.err != nil && h.ctx.Err() != nil {
		r.err = errcode.New(kerr.NotLeaderForPartition, "this broker has stopped holding %v", h.tp)
	}
	return r.cleaning, r.err
}

// retract reports whether r had not yet been started.
func (h *Handle) retract(r *request) bool {
	h.cleaner.mu.Lock()
	defer h.cleaner.mu.Unlock()
	i := slices.Index(h.requests, r)
	if i >= 0 {
		h.requests = slices.Delete(h.requests, i, i+1)
		h.cleaner.lookAt(h)
	}
	return i >= 0
}

func (h *Handle) serve(r *request) {
	defer close(r.done)
	var erased int64
	for attempt := 1; ; attempt++ {
		v := h.observe()
		duty, err := h.admit(r, &v)
		if err != nil {
			r.err = err
			break
		}
		r.cleaning, r.err = h.runSweep(r.ctx, v, []policy.Duty{duty}, r.erase)
		erased += r.cleaning.RecordsErased
		if !errors.Is(r.err, storage.ErrStale) || attempt == maxAttempts {
			break
		}
	}
	r.cleaning.RecordsErased = erased
	// The caller has the error, and it says nothing of the scheduled duties.
	h.finish(&h.sweep, errNothingToDo, 0, 0)
}

func (h *Handle) admit(r *request, v *view) (policy.Duty, error) {
	switch {
	case r.erase == nil && !v.settings.Compact:
		return policy.Duty{}, errcode.New(kerr.InvalidRequest, "the cleanup.policy of %s does not include compact", h.tp.Topic)
	case r.erase == nil:
		return policy.Duty{Action: policy.Sweep, Reason: policy.Requested}, nil
	case v.state.LastStable < r.erase.Fence:
		return policy.Duty{}, errcode.New(kerr.OffsetNotAvailable, "%v is not yet stable up to offset %d, because %s",
			h.tp, r.erase.Fence, v.state.Unstable().Describe())
	}
	return policy.Duty{Action: policy.Sweep, Reason: policy.Erase}, nil
}
