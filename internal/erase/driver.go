package erase

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/journal"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/replica"
)

// driver carries one order through, for one term of the coordinator.
type driver struct {
	*Coordinator
	term    journal.Term
	machine *machine
	id      string
}

// run ends when the order is complete or the term is over.
func (d *driver) run() {
	ctx := d.term.Context
	for stalls := 0; ctx.Err() == nil; {
		seen := d.opts.Controller.Image()
		var next plan
		err := d.do(func(s *journal.Step) { next = d.machine.plan(s, d.id) })
		if err == nil {
			err = d.publish(ctx, next.fences)
		}
		switch {
		case err != nil:
		case next.lost:
			d.opts.Logger.Warn("an erasure's order is lost; erase its keys again", "receipt", d.id)
			return
		case next.confirmed:
			d.sweepKeySet(ctx)
			d.finish()
			return
		case len(next.tasks) == 0:
			// Only a broker's return or a new leader can help.
			_, _ = d.opts.Controller.Watcher().Await(ctx, func(image *meta.Image) bool { return image.Revision() > seen.Revision() })
			continue
		case d.dispatch(ctx, next):
			stalls = 0
			continue
		}
		stalls++
		journal.Pause(ctx, stalls)
	}
}

func (d *driver) finish() {
	var unchecked []int32
	err := d.do(func(s *journal.Step) { unchecked = d.machine.complete(s, d.id) })
	switch {
	case err != nil:
		// Either the record is in the log, or the next term does it again.
	case len(unchecked) > 0:
		d.opts.Logger.Warn("an erasure has ended incomplete: disks left the cluster before they confirmed",
			"receipt", d.id, "brokers", unchecked)
	default:
		d.opts.Logger.Info("an erasure is complete", "receipt", d.id)
	}
}

// do gives an event to the driver's own machine, and never to a successor.
func (d *driver) do(event func(*journal.Step)) error {
	return d.journal.Do(d.term.Context, "", func(m *machine, s *journal.Step) error {
		if m != d.machine {
			return kerr.NotCoordinator
		}
		event(s)
		return nil
	})
}

// publish makes the metadata hold the order's fences, or none if value is nil.
func (d *driver) publish(ctx context.Context, value []byte) error {
	return d.opts.Controller.Update(ctx, func(draft *meta.Draft) error {
		if draft.Partition(home).LeaderEpoch != d.term.Epoch {
			return kerr.NotCoordinator
		}
		switch stored, _ := draft.Record(fencesNamespace, d.id); {
		case bytes.Equal(stored, value):
		case value == nil:
			draft.DeleteRecord(fencesNamespace, d.id)
		default:
			draft.PutRecord(fencesNamespace, d.id, value)
		}
		return nil
	})
}

// dispatch has every broker do its tasks, and reports whether the order advanced.
func (d *driver) dispatch(ctx context.Context, next plan) bool {
	var advanced atomic.Bool
	var wg sync.WaitGroup
	for broker, tasks := range next.tasks {
		wg.Go(func() {
			for some := range slices.Chunk(tasks, maxTasksPerCall) {
				done := d.assign(ctx, broker, next.keys, some)
				// An error here shows again when the next plan is made.
				_ = d.do(func(s *journal.Step) {
					if d.machine.record(s, d.id, broker, some, done) {
						advanced.Store(true)
					}
				})
			}
		})
	}
	wg.Wait()
	return advanced.Load()
}

// sweepKeySet compacts the deleted key set away now. A replica that misses this
// does so by itself, within the topic's maximum lag or on its return.
func (d *driver) sweepKeySet(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, callPatience)
	defer cancel()
	p, err := d.opts.Replicas.Leader(home)
	if err != nil {
		return
	}
	end := p.Offsets().HighWatermark
	var wg sync.WaitGroup
	for _, broker := range d.opts.Controller.Image().Partition(home).ISR {
		wg.Go(func() {
			if err := d.opts.Peers.Call(ctx, broker, methodCompact, end, nil); err != nil && d.term.Context.Err() == nil {
				d.opts.Logger.Warn("an erasure's digests will be swept later", "receipt", d.id, "broker", broker, "error", err)
			}
		})
	}
	wg.Wait()
}

func (c *Coordinator) serveCompact(ctx context.Context, upTo batch.Offset) (struct{}, error) {
	p, err := c.opts.Replicas.Local(home)
	if err != nil {
		return struct{}{}, err
	}
	err = p.WaitUntil(ctx, func(o replica.Offsets) bool { return o.LastStable >= upTo })
	if handle, ok := c.opts.Cleaner.Lookup(home); ok && err == nil {
		_, err = handle.Compact(ctx)
	}
	return struct{}{}, err
}
