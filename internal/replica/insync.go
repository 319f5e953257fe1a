package replica

import (
	"slices"
	"time"

	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/storage"
)

// The leader's part in keeping the in-sync set. All but checkLag need mu.
//
// A follower of a quiet partition sends nothing, so lag is not the time since
// its last fetch: it is how long the leader has been asking for something that
// the follower has yet to do.

// behind reports whether f has yet to copy, fsync or delete something.
func (p *Partition) behind(f *follower, o storage.Offsets) bool {
	return f.end < o.End || f.durable < p.flushDemanded(o) || f.start < p.state.StartOffset
}

// startLagClocks comes before anything new is asked of the followers.
func (p *Partition) startLagClocks() {
	if len(p.lead.followers) == 0 {
		return
	}
	o, now := p.log.Offsets(), time.Now()
	for _, f := range p.lead.followers {
		if !p.behind(f, o) {
			f.caughtUp = now
		}
	}
}

// notePosition records a fetch whose position agrees with this log.
func (p *Partition) notePosition(f *follower, at position, o storage.Offsets) {
	now := time.Now()
	moved := at.end != f.end || at.durable != f.durable || at.start != f.start
	if at.end > f.end {
		f.progressed = now
	}
	if at.start != f.start {
		p.notifyWaiters()
	}
	f.start, f.end, f.durable = at.start, at.end, at.durable
	switch {
	case !p.behind(f, o):
		f.caughtUp, f.everCaughtUp = now, true
	case moved && !f.offeredAt.IsZero() && f.end >= f.offered && f.offeredAt.After(f.caughtUp):
		f.caughtUp, f.everCaughtUp = f.offeredAt, true
	}
	if f.end >= f.offered {
		f.offered, f.offeredAt = o.End, now
	}
	if moved {
		p.review()
	}
}

// admit proposes f for the in-sync set if it holds all that may have been
// committed and nothing that was deleted.
func (p *Partition) admit(f *follower, at position, brokerEpoch int64) {
	o := p.log.Offsets()
	broker := p.m.image.Load().Broker(f.id)
	switch {
	case p.lead.proposal != nil || p.state.InSync(f.id):
	// A fetch sent before the follower reported its copy lost must not count.
	case at.partitionEpoch != p.state.PartitionEpoch:
	case broker == nil || broker.State != meta.Active || broker.Epoch != brokerEpoch:
	case f.end < max(o.HighWatermark, p.lead.firstOffset) || f.start < o.Start:
	case f.durable < min(p.flushDemanded(o), max(o.HighWatermark, p.state.PurgedOffset)):
	// An erasure waits for commits, so it must not keep out those who are needed
	// to commit. Such a replica still serves nothing until it has erased.
	case p.owesErasure(f.id) && !p.tooFewInSync():
	default:
		f.caughtUp = time.Now()
		p.propose(meta.PartitionChange{
			ISR:          append(slices.Clone(p.state.ISR), f.id),
			BrokerEpochs: map[int32]int64{f.id: brokerEpoch},
		})
	}
}

func (p *Partition) tooFewInSync() bool {
	return len(p.state.ISR) < min(p.settings().MinInSyncReplicas, len(p.state.Replicas)-len(p.state.Adding))
}

// confirmAlone tells the controller that the one replica it left in sync is
// alive and has fsynced. Until then those that left stay eligible, in case all
// went down together, and so nothing is committed.
func (p *Partition) confirmAlone() {
	if len(p.state.ISR) == 1 && len(p.state.Eligible)+len(p.state.Unverified) > 0 && !p.tooFewInSync() && p.lead.proposal == nil {
		p.propose(meta.PartitionChange{ISR: p.state.ISR})
	}
}

// expel proposes an in-sync set without the given followers.
func (p *Partition) expel(ids ...int32) {
	if p.lead.proposal == nil {
		remaining := slices.DeleteFunc(slices.Clone(p.state.ISR), func(id int32) bool { return slices.Contains(ids, id) })
		p.propose(meta.PartitionChange{ISR: remaining})
	}
}

// watchLag expels the in-sync followers that have been behind for too long, and
// sets the timer for those that may come to be.
func (p *Partition) watchLag(o storage.Offsets) {
	lead := p.lead
	if lead.lagTimer != nil || lead.proposal != nil {
		return
	}
	var late []int32
	var soonest time.Duration
	for _, f := range lead.followers {
		if !p.state.InSync(f.id) || !p.behind(f, o) {
			continue
		}
		left := p.m.limits.Load().maxLag - time.Since(f.caughtUp)
		if left <= 0 {
			late = append(late, f.id)
		} else if soonest == 0 || left < soonest {
			soonest = left
		}
	}
	if len(late) > 0 {
		p.expel(late...)
	} else if soonest > 0 {
		lead.lagTimer = time.AfterFunc(soonest, func() { p.checkLag(lead) })
	}
}

func (p *Partition) checkLag(lead *leadership) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lead == lead {
		lead.lagTimer = nil
		p.review()
	}
}
