package replica

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
)

// toHighWatermark, as the offset to delete before, means all that is committed.
const toHighWatermark batch.Offset = -1

// DeleteRecords raises the log start to before, or to the high watermark for
// -1, and returns the new start once the metadata and every in-sync replica
// hold it durably. A topic that is only compacted refuses.
func (p *Partition) DeleteRecords(ctx context.Context, before batch.Offset) (batch.Offset, error) {
	if s := p.settings(); s.Compact && !s.Delete {
		return 0, errcode.New(kerr.PolicyViolation, "the cleanup.policy of %s lacks delete; winnow purge empties a topic under any policy", p.topic.name)
	}
	return p.raiseStart(ctx, before)
}

// Purge is DeleteRecords up to the high watermark, under any policy.
func (p *Partition) Purge(ctx context.Context) (batch.Offset, error) {
	return p.raiseStart(ctx, toHighWatermark)
}

// raiseStart goes through the metadata, so that the new start also binds a
// replica that is away now and is elected later.
func (p *Partition) raiseStart(ctx context.Context, start batch.Offset) (batch.Offset, error) {
	lead, err := p.awaitSettledLead(ctx)
	if err != nil {
		return 0, err
	}
	o := p.log.Offsets()
	if start == toHighWatermark {
		start = o.HighWatermark
	}
	if start < 0 || start > o.HighWatermark {
		return 0, errcode.New(kerr.OffsetOutOfRange, "cannot delete before offset %d: the high watermark of %s is %d", start, p.Name(), o.HighWatermark)
	}
	start = max(start, o.Start)
	if err := p.recordStart(ctx, lead.epoch, start); err != nil {
		return 0, err
	}
	return start, p.wait(ctx, func() (bool, error) {
		if p.lead != lead {
			return true, p.errNotLeader()
		}
		for _, f := range lead.followers {
			if p.maybeInSync(f.id) && f.start < start {
				return false, nil
			}
		}
		return p.state.StartOffset >= start, nil
	})
}

// awaitSettledLead waits until the high watermark of a new leader covers all
// that its predecessor may have acknowledged.
func (p *Partition) awaitSettledLead(ctx context.Context) (*leadership, error) {
	var lead *leadership
	err := p.wait(ctx, func() (_ bool, err error) {
		lead, err = p.leaderAt(anyEpoch)
		return err != nil || lead.highWatermark >= lead.firstOffset, err
	})
	return lead, err
}

func (p *Partition) recordStart(ctx context.Context, epoch batch.Epoch, start batch.Offset) error {
	p.mu.Lock()
	recorded := p.state.StartOffset >= start
	p.mu.Unlock()
	if recorded {
		return nil
	}
	err := p.m.opts.Controller.AlterPartitions(ctx, meta.PartitionChange{
		TopicID: p.topic.id, Partition: p.index, LeaderEpoch: epoch, StartOffset: start,
	})[0]
	if errcode.Kind(err) == kerr.FencedLeaderEpoch {
		return p.errNotLeader()
	}
	return err
}

// applyStart deletes what lies below the start in the metadata. It needs writeMu.
func (p *Partition) applyStart(state *meta.Partition) error {
	switch start, o := state.StartOffset, p.log.Offsets(); {
	case start <= o.Start:
		return nil
	case start > o.End, start == o.End && !state.InSync(p.m.opts.NodeID):
		// Nothing would be left to compare with the leader's log, so what this
		// copy taught about producers cannot be checked, and goes too.
		return p.log.ResetTo(start)
	default:
		return p.log.AdvanceStart(start)
	}
}

// advanceStart is retention. Followers learn the new start from their fetches,
// and one that is away cannot rejoin without it.
func (p *Partition) advanceStart(start batch.Offset) error {
	err := p.log.AdvanceStart(start)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.notifyAll()
	if p.lead != nil {
		p.review()
	}
	return err
}

// reviewStart records the start that retention has reached while a replica can
// be elected without fetching first. It needs mu.
func (p *Partition) reviewStart(start batch.Offset) {
	if start > p.state.StartOffset && p.lead.proposal == nil && len(p.state.Eligible)+len(p.state.Unverified) > 0 {
		p.propose(meta.PartitionChange{StartOffset: start})
	}
}
