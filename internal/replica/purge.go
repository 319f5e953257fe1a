package replica

import (
	"time"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/storage"
)

// The purged-offset rule keeps a replica that missed a tombstone or a
// transaction marker from bringing back what it stood for.
//
// Replicas drop those only below the purged offset in the metadata, which rises
// only to what every in-sync replica has fsynced. A follower below it may hold a
// value whose tombstone is gone, so the leader refuses it and it starts over.
// The exception is a copy that began from nothing, under this leader, with
// nothing dropped since: the purge generation tells.

const (
	// progressWindow is how recently a follower must have moved for purging to
	// wait for it.
	progressWindow = 3 * time.Second
	// holdGraceMs is the part of a deadline's second of grace that purging
	// spends waiting for such a follower.
	holdGraceMs = 250
	// maxSpoiledCopies is how often purging may send a copy back to the start
	// before it waits for that copy even though tombstones are due.
	maxSpoiledCopies = 3
	noGeneration     = -1
)

// purgeRequest is a cleaner's wish for the purged offset. Below due, a promised
// time has come.
type purgeRequest struct{ wanted, due batch.Offset }

// merge reports whether other asks for more.
func (r *purgeRequest) merge(other purgeRequest) bool {
	before := *r
	r.wanted, r.due = max(r.wanted, other.wanted), max(r.due, other.due)
	return *r != before
}

// purgeState is the leader's side of the rule.
type purgeState struct {
	purgeRequest
	// flushTo is the next purged offset, once the in-sync replicas have fsynced it.
	flushTo batch.Offset
	// forwarded bounds the purged offset of a topic that has grown.
	forwarded batch.Offset
}

// generation counts the sweeps that dropped a tombstone or a marker. It
// needs no storing: it is compared only within one leader epoch, and a restart
// ends that.
type generation struct {
	number int64
	// sweeps counts those under way that may, during which no number is right.
	sweeps int
}

// cleanable is a partition as the cleaner sees it.
type cleanable struct{ *Partition }

func (c cleanable) AdvanceStart(offset batch.Offset) error { return c.advanceStart(offset) }

// BeginPurge lets a sweep drop tombstones and markers below the returned limit
// until it calls end, and has the limit raised toward want for a later one.
func (c cleanable) BeginPurge(want batch.Offset, dueMs int64) (limit batch.Offset, end func(dropped bool)) {
	request := purgeRequest{wanted: want}
	if c.m.opts.Clock.NowMs()-holdGraceMs >= dueMs {
		request.due = want
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lead != nil {
		c.lead.purge.merge(request)
		c.review()
	} else if c.follow != nil && want > c.state.PurgedOffset && c.follow.purge.merge(request) {
		c.follow.fetcher.touch(c.Partition)
	}
	c.generation.sweeps++
	return min(want, c.purgeLimit()), c.endPurge
}

func (p *Partition) endPurge(dropped bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.generation.sweeps--
	if dropped {
		p.generation.number++
	}
	p.notifyFollowers()
}

// SetForwarded says that the tombstones below offset have reached the partitions
// that their keys moved from. In a topic that has grown, no other may be dropped.
func (p *Partition) SetForwarded(epoch batch.Epoch, offset batch.Offset) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lead != nil && p.lead.epoch == epoch {
		p.lead.purge.forwarded = offset
		p.reviewPurge(p.log.Offsets())
	}
}

// The rest needs mu.

// purgeLimit returns the offset below which this replica may drop tombstones
// now. A leader holds back while that would spoil a copy in progress.
func (p *Partition) purgeLimit() batch.Offset {
	limit := p.state.PurgedOffset
	if p.lead == nil {
		return limit
	}
	for _, f := range p.lead.followers {
		if f.copying {
			limit = min(limit, p.heldAt(f, 0))
		}
	}
	return limit
}

// heldAt returns how far purging may go, given that it costs f nothing up to
// harmless and its copy beyond.
func (p *Partition) heldAt(f *follower, harmless batch.Offset) batch.Offset {
	switch {
	case time.Since(f.progressed) > progressWindow:
		return maxOffset
	case f.spoiled >= maxSpoiledCopies && p.settings().ErasureDeadlineMs < 0:
		return harmless
	default:
		return max(harmless, p.lead.purge.due)
	}
}

// reviewPurge takes the next step toward the purged offset that cleaners want:
// first every in-sync replica fsyncs, then the metadata changes.
func (p *Partition) reviewPurge(o storage.Offsets) {
	purge := &p.lead.purge
	if purge.wanted <= p.state.PurgedOffset {
		return
	}
	target := min(purge.wanted, o.HighWatermark)
	if p.settings().grown {
		target = min(target, purge.forwarded)
	}
	for _, f := range p.lead.followers {
		if !p.maybeInSync(f.id) {
			target = min(target, p.heldAt(f, f.end))
		}
	}
	if target <= p.state.PurgedOffset {
		return
	}
	if target > purge.flushTo {
		p.startLagClocks()
		purge.flushTo = target
		p.notifyFollowers()
		p.watchLag(o)
	}
	p.flushTo(target)
	reached := min(target, p.log.Offsets().Durable)
	for _, f := range p.lead.followers {
		if p.maybeInSync(f.id) {
			reached = min(reached, f.durable)
		}
	}
	if reached == target && p.lead.proposal == nil {
		p.propose(meta.PartitionChange{PurgedOffset: target})
	}
}

// mayContinue reports whether a follower at a position can be sure of every
// tombstone and marker that applies to the records it holds.
func (p *Partition) mayContinue(at position) bool {
	return at.end >= p.state.PurgedOffset || at.blank || at.generation == p.generation.number
}
