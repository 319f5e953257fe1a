package replica

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/meta"
)

const proposalRetryDelay = 200 * time.Millisecond

// proposal is a change of the in-sync set or the purged offset on its way to
// the metadata. A leader has one at a time, conditional on the partition epoch.
// It stays pending until an image shows a later partition epoch or it is known
// to have failed, because until then it may be in force.
type proposal struct{ meta.PartitionChange }

// propose needs mu, and no proposal pending.
func (p *Partition) propose(change meta.PartitionChange) {
	change.TopicID, change.Partition = p.topic.id, p.index
	change.LeaderEpoch, change.PartitionEpoch = p.lead.epoch, p.state.PartitionEpoch
	lead, pending, inSync := p.lead, &proposal{change}, p.state.ISR
	lead.proposal = pending
	flushFirst := len(change.ISR) == 1 && p.commitNeedsFlush()
	p.m.work.Go(func() {
		// What was acknowledged on the strength of two copies is about to rest
		// on this one alone.
		for flushFirst && p.log.Sync(p.log.Offsets().End) != nil {
			if !p.m.pause(proposalRetryDelay) || !p.stillPending(pending) {
				return
			}
		}
		if !p.submit(lead, pending) || change.ISR == nil || len(change.ISR) == len(inSync) {
			return
		}
		if len(change.ISR) < len(inSync) {
			p.m.events.shrinks.Add(1)
		} else {
			p.m.events.growths.Add(1)
		}
		p.logRoutine("the in-sync set changed", "from", inSync, "to", change.ISR)
	})
}

// submit sends pending until its outcome is known, and reports whether it landed.
func (p *Partition) submit(lead *leadership, pending *proposal) bool {
	for {
		err := p.m.opts.Controller.AlterPartitions(p.m.running, pending.PartitionChange)[0]
		if err == nil {
			return true
		}
		if !p.m.pause(proposalRetryDelay) || !p.stillPending(pending) {
			return false
		}
		if errors.Is(err, kerr.IneligibleReplica) {
			p.withdraw(lead, pending)
			return false
		}
	}
}

func (p *Partition) stillPending(pending *proposal) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lead != nil && p.lead.proposal == pending
}

func (p *Partition) withdraw(lead *leadership, pending *proposal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lead == lead && lead.proposal == pending {
		lead.proposal = nil
		p.review()
	}
}

// pause waits, and reports whether the manager is still running.
func (m *Manager) pause(d time.Duration) bool { return sleep(m.running, d) }

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
