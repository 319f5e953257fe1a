package replica

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/errcode"
)

// repairState is how far a damaged replica is on its way to being copied again.
type repairState int8

const (
	intact repairState = iota
	// reporting: the controller is being asked to stop trusting this copy. It
	// neither fetches nor takes the lead meanwhile, so nothing can put it back
	// in the in-sync set.
	reporting
	// condemned: the controller has agreed. The copy is discarded once a live
	// leader has refused it.
	condemned
)

// checkDamage starts the repair of a damaged copy if there is another to use.
func (p *Partition) checkDamage() {
	p.mu.Lock()
	defer p.mu.Unlock()
	others := len(p.state.ISR) - one(p.state.InSync(p.m.opts.NodeID))
	if others > 0 && p.repair == intact && !p.removed.Load() && len(p.log.Damage()) > 0 {
		p.reportDamage()
	}
}

// reportDamage needs mu.
func (p *Partition) reportDamage() {
	p.repair = reporting
	p.m.work.Go(func() {
		outcome := intact
		if p.m.standAside(p.topic, p.index) {
			p.m.opts.Logger.Warn("a replica is damaged and will be copied again", "partition", p.Name())
			outcome = condemned
		}
		p.mu.Lock()
		p.repair = outcome
		if p.follow != nil {
			p.follow.fetcher.touch(p)
		}
		p.mu.Unlock()
		// It may have been elected meanwhile.
		p.m.applyMu.Lock()
		defer p.m.applyMu.Unlock()
		p.m.unfinished = true
	})
}

// diskPatience is how long a leader's disk may refuse writes before another
// replica takes over.
const diskPatience = 2 * time.Second

// noteDiskFailure hands the partition over if writes keep failing.
func (p *Partition) noteDiskFailure(lead *leadership) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case lead.failingSince.IsZero():
		lead.failingSince = time.Now()
	case time.Since(lead.failingSince) >= diskPatience && len(p.state.ISR) > 1:
		p.expel(p.m.opts.NodeID)
	}
}

// standAside asks the controller to stop trusting this broker's copy until it
// gives an answer, and reports whether it agreed.
func (m *Manager) standAside(t *topic, partition int32) bool {
	for {
		err := m.opts.Controller.ReportLoss(m.running, t.id, partition)
		if errcode.Kind(err) != kerr.RequestTimedOut || !m.pause(proposalRetryDelay) {
			return err == nil
		}
	}
}
