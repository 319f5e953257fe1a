package replica

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/storage"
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

// DamageError says that a read would skip offsets that no replica in sync can supply.
type DamageError struct {
	Partition meta.TopicPartition
	// The lost records lie at or above First and below Next.
	First, Next batch.Offset
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("offsets %d to %d of %s are damaged, and no other replica is in sync; "+
		"'winnow drop-damage %s' gives them up", e.First, e.Next-1, e.Partition, e.Partition.Topic)
}

func (e *DamageError) Unwrap() error { return kerr.CorruptMessage }

// CheckIntact returns an error for whoever has read from one offset up to another
// and so has skipped damage. The lost records may have overwritten or deleted
// others, and neither a consumer nor a new copy would ever come back for them.
func (p *Partition) CheckIntact(from, upTo batch.Offset) error {
	if damage, found := p.log.DamageIn(from, upTo); found {
		return p.errDamaged(damage)
	}
	return nil
}

func (p *Partition) errDamaged(damage storage.Damage) error {
	if p.startRepair() {
		return errcode.New(kerr.NotLeaderForPartition, "the copy of %s on broker %d is damaged, and another takes over", p.Name(), p.m.opts.NodeID)
	}
	return &DamageError{Partition: p.Name(), First: damage.First, Next: damage.Next}
}

// startRepair has this copy replaced if another is in sync, and reports whether one is.
func (p *Partition) startRepair() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if others := len(p.state.ISR) - one(p.state.InSync(p.m.opts.NodeID)); others == 0 {
		return false
	}
	if p.repair == intact && !p.removed.Load() {
		p.reportDamage()
	}
	return true
}

// surveyDamage starts the repair for damage that no reader has met. That
// includes bytes between two batches, which cost no offset.
func (p *Partition) surveyDamage() {
	if len(p.log.Damage()) > 0 || p.log.Unreadable() {
		p.startRepair()
	}
}

// DropDamage gives up the damaged stretches that drops accepts. It is refused while
// another replica is in sync, since this one is then copied again instead.
func (p *Partition) DropDamage(ctx context.Context, drops func(storage.Damage) bool) error {
	if !slices.ContainsFunc(p.log.Damage(), drops) {
		return nil
	}
	if p.startRepair() {
		return errcode.New(kerr.InvalidRequest, "%s has another replica in sync, from which it is being repaired", p.Name())
	}
	return p.cleaning.DropDamage(ctx, drops)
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
		p.m.unfinished.Store(true)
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

// reportOffline stands aside in the background, unless that is under way.
func (m *Manager) reportOffline(t *topic, partition int32) {
	if _, underWay := t.standingAside.LoadOrStore(partition, true); !underWay {
		m.work.Go(func() {
			defer t.standingAside.Delete(partition)
			m.standAside(t, partition)
		})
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
