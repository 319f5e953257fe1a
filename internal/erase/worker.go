package erase

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/replica"
)

const (
	maxTasksPerCall = 256
	// tasksAtOnce bounds the partitions that one call reads or sweeps side by side.
	tasksAtOnce = 4
	// stablePatience is how long a call waits for offsets to advance. The
	// coordinator then calls again, so one partition does not hold up the rest.
	stablePatience = time.Second
)

type taskKind string

const (
	taskCount taskKind = "count" // on the leader, for a dry run
	taskFence taskKind = "fence" // on the leader
	taskSweep taskKind = "sweep" // on every replica
)

// task is a step of an erasure on one broker's copy of one partition.
type task struct {
	Kind   taskKind `json:"kind"`
	Target target   `json:"target"`
	Index  int      `json:"-"` // in the order's partitions

	NoTombstone bool `json:"no_tombstone,omitempty"`
	// Proposal is, for a fence, an earlier attempt's, which may count by now. For
	// a sweep it is the one that counts, or nil if the topic was deleted first.
	Proposal *proposal `json:"proposal,omitempty"`
	// Damaged is set if the replica has swept before, and met damage.
	Damaged bool `json:"damaged,omitempty"`
}

type result struct {
	// Problem is empty if the task is done.
	Problem  string    `json:"problem,omitempty"`
	Proposal *proposal `json:"proposal,omitempty"`
	// Uncommitted: the fence waits for more replicas to be in sync.
	Uncommitted bool `json:"uncommitted,omitempty"`
	// FenceLost: the leader's log is not the one that the fence was set in.
	FenceLost bool `json:"fence_lost,omitempty"`
	// State is Erased, Removed or Damaged once a sweep has got that far.
	State string `json:"state,omitempty"`
	// HorizonMs is when tombstones at or above the fence are due to go.
	HorizonMs int64 `json:"horizon_ms,omitempty"`
	// Unread describes the first damage that a count has skipped.
	Unread string `json:"unread,omitempty"`
}

// assignment is one call's tasks.
type assignment struct {
	// Revision is the metadata that the tasks were planned by.
	Revision meta.Revision `json:"revision"`
	Keys     keySet        `json:"keys"`
	Tasks    []task        `json:"tasks"`
}

type report struct {
	Results []result `json:"results"` // one for each task
	Found   bitset   `json:"found"`
}

// worker carries out one assignment.
type worker struct {
	Options
	keys     *keyIndex
	deadline time.Time // for waiting on offsets

	mu    sync.Mutex
	found bitset
}

func (c *Coordinator) serveTasks(ctx context.Context, a assignment) (*report, error) {
	if err := c.catchUp(ctx, a.Revision); err != nil {
		return nil, err
	}
	w := &worker{Options: c.opts, keys: a.Keys.index(), deadline: time.Now().Add(stablePatience)}
	results := make([]result, len(a.Tasks))
	var running errgroup.Group
	running.SetLimit(tasksAtOnce)
	for i, t := range a.Tasks {
		running.Go(func() error {
			if err := w.run(ctx, t, &results[i]); err != nil {
				results[i].Problem = fmt.Sprintf("broker %d: %v", w.Controller.NodeID(), err)
			}
			return nil
		})
	}
	err := running.Wait()
	return &report{Results: results, Found: w.found}, err
}

// catchUp waits until this broker has acted on the metadata that its caller saw.
func (c *Coordinator) catchUp(ctx context.Context, revision meta.Revision) error {
	ctx, cancel := context.WithTimeout(ctx, callPatience)
	defer cancel()
	watcher := c.opts.Controller.Watcher()
	if _, err := watcher.Await(ctx, func(image *meta.Image) bool { return image.Revision() >= revision }); err != nil {
		return err
	}
	return watcher.Settle(ctx)
}

func (w *worker) run(ctx context.Context, t task, out *result) error {
	if state := t.Target.in(w.Controller.Image()); t.Kind == taskSweep && (state == nil || !state.HasReplica(w.Controller.NodeID())) {
		return w.checkRemoved(t.Target, out)
	}
	p, err := w.Replicas.Local(t.Target.name())
	if err != nil {
		return err
	}
	if p.TopicID() != t.Target.TopicID {
		return errors.New("the topic has been replaced")
	}
	switch {
	case t.Kind == taskCount:
		out.Proposal, err = w.propose(ctx, p, false)
		if damage, found := p.Log().DamageIn(p.Offsets().Start, p.Offsets().End); found {
			out.Unread = mightHold(damage).Error()
		}
		return err
	case t.Kind == taskFence:
		return w.fence(ctx, p, t, out)
	case t.Kind == taskSweep && t.Proposal != nil:
		return w.sweep(ctx, p, t, out)
	}
	return fmt.Errorf("cannot do a task of kind %q", t.Kind)
}

func (w *worker) awaitStable(ctx context.Context, p *replica.Partition, offset batch.Offset) bool {
	reached := func(o replica.Offsets) bool { return o.LastStable >= offset }
	ctx, cancel := context.WithDeadline(ctx, w.deadline)
	defer cancel()
	return reached(p.Offsets()) || p.WaitUntil(ctx, reached) == nil
}
