package cleaner

import (
	"context"
	"errors"
	"fmt"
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
	ctx  context.Context
	atMs int64
	// work is given the partition as it is when its turn comes.
	work func(context.Context, view) (Cleaning, error)

	done     chan struct{}
	cleaning Cleaning
	err      error
}

// Compact closes the active segment and compacts the log now, as far as the
// minimum lag and the last stable offset allow. Status shows its progress.
func (h *Handle) Compact(ctx context.Context) (Cleaning, error) {
	return h.submit(ctx, func(ctx context.Context, v view) (Cleaning, error) {
		if !v.settings.Compact {
			return Cleaning{}, errcode.New(kerr.InvalidRequest, "the cleanup.policy of %s does not include compact", h.tp.Topic)
		}
		return h.runSweep(ctx, v, []policy.Duty{v.state.Request(policy.Requested)}, nil)
	})
}

// Trim takes the records below the log start off the disk now.
func (h *Handle) Trim(ctx context.Context) (Cleaning, error) {
	return h.submit(ctx, func(ctx context.Context, v view) (Cleaning, error) {
		log := h.partition.Log()
		// Whole segments may still await the upkeep that deletes them.
		if err := log.AdvanceStart(v.state.Start); err != nil {
			return Cleaning{}, err
		}
		var cleaning Cleaning
		var err error
		if v = h.observe(); v.state.Untrimmed() {
			cleaning, err = h.runSweep(ctx, v, []policy.Duty{v.state.Request(policy.LogStart)}, nil)
		}
		if damage, found := log.DamageIn(0, v.state.Start); found && err == nil {
			err = fmt.Errorf("damaged bytes may hold deleted records: %w", damage)
		}
		return cleaning, errors.Join(err, log.Settle())
	})
}

// DropDamage removes the damaged stretches that drops accepts.
func (h *Handle) DropDamage(ctx context.Context, drops func(storage.Damage) bool) error {
	_, err := h.submit(ctx, func(ctx context.Context, _ view) (Cleaning, error) {
		return Cleaning{}, h.partition.Log().DropDamage(ctx, drops)
	})
	return err
}

// Erase removes every record below fence whose key matches, under any policy,
// and reads the files back. A nil error means that none is left on this replica.
// The last stable offset must have reached fence. On a compacted topic, matching
// tombstones at or above fence get their delete horizon. Calling it again is
// harmless. It is done with match when it returns.
func (h *Handle) Erase(ctx context.Context, fence batch.Offset, match func(key []byte) bool) (Cleaning, error) {
	return h.submit(ctx, func(ctx context.Context, v view) (Cleaning, error) {
		if v.state.LastStable < fence {
			return Cleaning{}, errcode.New(kerr.OffsetNotAvailable, "%v is not yet stable up to offset %d, because %s",
				h.tp, fence, v.state.Unstable().Describe())
		}
		return h.runSweep(ctx, v, []policy.Duty{v.state.Request(policy.Erase)}, &sweep.Erasure{Fence: fence, Match: match})
	})
}

func (h *Handle) submit(parent context.Context, work func(context.Context, view) (Cleaning, error)) (Cleaning, error) {
	c := h.cleaner
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	defer context.AfterFunc(h.ctx, cancel)()
	r := &request{ctx: ctx, atMs: c.opts.Clock.NowMs(), work: work, done: make(chan struct{})}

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
		r.cleaning, r.err = r.work(r.ctx, h.observe())
		erased += r.cleaning.RecordsErased
		if !errors.Is(r.err, storage.ErrStale) || attempt == maxAttempts {
			break
		}
	}
	r.cleaning.RecordsErased = erased
	// The caller has the error, and it says nothing of the scheduled duties.
	h.finish(&h.sweep, errNothingToDo, 0, 0)
}
