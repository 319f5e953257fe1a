package replica

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/errcode"
)

const (
	followerFetchVersion = fetchReplicaState
	// nudgeMethod ends a follower's waiting fetch, so that it can send another.
	nudgeMethod  = "replica.nudge"
	nudgeTimeout = time.Second

	minBackoff = 10 * time.Millisecond
	maxBackoff = 500 * time.Millisecond
)

// fetcher copies all the partitions that this broker follows from one leader,
// in one fetch session: a request names only those whose position has changed.
type fetcher struct {
	m      *Manager
	leader int32
	stop   context.CancelFunc
	// wake holds a token when touched has grown.
	wake chan struct{}

	mu      sync.Mutex
	members map[*Partition]bool
	touched map[*Partition]bool
	// waiting says that a request is out and has not been nudged.
	waiting bool

	// The rest belongs to the fetcher's goroutine.
	sessionID, sessionEpoch int32
	slots                   map[entryKey]*slot
	// pending are the slots to look at for the next request.
	pending []*slot
	buffer  []byte
}

// slot is one partition of a fetcher.
type slot struct {
	p *Partition
	// inSession says that the leader's session holds it, at sent.
	inSession bool
	sent      position
	pending   bool
	left      bool
	backoff   time.Duration
	retryAt   time.Time
}

func keyOf(p *Partition) entryKey { return entryKey{id: p.topic.id, index: p.index} }

// startFetching adds p to the fetcher of a leader, which it starts if need be.
func (m *Manager) startFetching(p *Partition, leader int32) *fetcher {
	m.mu.Lock()
	defer m.mu.Unlock()
	f := m.fetchers[leader]
	if f == nil {
		ctx, stop := context.WithCancel(m.running)
		f = &fetcher{
			m: m, leader: leader, stop: stop, wake: make(chan struct{}, 1),
			members: map[*Partition]bool{}, touched: map[*Partition]bool{}, slots: map[entryKey]*slot{},
		}
		m.fetchers[leader] = f
		m.work.Go(func() { f.run(ctx) })
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.members[p] = true
	return f
}

// stopFetching removes p from f, and ends f with its last partition.
func (m *Manager) stopFetching(p *Partition, f *fetcher) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.members, p)
	f.touched[p] = true
	if len(f.members) == 0 {
		delete(m.fetchers, f.leader)
		f.stop()
	}
}

// touch has p's position sent to the leader without waiting out a long poll.
func (f *fetcher) touch(p *Partition) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.touched[p] = true
	select {
	case f.wake <- struct{}{}:
	default:
	}
	if f.waiting {
		f.waiting = false
		f.m.work.Go(f.nudge)
	}
}

func (f *fetcher) nudge() {
	ctx, cancel := context.WithTimeout(f.m.running, nudgeTimeout)
	defer cancel()
	// If this fails, the fetch ends by itself a little later.
	_ = f.m.opts.Peers.Call(ctx, f.leader, nudgeMethod, f.m.opts.NodeID, nil)
}

func (m *Manager) serveNudge(_ context.Context, follower int32) (struct{}, error) {
	m.sessions.nudge(follower)
	return struct{}{}, nil
}

func (f *fetcher) run(ctx context.Context) {
	var backoff time.Duration
	for ctx.Err() == nil {
		f.collectTouched()
		err := f.round(ctx)
		if err == nil {
			backoff = 0
			continue
		}
		if backoff == maxBackoff && ctx.Err() == nil {
			f.m.events.warnFollow.Do(func() { f.m.opts.Logger.Warn("cannot fetch from a leader", "leader", f.leader, "error", err) })
		}
		f.resetSession()
		backoff = longer(backoff)
		sleep(ctx, backoff)
	}
}

func longer(backoff time.Duration) time.Duration { return min(max(2*backoff, minBackoff), maxBackoff) }

func (f *fetcher) collectTouched() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for p := range f.touched {
		s := f.slots[keyOf(p)]
		if !f.members[p] && (s == nil || s.p != p) {
			continue
		}
		if s == nil {
			s = &slot{}
			f.slots[keyOf(p)] = s
		}
		s.p, s.left, s.backoff, s.retryAt = p, !f.members[p], 0, time.Time{}
		f.review(s)
	}
	clear(f.touched)
	f.waiting = f.sessionID != 0
}

func (f *fetcher) review(s *slot) {
	if !s.pending {
		s.pending = true
		f.pending = append(f.pending, s)
	}
}

func (f *fetcher) resetSession() {
	f.sessionID, f.sessionEpoch = 0, openingEpoch
	for _, s := range f.slots {
		s.inSession = false
		f.review(s)
	}
}

// round makes one fetch and takes in the answer.
func (f *fetcher) round(ctx context.Context) error {
	req, wait := f.nextRequest()
	if f.sessionID == 0 && len(req.Topics) == 0 {
		select {
		case <-f.wake:
		case <-time.After(wait):
		case <-ctx.Done():
		}
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, wait+f.m.limits.Load().followerTimeout)
	defer cancel()
	answer, err := f.m.opts.Peers.RequestInto(ctx, f.leader, req, &f.buffer)
	f.mu.Lock()
	f.waiting = false
	f.mu.Unlock()
	if err != nil {
		return err
	}
	resp := answer.(*kmsg.FetchResponse)
	if err := errcode.FromResponse(resp.ErrorCode, nil); err != nil {
		return err
	}
	f.receive(resp)
	if resp.SessionID == 0 {
		return kerr.FetchSessionIDNotFound
	}
	f.sessionID, f.sessionEpoch = resp.SessionID, successor(f.sessionEpoch)
	return nil
}

// nextRequest returns the changes to the session, and how long the leader may
// wait before a partition that is backing off wants to be asked for again.
func (f *fetcher) nextRequest() (*kmsg.FetchRequest, time.Duration) {
	limits, now := f.m.limits.Load(), time.Now()
	req := kmsg.NewPtrFetchRequest()
	wait := limits.followerWait
	places := map[[16]byte]int{}
	looking := f.pending
	f.pending = nil
	for _, s := range looking {
		s.pending = false
		at, delay := position{}, s.retryAt.Sub(now)
		if delay <= 0 && !s.left {
			at, delay = s.p.position(f)
		}
		id := s.p.topic.id
		switch {
		case s.left || delay > 0:
			if s.inSession {
				req.ForgottenTopics = append(req.ForgottenTopics, kmsg.FetchRequestForgottenTopic{TopicID: id, Partitions: []int32{s.p.index}})
				s.inSession = false
			}
			if s.left {
				delete(f.slots, keyOf(s.p))
			} else {
				wait = min(wait, delay)
				f.review(s)
			}
		case !s.inSession || at != s.sent:
			s.inSession, s.sent = true, at
			place, seen := places[id]
			if !seen {
				place = len(req.Topics)
				places[id] = place
				req.Topics = append(req.Topics, kmsg.FetchRequestTopic{TopicID: id})
			}
			req.Topics[place].Partitions = append(req.Topics[place].Partitions, at.encode(s.p.index, limits.followerPartitionBytes))
		}
	}
	req.Version, req.SessionID, req.SessionEpoch = followerFetchVersion, f.sessionID, f.sessionEpoch
	req.ReplicaState.ID, req.ReplicaState.Epoch = f.m.opts.NodeID, f.m.opts.Controller.Epoch()
	req.MinBytes, req.MaxBytes = 1, limits.followerResponseBytes
	if f.sessionID != 0 {
		req.MaxWaitMillis = int32(wait.Milliseconds() + 1)
	}
	return req, wait
}

// delivery is one partition's part of an answer. It may outlast its round, so it
// has its own copy of what it needs of the slot.
type delivery struct {
	slot   *slot
	p      *Partition
	sent   position
	answer *kmsg.FetchResponseTopicPartition

	chore chore
	err   error
}

func (d *delivery) folder() string { return d.p.log.Dir() }

var errStalled = errors.New("its disk does not answer")

func (f *fetcher) receive(resp *kmsg.FetchResponse) {
	var deliveries []*delivery
	for _, t := range resp.Topics {
		for i := range t.Partitions {
			s := f.slots[entryKey{id: t.TopicID, index: t.Partitions[i].Partition}]
			if s != nil && s.inSession {
				deliveries = append(deliveries, &delivery{slot: s, p: s.p, sent: s.sent, answer: &t.Partitions[i]})
			}
		}
	}
	done, undone := runByFolder(f.m.disks, deliveries, deliver, func([]*delivery) {})
	for _, d := range done {
		f.settle(d.slot, d.err)
	}
	for _, d := range undone {
		// The buffer may still be being written to the disk.
		f.buffer = nil
		f.settle(d.slot, errStalled)
	}
}

func deliver(deliveries []*delivery) {
	var slow []*delivery
	for _, d := range deliveries {
		if d.chore, d.err = d.p.receive(d.sent, d.answer); d.chore != nil {
			slow = append(slow, d)
		}
	}
	inParallel(slow, func(d *delivery) { d.err = d.chore() })
}

// settle notes how a partition's answer went.
func (f *fetcher) settle(s *slot, err error) {
	f.review(s)
	if err == nil {
		s.backoff = 0
		return
	}
	// Most errors pass as soon as both brokers have the same metadata.
	if s.backoff == maxBackoff {
		f.m.events.warnFollow.Do(func() {
			f.m.opts.Logger.Warn("cannot copy a partition", "partition", s.p.Name(), "leader", f.leader, "error", err)
		})
	}
	s.backoff = longer(s.backoff)
	s.retryAt = time.Now().Add(s.backoff)
}
