package replica

import (
	"slices"
	"time"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/storage"
)

// leadership is the state of one leader epoch on its leader. The partition's mu
// guards it, and every method in this file needs that lock.
type leadership struct {
	epoch batch.Epoch
	// firstOffset is the log end at the election. Until the high watermark has
	// reached it, an earlier leader may have shown a higher one.
	firstOffset batch.Offset
	// highWatermark and durable stay readable after the leadership ends, for
	// the writes that were waiting on them.
	highWatermark, durable batch.Offset

	followers []*follower
	proposal  *proposal
	purge     purgeState
	// lagTimer runs only while an in-sync follower is behind.
	lagTimer *time.Timer
	// failingSince is when the disk began to refuse writes, or zero.
	failingSince time.Time
}

// follower is what a leader knows of another replica, from its fetches.
type follower struct {
	id int32
	// The offsets are -1 until the first fetch that agrees with this log.
	start, end, durable batch.Offset
	// caughtUp is the last time that it lacked nothing, or the election.
	caughtUp     time.Time
	everCaughtUp bool
	// Reaching offered, the log end at offeredAt, is being caught up as of then.
	offered   batch.Offset
	offeredAt time.Time
	// progressed is the last time that its end rose.
	progressed time.Time
	// copying says that it is below the purged offset with a copy that began
	// from nothing; spoiled counts such copies that purging cut short.
	copying bool
	spoiled int
}

func (l *leadership) follower(id int32) *follower {
	for _, f := range l.followers {
		if f.id == id {
			return f
		}
	}
	return nil
}

func (l *leadership) stop() {
	if l.lagTimer != nil {
		l.lagTimer.Stop()
	}
}

// takeLead begins the leadership or brings it in line with p.state.
func (p *Partition) takeLead() {
	if p.lead == nil {
		p.log.BeginEpoch(p.state.LeaderEpoch)
		o := p.log.Offsets()
		p.lead = &leadership{epoch: p.state.LeaderEpoch, firstOffset: o.End, highWatermark: o.HighWatermark}
	}
	lead := p.lead
	lead.followers = slices.DeleteFunc(lead.followers, func(f *follower) bool { return !p.state.HasReplica(f.id) })
	for _, id := range p.state.Replicas {
		if id != p.m.opts.NodeID && lead.follower(id) == nil {
			lead.followers = append(lead.followers, &follower{id: id, start: -1, end: -1, durable: -1, caughtUp: time.Now()})
		}
	}
	if lead.proposal != nil && lead.proposal.PartitionEpoch != p.state.PartitionEpoch {
		// It has landed, or it never will.
		lead.proposal = nil
	}
	p.review()
}

// review draws the consequences of any change on the leader: to the log, to a
// follower's position or to the metadata.
func (p *Partition) review() {
	if p.commitNeedsFlush() {
		p.flushTo(p.log.Offsets().End)
	}
	lead, o := p.lead, p.log.Offsets()
	if o.Durable > lead.durable {
		lead.durable = o.Durable
		p.notifyWaiters()
	}
	if reached := p.committable(o); reached > o.HighWatermark {
		o = p.log.SetHighWatermark(reached)
		p.notifyAll()
	}
	lead.highWatermark = o.HighWatermark
	p.confirmAlone()
	p.watchLag(o)
	p.reviewPurge(o)
	p.reviewStart(o.Start)
}

// commitNeedsFlush reports whether this replica counts only what it has fsynced.
func (p *Partition) commitNeedsFlush() bool {
	switch p.settings().FlushBeforeAck {
	case config.FlushAlways:
		return true
	case config.FlushAuto:
		return len(p.state.ISR) == 1 || (p.lead.proposal != nil && slices.Equal(p.lead.proposal.ISR, []int32{p.m.opts.NodeID}))
	default:
		return false
	}
}

// committable returns the offset that every replica which could be elected has
// reached. A leader that was deposed without knowing it gets no further than
// that, because its successor no longer fetches from it.
func (p *Partition) committable(o storage.Offsets) batch.Offset {
	settings := p.settings()
	if !p.state.MayCommit(settings.MinInSyncReplicas) {
		return o.HighWatermark
	}
	reached := o.End
	if p.commitNeedsFlush() {
		reached = o.Durable
	}
	for _, f := range p.lead.followers {
		switch {
		case !p.maybeInSync(f.id):
		case settings.FlushBeforeAck == config.FlushAlways:
			reached = min(reached, f.durable)
		default:
			reached = min(reached, f.end)
		}
	}
	return reached
}

// maybeInSync counts a replica from the moment its joining is proposed until
// its leaving is confirmed, as the controller may elect it all that time.
func (p *Partition) maybeInSync(id int32) bool {
	return p.state.InSync(id) || (p.lead.proposal != nil && slices.Contains(p.lead.proposal.ISR, id))
}

// flushDemanded returns the offset that in-sync followers must fsync to.
func (p *Partition) flushDemanded(o storage.Offsets) batch.Offset {
	if p.settings().FlushBeforeAck == config.FlushAlways {
		return o.End
	}
	return max(p.state.PurgedOffset, p.lead.purge.flushTo)
}
