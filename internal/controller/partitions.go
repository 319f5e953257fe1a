package controller

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
)

// AlterPartitions makes changes to partitions that this broker leads, and
// returns an error for each. After REQUEST_TIMED_OUT the outcome is unknown.
// Any other error is final, also for earlier attempts that have not landed.
func (c *Controller) AlterPartitions(ctx context.Context, changes ...meta.PartitionChange) []error {
	return c.committer.submit(ctx, each(changes, func(d *meta.Draft, _ int, change meta.PartitionChange) error {
		p, err := c.rules(d).editByID(change.TopicID, change.Partition)
		if err == nil {
			err = p.alter(c.opts.NodeID, change)
		}
		if err == nil {
			p.save(d)
		}
		return err
	})...)
}

// each makes one change of every item.
func each[T any](items []T, apply func(d *meta.Draft, i int, item T) error) []change {
	changes := make([]change, len(items))
	for i, item := range items {
		changes[i] = func(d *meta.Draft) error { return apply(d, i, item) }
	}
	return changes
}

func (r rules) editByID(id meta.TopicID, number int32) (partition, error) {
	t := r.image.TopicByID(id)
	if t == nil {
		return partition{}, unknownTopicID(id)
	}
	return r.editByName(meta.TopicPartition{Topic: t.Name, Partition: number})
}

func (r rules) editByName(tp meta.TopicPartition) (partition, error) {
	t := r.image.Topic(tp.Topic)
	if t == nil {
		return partition{}, unknownTopic(tp.Topic)
	}
	if t.Partition(tp.Partition) == nil {
		return partition{}, errcode.New(kerr.UnknownTopicOrPartition, "topic %q has no partition %d", tp.Topic, tp.Partition)
	}
	return r.edit(t, tp.Partition), nil
}

func (p *partition) alter(sender int32, change meta.PartitionChange) error {
	if p.Leader != sender || p.LeaderEpoch != change.LeaderEpoch {
		return errcode.New(kerr.FencedLeaderEpoch, "broker %d does not lead in epoch %d: broker %d leads in epoch %d",
			sender, change.LeaderEpoch, p.Leader, p.LeaderEpoch)
	}
	if (change.ISR != nil || change.PurgedOffset > 0) && p.PartitionEpoch != change.PartitionEpoch {
		return errcode.New(kerr.InvalidUpdateVersion, "the partition has moved from epoch %d to %d",
			change.PartitionEpoch, p.PartitionEpoch)
	}
	if change.ISR != nil {
		if err := p.checkISR(change); err != nil {
			return err
		}
		if p.setISR(slices.Clone(change.ISR)); p.InSync(sender) {
			p.confirmISR()
		}
	}
	if change.PurgedOffset > p.PurgedOffset {
		p.PurgedOffset, p.changed = change.PurgedOffset, true
	}
	if change.StartOffset > p.StartOffset {
		p.StartOffset, p.changed = change.StartOffset, true
	}
	if change.ForwardedOffset > p.ForwardedOffset {
		p.ForwardedOffset, p.changed = change.ForwardedOffset, true
	}
	if _, known := p.EndAt(meta.Growth{To: change.GrowthEnd.Partitions}); !known && change.GrowthEnd.Partitions > 0 {
		ends := append(slices.Clone(p.GrowthEnds), change.GrowthEnd)
		p.GrowthEnds, p.changed = ends[max(len(ends)-meta.MaxGrowths, 0):], true
	}
	p.settle()
	return nil
}

func (p *partition) checkISR(change meta.PartitionChange) error {
	if len(change.ISR) == 0 || !distinct(change.ISR) || !all(change.ISR, p.HasReplica) {
		return errcode.New(kerr.InvalidRequest, "%v is not an in-sync set for replicas %v", change.ISR, p.Replicas)
	}
	for _, node := range without(change.ISR, p.ISR...) {
		// A broker that has restarted since it caught up may have lost what it had.
		if !p.active(node) || p.image.Broker(node).Epoch != change.BrokerEpochs[node] {
			return errcode.New(kerr.IneligibleReplica, "broker %d is not active in epoch %d", node, change.BrokerEpochs[node])
		}
	}
	return nil
}

// ReportLoss says that this broker's copy of a partition is no longer complete.
// It is refused while no other replica is in sync, as the copy is then the best
// there is.
func (c *Controller) ReportLoss(ctx context.Context, id meta.TopicID, number int32) error {
	node := c.opts.NodeID
	return c.Update(ctx, func(d *meta.Draft) error {
		p, err := c.rules(d).editByID(id, number)
		if err != nil {
			return err
		}
		others := without(p.ISR, node)
		if !slices.ContainsFunc(others, p.active) {
			return errcode.New(kerr.EligibleLeadersNotAvailable, "no other replica is in sync")
		}
		if p.InSync(node) {
			p.setISR(others)
		}
		p.forget(node)
		p.changed = true // Fences a proposal to add the node that is under way.
		p.settle()
		p.save(d)
		return nil
	})
}
