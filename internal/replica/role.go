package replica

import (
	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/meta"
)

// role is what listeners are told of a partition.
type role struct {
	epoch   batch.Epoch
	leading bool
}

func (p *Partition) role() role {
	p.mu.Lock()
	defer p.mu.Unlock()
	return role{epoch: p.state.LeaderEpoch, leading: p.lead != nil}
}

// isAt reports whether state is already in force.
func (p *Partition) isAt(state *meta.Partition) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.state == state && p.fault == nil && (state.Leader != p.m.opts.NodeID || p.lead != nil)
}

// update puts a new state and the topic's current settings into force. After an
// error the partition has no role.
func (p *Partition) update(state *meta.Partition) error {
	p.writeMu.Lock()
	defer p.writeMu.Unlock()
	p.log.SetSettings(p.settings().log)
	err := p.applyStart(state)

	p.mu.Lock()
	defer p.mu.Unlock()
	self := p.m.opts.NodeID
	p.returning = (p.returning || !p.state.InSync(self)) && p.owesErasure(self)
	if err != nil || state.LeaderEpoch != p.state.LeaderEpoch || state.Leader != p.state.Leader {
		p.dropRole()
	}
	if p.lead != nil {
		p.startLagClocks()
	}
	if state.StartOffset > p.state.StartOffset {
		p.cleaning.DeletedBelow(state.StartOffset, !state.InSync(self))
	}
	p.state, p.fault = state, err
	switch {
	case err != nil || state.Leader == meta.NoNode:
	case state.Leader != self:
		// A damaged copy can look complete, and must not join the in-sync set as that.
		if p.repair == intact && !state.InSync(self) && len(p.log.Damage()) > 0 {
			p.reportDamage()
		}
		p.followLeader()
	case p.repair == condemned && len(state.ISR) == 1:
		// Damaged as it is, it has turned out to be the best copy left.
		p.repair = intact
		p.takeLead()
	case p.lead != nil || p.repair == intact:
		p.takeLead()
	}
	p.notifyAll()
	return err
}

func (p *Partition) dropRole() {
	if p.lead != nil {
		p.lead.stop()
		p.lead = nil
	}
	if p.follow != nil {
		p.m.stopFetching(p, p.follow.fetcher)
		p.follow = nil
	}
}

// remove ends all work on the partition, so that its log can be closed.
func (p *Partition) remove() {
	p.writeMu.Lock()
	p.mu.Lock()
	p.removed.Store(true)
	p.dropRole()
	p.flush.stopTimer()
	p.notifyAll()
	p.mu.Unlock()
	p.writeMu.Unlock()
	p.cleaning.Remove()
}
