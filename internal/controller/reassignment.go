package controller

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
)

// Move gives a partition new replicas.
type Move struct {
	meta.TopicPartition
	// Replicas is nil to cancel the move in progress.
	Replicas []int32
	// KeepFactor refuses a move that changes the number of replicas.
	KeepFactor bool
}

// Reassign starts or cancels moves, and returns an error for each. A move adds
// the new replicas first, and removes the old ones once those are in sync.
func (c *Controller) Reassign(ctx context.Context, moves []Move) []error {
	return c.updateAndSettle(ctx, each(moves, func(d *meta.Draft, _ int, move Move) error {
		p, err := c.rules(d).editByName(move.TopicPartition)
		if err == nil {
			err = p.move(move)
		}
		if err == nil {
			p.notePassedOver(d)
		}
		p.save(d)
		return err
	})...)
}

func (p *partition) move(move Move) error {
	if move.Replicas == nil {
		if !p.Reassigning() {
			return errcode.New(kerr.NoReassignmentInProgress, "%s is not being reassigned", move.TopicPartition)
		}
		p.retarget(p.Original)
		return nil
	}
	if err := checkReplicas(p.image, move.Replicas); err != nil {
		return err
	}
	if factor := len(p.Replicas) - len(p.Removing); move.KeepFactor && len(move.Replicas) != factor {
		return errcode.New(kerr.InvalidReplicationFactor, "the move would change the replication factor from %d to %d",
			factor, len(move.Replicas))
	}
	p.retarget(move.Replicas)
	return nil
}

func (p *partition) retarget(target []int32) {
	if !p.Reassigning() {
		p.Original = p.Replicas
	}
	// A replica that an earlier move added, and that nothing relies on, goes at once.
	needed := slices.Concat(p.Original, p.ISR, p.Eligible, p.Unverified)
	p.Removing = only(without(p.Replicas, target...), func(node int32) bool { return slices.Contains(needed, node) })
	p.Adding = without(target, p.Original...)
	p.setReplicas(slices.Concat(target, p.Removing))
	p.settle()
}

// finishReassignment removes the old replicas once the partition can take
// writes without them.
func (p *partition) finishReassignment() {
	if !p.Reassigning() || !all(p.Adding, p.InSync) {
		return
	}
	target, isr := without(p.Replicas, p.Removing...), without(p.ISR, p.Removing...)
	if len(isr) < p.minISR(len(target)) && len(isr) < len(p.ISR) || len(isr) == 0 {
		return
	}
	p.Adding, p.Removing, p.ISR = nil, nil, isr
	p.setReplicas(target)
	p.setISR(isr)
}

func (p *partition) setReplicas(replicas []int32) {
	for _, node := range without(p.Replicas, replicas...) {
		p.Eligible, p.Unverified = without(p.Eligible, node), without(p.Unverified, node)
		p.dropLogEnd(node)
	}
	p.Departed = only(without(slices.Concat(p.Departed, p.Replicas), replicas...), func(node int32) bool { return p.image.Broker(node) != nil })
	p.Replicas, p.changed = replicas, true
	if !p.Reassigning() {
		p.Original = nil
	}
}

// ConfirmDepartures reports that this broker has deleted its copy of every
// partition that lists it as departed in seen. One that has changed since may
// have come back and left again, and stays as it is.
func (c *Controller) ConfirmDepartures(ctx context.Context, seen *meta.Image) error {
	return c.updateInSteps(ctx, func(d *meta.Draft) (bool, error) {
		return c.rules(d).editAll(d, d.Topics(), func(p *partition) {
			if then := seen.TopicByID(p.topic.ID).Partition(p.number); then != nil && then.PartitionEpoch == p.PartitionEpoch {
				p.dropDeparted(c.opts.NodeID)
			}
		}), nil
	})
}

func (p *partition) dropDeparted(node int32) {
	if slices.Contains(p.Departed, node) {
		p.Departed, p.changed = without(p.Departed, node), true
	}
}
