package replica

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/storage"
)

// feed is a leader's decision on one follower's fetch, made under the lock and
// carried out without it.
type feed struct {
	readResult
	// lead is nil if the result is the whole answer.
	lead *leadership
	// upTo is the log end, or 0 if nothing is to be read.
	upTo batch.Offset
	// copying says that it is below the purged offset.
	copying   bool
	throttled bool
	// caughtUp is when the follower last lacked nothing, if it ever did.
	caughtUp time.Time
}

func (p *Partition) readForFollower(id int32, brokerEpoch int64, at position, told landmarks, room room) readResult {
	f := p.judge(id, brokerEpoch, at)
	if f.err == nil && f.start != told.start {
		f.patience = 0
	} else if f.highWatermark != told.highWatermark {
		f.patience = min(f.patience, landmarkDelay)
	}
	if f.lead == nil || at.end >= f.upTo {
		return f.readResult
	}
	if f.throttled {
		rate := p.m.limits.Load().leaderRate
		if delay := p.m.leaderThrottle.delay(rate); delay > 0 {
			f.patience = min(f.patience, delay)
			return f.readResult
		}
		room.maxBytes = int(min(int64(room.maxBytes), rate))
	}
	if at.garbled {
		p.log.Doubt(at.end)
	}
	f.fill(p, storage.ReadRequest{Offset: at.end, UpTo: f.upTo, Follower: true}, room)
	if f.records == nil {
		return f.readResult
	}
	if !p.stillGood(&f, at.end) {
		closeRecords(f.records)
		f.records, f.again, f.patience = nil, true, 0
		return f.readResult
	}
	if f.throttled {
		p.m.leaderThrottle.charge(f.size())
	}
	f.instructions.ageMs = p.ageMs(at.end, f.caughtUp)
	return f.readResult
}

// judge decides what a follower at a position gets, and takes note of it.
func (p *Partition) judge(id int32, brokerEpoch int64, at position) feed {
	p.mu.Lock()
	defer p.mu.Unlock()
	lead, err := p.leaderAt(at.leaderEpoch)
	if err != nil {
		return feed{readResult: failedRead(err)}
	}
	f := lead.follower(id)
	if f == nil || at.leaderEpoch != lead.epoch {
		return feed{readResult: failedRead(errcode.New(kerr.UnknownLeaderEpoch, "broker %d is not a follower of %s here", id, p.Name()))}
	}
	o := p.log.Offsets()
	result, ok := p.locate(at, o)
	if result.divergence != nil {
		return feed{readResult: result}
	}
	// The purged offset is judged only now that the follower has cut off
	// whatever it held that this log does not.
	if !ok || !p.mayContinue(at) || p.uncheckable(f, at, o) {
		return feed{readResult: p.refuse(f, at, o)}
	}
	f.copying = at.end < p.state.PurgedOffset
	if !f.copying {
		f.spoiled = 0
	}
	p.notePosition(f, at, o)
	if lead.purge.merge(at.purge) {
		p.review()
	}
	p.admit(f, at, brokerEpoch)
	return p.offer(f)
}

// uncheckable reports whether all that a returning follower holds lies below
// the log start, where the epochs that would show a divergence are gone. The
// records would soon be deleted, but not what they taught it about producers.
func (p *Partition) uncheckable(f *follower, at position, o storage.Offsets) bool {
	return at.start < at.end && at.end == o.Start && f.end != at.end && !p.maybeInSync(f.id)
}

// refuse tells a follower to discard its copy, once the controller can no
// longer elect it. It needs mu.
func (p *Partition) refuse(f *follower, at position, o storage.Offsets) readResult {
	if p.maybeInSync(f.id) {
		if p.state.InSync(f.id) {
			p.expel(f.id)
		}
		return failedRead(errcode.New(kerr.OffsetNotAvailable, "broker %d must leave the in-sync set of %s to copy it again", f.id, p.Name()))
	}
	if damage, damaged := p.log.DamageIn(o.Start, o.End); damaged && (at.end == nowhere || at.end > damage.First) {
		// Its copy, even a damaged one, may be the only one of what this one lacks.
		return failedRead(errcode.New(kerr.CorruptMessage, "%s is damaged on broker %d, and cannot be copied again from there", p.Name(), p.m.opts.NodeID))
	}
	if f.copying && at.generation != noGeneration {
		f.spoiled++
	}
	f.start, f.end, f.durable, f.copying = -1, -1, -1, false
	result := failedRead(errcode.New(kerr.OffsetOutOfRange, "the copy of %s on broker %d cannot be continued", p.Name(), f.id))
	result.start, result.instructions.startOver = o.Start, true
	return result
}

// offer needs mu.
func (p *Partition) offer(f *follower) feed {
	o, inSync := p.log.Offsets(), p.maybeInSync(f.id)
	offer := feed{
		readResult: quietRead(o),
		lead:       p.lead,
		upTo:       o.End,
		copying:    f.copying,
		throttled:  !inSync && p.settings().leaderThrottled.has(p.index),
	}
	if f.everCaughtUp {
		offer.caughtUp = f.caughtUp
	}
	// Whether it may join depends on more than this partition, so it is asked
	// at every fetch until it has.
	offer.again = !inSync
	offer.instructions = instructions{flushTo: p.flushDemanded(o), generation: p.generation.number}
	if f.durable >= 0 && f.durable < min(offer.instructions.flushTo, f.end) {
		offer.patience = 0
	}
	if f.copying && p.generation.sweeps > 0 {
		offer.upTo = 0
	}
	return offer
}

// stillGood reports whether a read from offset cannot have been overtaken by a
// change of leader or by purging.
func (p *Partition) stillGood(f *feed, offset batch.Offset) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	unpurged := f.copying && p.generation == generation{number: f.instructions.generation}
	return p.lead == f.lead && (offset >= p.state.PurgedOffset || unpurged)
}

// ageMs returns the longest that the records from offset on can have been here,
// or -1. Followers count their deadlines from that, not from the copying.
func (p *Partition) ageMs(offset batch.Offset, caughtUp time.Time) int64 {
	const precise = 100 * time.Millisecond
	ageMs := int64(-1)
	if !caughtUp.IsZero() {
		age := time.Since(caughtUp)
		if ageMs = age.Milliseconds(); age < precise {
			return ageMs
		}
	}
	for _, segment := range p.log.Summaries() {
		if segment.NextOffset <= offset {
			continue
		}
		if segmentAgeMs := max(p.m.opts.Clock.NowMs()-segment.FirstArrivalMs, 0); segment.FirstArrivalMs > 0 && (ageMs < 0 || segmentAgeMs < ageMs) {
			return segmentAgeMs
		}
		break
	}
	return ageMs
}
