package erase

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/replica"
	"github.com/winnow/winnow/internal/storage"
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
	// Proposal is an earlier attempt's, which may count by now.
	Proposal *proposal `json:"proposal,omitempty"`
	// Fence is nil if the topic was deleted before it had one.
	Fence *batch.Offset `json:"fence,omitempty"`
	// End follows the tombstones. A sweep waits for them, to give them their horizon.
	End batch.Offset `json:"end,omitempty"`
}

type result struct {
	// Problem is empty if the task is done.
	Problem  string    `json:"problem,omitempty"`
	Proposal *proposal `json:"proposal,omitempty"`
	State    string    `json:"state,omitempty"` // Erased or Removed
	// HorizonMs is when tombstones at or above the fence are due to go.
	HorizonMs int64 `json:"horizon_ms,omitempty"`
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
		out.State = Removed
		return w.checkRemoved(t.Target)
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
		return err
	case t.Kind == taskFence:
		return w.fence(ctx, p, t, out)
	case t.Kind == taskSweep && t.Fence != nil:
		return w.sweep(ctx, p, t, out)
	}
	return fmt.Errorf("cannot do a task of kind %q", t.Kind)
}

func (w *worker) checkRemoved(t target) error {
	if slices.ContainsFunc(w.Store.List(), func(f storage.Folder) bool { return f.TopicID == t.TopicID && f.Partition == t.Partition }) {
		return errors.New("its copy is not deleted yet")
	}
	return nil
}

func (w *worker) sweep(ctx context.Context, p *replica.Partition, t task, out *result) error {
	if !w.awaitStable(ctx, p, t.End) {
		return errors.New("its copy has not caught up with the fence")
	}
	handle, ok := w.Cleaner.Lookup(p.Name())
	if !ok {
		return errors.New("its copy is not open")
	}
	find := w.keys.finder()
	cleaning, err := handle.Erase(ctx, *t.Fence, func(key []byte) bool {
		_, ok := find(key)
		return ok
	})
	out.State, out.HorizonMs = Erased, cleaning.HorizonMs
	nowMs, settings := w.Clock.NowMs(), p.Settings()
	if out.HorizonMs == 0 {
		// They got their horizon in an earlier round, so this is an upper bound.
		out.HorizonMs = nowMs + min(settings.DeleteRetentionMs, lastMomentMs)
	}
	// The minimum lag protects tombstones as it does any other record.
	out.HorizonMs = max(out.HorizonMs, nowMs+min(settings.MinCompactionLagMs, lastMomentMs))
	return err
}

func (w *worker) awaitStable(ctx context.Context, p *replica.Partition, offset batch.Offset) bool {
	reached := func(o replica.Offsets) bool { return o.LastStable >= offset }
	ctx, cancel := context.WithDeadline(ctx, w.deadline)
	defer cancel()
	return reached(p.Offsets()) || p.WaitUntil(ctx, reached) == nil
}
