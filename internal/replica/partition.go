package replica

import (
	"context"
	"math"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/cleaner"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/storage"
)

const (
	// anyEpoch, as a caller's leader epoch, turns the check off.
	anyEpoch batch.Epoch = -1
	noEpoch  batch.Epoch = -1

	maxOffset batch.Offset = math.MaxInt64
)

// Partition is this broker's replica of one partition. It is safe for
// concurrent use.
type Partition struct {
	m       *Manager
	topic   *topic
	index   int32
	log     *storage.Log
	traffic trafficCounters
	// removed is set, under both locks, when the replica goes for good.
	removed atomic.Bool

	// writeMu is held while the end of the log changes and while the role
	// does, so nothing is written under a role that has ended. It guards guards.
	writeMu sync.Mutex
	guards  []*transactionGuard

	// mu guards the rest, and is never held across a write or an fsync.
	// Changing lead or follow takes both locks.
	mu    sync.Mutex
	state *meta.Partition
	// At most one of lead and follow is set.
	lead   *leadership
	follow *following
	// fault is the disk error that keeps the partition from taking its role.
	fault error

	// returning is set from the time a replica comes back until it is seen to
	// owe no erasure.
	returning  bool
	repair     repairState
	flush      flushState
	generation generation
	cleaning   *cleaner.Handle
	// changed, if anyone waits, is closed at the next change.
	changed  chan struct{}
	watchers []*fetchEntry
}

func newPartition(m *Manager, t *topic, index int32, log *storage.Log, state *meta.Partition) *Partition {
	p := &Partition{m: m, topic: t, index: index, log: log, state: state, returning: true}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cleaning = m.opts.Cleaner.Add(p.Name(), cleanable{p})
	p.cleaning.DeletedBelow(state.StartOffset, true)
	if log.LostData() && len(state.Replicas) > 1 {
		p.reportDamage()
	}
	return p
}

// Offsets are the landmarks of a log, in rising order.
type Offsets struct{ Start, LastStable, HighWatermark, End batch.Offset }

func (p *Partition) Offsets() Offsets {
	o := p.log.Offsets()
	return Offsets{Start: o.Start, LastStable: o.LastStable, HighWatermark: o.HighWatermark, End: o.End}
}

func (p *Partition) Name() meta.TopicPartition {
	return meta.TopicPartition{Topic: p.topic.name, Partition: p.index}
}

func (p *Partition) TopicID() meta.TopicID { return p.topic.id }

// Settings returns the topic's effective settings.
func (p *Partition) Settings() config.Topic { return p.settings().Topic }

func (p *Partition) settings() *topicSettings { return p.topic.settings.Load() }

// Log returns the log, for reading.
func (p *Partition) Log() *storage.Log { return p.log }

// Leadership returns the leader epoch, and whether this broker leads in it.
func (p *Partition) Leadership() (epoch batch.Epoch, leading bool) {
	r := p.role()
	return r.epoch, r.leading
}

// leaderAt returns the leadership if this broker leads and the caller's idea of
// the epoch is right. It needs mu.
func (p *Partition) leaderAt(current batch.Epoch) (*leadership, error) {
	switch epoch := p.state.LeaderEpoch; {
	case p.removed.Load():
		return nil, p.errNotLeader()
	case p.fault != nil:
		return nil, errcode.New(kerr.KafkaStorageError, "%s is offline: %w", p.Name(), p.fault)
	case current >= 0 && current < epoch:
		return nil, errcode.New(kerr.FencedLeaderEpoch, "%s is in leader epoch %d, past %d", p.Name(), epoch, current)
	case current > epoch:
		return nil, errcode.New(kerr.UnknownLeaderEpoch, "%s is in leader epoch %d here, not yet %d", p.Name(), epoch, current)
	case p.lead == nil:
		return nil, p.errNotLeader()
	}
	return p.lead, nil
}

func (p *Partition) errNotLeader() error {
	return errcode.New(kerr.NotLeaderForPartition, "broker %d does not lead %s", p.m.opts.NodeID, p.Name())
}

// WaitCommitted waits until the high watermark reaches end. It fails if the
// leadership of epoch ends first, or if too few replicas are in sync.
func (p *Partition) WaitCommitted(ctx context.Context, end batch.Offset, epoch batch.Epoch) error {
	p.mu.Lock()
	lead := p.lead
	if lead == nil || lead.epoch != epoch {
		p.mu.Unlock()
		return p.errNotLeader()
	}
	ack := acknowledgement{p: p, lead: lead, end: end, committed: true, flushFailures: p.flush.failures}
	p.mu.Unlock()
	return p.wait(ctx, ack.outcome)
}

// WaitStable waits until the last stable offset reaches end. It fails if the
// leadership of epoch ends first.
func (p *Partition) WaitStable(ctx context.Context, end batch.Offset, epoch batch.Epoch) error {
	return p.wait(ctx, func() (bool, error) {
		if p.lead == nil || p.lead.epoch != epoch {
			return true, p.errNotLeader()
		}
		return p.log.Offsets().LastStable >= end, nil
	})
}

// WaitUntil waits, in any role, until reached says so or the replica is
// removed. reached must not call the partition.
func (p *Partition) WaitUntil(ctx context.Context, reached func(Offsets) bool) error {
	return p.wait(ctx, func() (bool, error) {
		if p.removed.Load() {
			return true, errcode.New(kerr.NotLeaderForPartition, "broker %d no longer holds %s", p.m.opts.NodeID, p.Name())
		}
		return reached(p.Offsets()), nil
	})
}

// wait calls outcome, under mu, after every change until it is done.
func (p *Partition) wait(ctx context.Context, outcome func() (done bool, err error)) error {
	for {
		p.mu.Lock()
		if done, err := outcome(); done {
			p.mu.Unlock()
			return err
		}
		if p.changed == nil {
			p.changed = make(chan struct{})
		}
		changed := p.changed
		p.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// notifyAll wakes everyone who waits on the partition. It needs mu, as do the
// narrower forms below.
func (p *Partition) notifyAll() {
	p.notifyWaiters()
	p.cleaning.Touch()
	for _, e := range p.watchers {
		e.touch()
	}
}

func (p *Partition) notifyFollowers() {
	for _, e := range p.watchers {
		if e.session.follower >= 0 {
			e.touch()
		}
	}
}

func (p *Partition) notifyWaiters() {
	if p.changed != nil {
		close(p.changed)
		p.changed = nil
	}
}

// owesErasure reports whether broker has an erase order to carry out here.
func (p *Partition) owesErasure(broker int32) bool {
	return p.m.opts.OwesErasure(p.m.image.Load(), p.topic.id, p.index, broker)
}

// checkErased refuses readers while this replica, having been away, may hold
// records that were erased meanwhile. It needs mu.
func (p *Partition) checkErased() error {
	if p.returning && p.owesErasure(p.m.opts.NodeID) {
		return errcode.New(kerr.NotLeaderForPartition, "broker %d must finish an erasure before it serves %s", p.m.opts.NodeID, p.Name())
	}
	p.returning = false
	return nil
}
