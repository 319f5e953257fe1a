package replica

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/errcode"
)

const (
	// recheckDelay is how soon a partition that may not fetch is asked again.
	recheckDelay = 200 * time.Millisecond
	// nowhere is the offset that a damaged copy fetches from, to be refused.
	nowhere batch.Offset = -1
)

// following is the state of one leader epoch on a follower. The partition's mu
// guards it.
type following struct {
	fetcher *fetcher
	// generation is the leader's purge generation when this copy began from
	// nothing. It is forgotten with the epoch, and at a restart.
	generation int64
	purge      purgeRequest
	// garbled is set from an answer with a bad batch until one without.
	garbled bool
}

// followLeader begins following, or tells the leader of a change. It needs both locks.
func (p *Partition) followLeader() {
	if p.follow == nil {
		p.follow = &following{fetcher: p.m.startFetching(p, p.state.Leader), generation: noGeneration}
	}
	p.follow.fetcher.touch(p)
}

// position returns what to tell the leader, or else how long to wait first.
func (p *Partition) position(from *fetcher) (position, time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	self := p.m.opts.NodeID
	if p.follow == nil || p.follow.fetcher != from || p.repair == reporting || p.m.disks.isStalled(p.log.Dir()) {
		return position{}, recheckDelay
	}
	o := p.log.Offsets()
	at := position{
		leaderEpoch: p.state.LeaderEpoch, lastEpoch: noEpoch, start: o.Start, end: o.End, durable: o.Durable,
		generation: p.follow.generation, partitionEpoch: -1, purge: p.follow.purge, garbled: p.follow.garbled,
	}
	if p.repair == condemned {
		at.end = nowhere
		return at, 0
	}
	if o.Start < o.End {
		at.lastEpoch = p.log.EpochAt(o.End - 1)
	} else {
		at.blank = len(p.log.Producers()) == 0
	}
	if p.state.InSync(self) {
		return at, 0
	}
	at.partitionEpoch = p.state.PartitionEpoch
	// A new copy must not take back from the leader what this broker has
	// already confirmed as erased.
	if o.End < p.m.opts.ErasedBelow(p.m.image.Load(), p.topic.id, p.index, self, p.state.Leader) {
		return at, recheckDelay
	}
	if p.settings().followerThrottled.has(p.index) {
		return at, p.m.followerThrottle.delay(p.m.limits.Load().followerRate)
	}
	return at, 0
}

// chore is slow work that a leader's answer calls for. A fetcher does those of
// all its partitions side by side.
type chore func() error

// receive takes in the leader's answer to a fetch made at a position.
func (p *Partition) receive(at position, answer *kmsg.FetchResponseTopicPartition) (chore, error) {
	in, leaderStart := decodeInstructions(&answer.UnknownTags), batch.Offset(answer.LogStartOffset)
	if in.startOver {
		return p.whileAt(at, func() error { return p.startOver(leaderStart) }), nil
	}
	if err := errcode.FromResponse(answer.ErrorCode, nil); err != nil {
		return nil, err
	}
	if d := answer.DivergingEpoch; d.EndOffset >= 0 {
		return p.whileAt(at, func() error { return p.truncate(batch.Epoch(d.Epoch), batch.Offset(d.EndOffset)) }), nil
	}
	err := p.whileAt(at, func() error { return p.copy(at, answer.RecordBatches, batch.Offset(answer.HighWatermark), in) })()
	if err != nil {
		return nil, err
	}
	o := p.log.Offsets()
	if o.Start >= leaderStart && o.Durable >= min(in.flushTo, o.End) {
		return nil, nil
	}
	at.end = o.End
	return p.whileAt(at, func() error { return p.catchUp(leaderStart, in.flushTo) }), nil
}

// whileAt returns a chore that does change under writeMu, unless the role or
// the log is no longer what the leader was answering.
func (p *Partition) whileAt(at position, change func() error) chore {
	return func() error {
		p.writeMu.Lock()
		defer p.writeMu.Unlock()
		p.mu.Lock()
		current := p.follow != nil && p.state.LeaderEpoch == at.leaderEpoch && (at.end == nowhere || at.end == p.log.Offsets().End)
		p.mu.Unlock()
		if !current {
			return nil
		}
		err := change()
		p.mu.Lock()
		defer p.mu.Unlock()
		p.notifyAll()
		return err
	}
}

func (p *Partition) copy(at position, batches []byte, highWatermark batch.Offset, in instructions) error {
	var err error
	if len(batches) > 0 {
		err = p.store(at, batches, in)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	// Only a failure of this broker's disk says nothing about the leader's.
	if p.follow.garbled = err != nil && errcode.Kind(err) != kerr.KafkaStorageError; err != nil {
		return err
	}
	o := p.log.SetHighWatermark(max(highWatermark, p.log.Offsets().HighWatermark))
	if len(batches) > 0 {
		p.scheduleFlush(o)
	}
	return nil
}

func (p *Partition) store(at position, batches []byte, in instructions) error {
	first, err := batch.Parse(batches)
	if err != nil {
		return err
	}
	if first.BaseOffset() < at.end && at.start == at.end {
		// The leader's log starts inside this batch.
		if err := p.log.ResetTo(at.end); err != nil {
			return err
		}
	}
	p.mu.Lock()
	if at.blank {
		p.follow.generation = in.generation
	}
	throttled := !p.state.InSync(p.m.opts.NodeID) && p.settings().followerThrottled.has(p.index)
	p.mu.Unlock()
	if throttled {
		p.m.followerThrottle.charge(len(batches))
	}
	var arrivedAfterMs int64
	if in.ageMs >= 0 {
		arrivedAfterMs = p.m.opts.Clock.NowMs() - in.ageMs
	}
	p.traffic.replicationBytesIn.Add(uint64(len(batches)))
	return p.log.Replicate(batches, arrivedAfterMs)
}

// catchUp deletes and fsyncs as far as the leader has asked.
func (p *Partition) catchUp(leaderStart, flushTo batch.Offset) error {
	if o := p.log.Offsets(); o.Start < leaderStart {
		if err := p.log.AdvanceStart(min(leaderStart, o.End)); err != nil {
			return err
		}
	}
	return p.log.Sync(flushTo)
}

// truncate cuts off what this log holds beyond the leader's end of an epoch. It
// may take several rounds, an epoch at a time, to reach what both agree on.
func (p *Partition) truncate(epoch batch.Epoch, leaderEnd batch.Offset) error {
	o := p.log.Offsets()
	keep := o.Start
	if _, ownEnd := p.log.EndOfEpoch(epoch); ownEnd >= 0 {
		keep = min(ownEnd, leaderEnd)
	}
	if keep < o.HighWatermark && keep > o.Start {
		p.m.opts.Logger.Warn("the leader lacks committed records, which this replica now drops too",
			"partition", p.Name(), "from", keep, "to", o.HighWatermark)
	}
	p.logRoutine("dropping records that the leader does not have", "from", keep, "to", o.End)
	p.m.events.truncations.Add(1)
	return p.log.TruncateTo(keep)
}

func (p *Partition) startOver(start batch.Offset) error {
	p.logRoutine("the leader cannot continue this copy; making a new one", "from", start)
	p.m.events.copiesRestarted.Add(1)
	p.mu.Lock()
	p.follow.generation = noGeneration
	p.mu.Unlock()
	if err := p.log.ResetTo(start); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.repair == condemned {
		p.repair = intact
	}
	return nil
}
