package controller

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/meta"
)

// revokeTimeout is short because a lease that is not revoked expires anyway.
const revokeTimeout = 500 * time.Millisecond

// session is a lease that is being renewed.
type session struct {
	lease meta.LeaseID
	// ttl is zero for a lease that needs no renewal.
	ttl time.Duration
	// renewed is when the last renewal that succeeded was sent.
	renewed atomic.Pointer[time.Time]

	// ctx ends with the session.
	ctx context.Context
	end context.CancelFunc
}

// Join registers the broker, and from then on keeps it registered. Until Join
// returns, the image may show roles from the broker's previous life, which it
// must not act on. logEnd may be nil on a single node. The copies in losses are
// no longer trusted, however the broker stopped.
func (c *Controller) Join(ctx context.Context, logEnd LogEndFunc, losses ...meta.Loss) error {
	before := c.Image()
	s, err := c.register(ctx, losses)
	if err != nil {
		return err
	}
	c.running.Go(func() { c.stayRegistered(s) })
	c.running.Go(func() { c.runDuties(before, logEnd) })
	if !c.opts.SingleNode {
		c.running.Go(c.stockProducerIDs)
	}
	return nil
}

// Epoch is the epoch of this broker's registration, or zero before Join.
func (c *Controller) Epoch() int64 { return c.epoch.Load() }

// InSession reports whether the broker is registered and has heard from the
// metadata store within a session's length.
func (c *Controller) InSession() bool {
	s := c.session.Load()
	return s != nil && s.ctx.Err() == nil && (s.ttl == 0 || time.Since(*s.renewed.Load()) < s.ttl)
}

// register tries new sessions until one gets the broker registered.
func (c *Controller) register(ctx context.Context, losses []meta.Loss) (*session, error) {
	for wait := meta.NewWait(c.log, "waiting to register this broker"); ; {
		s, err := c.startSession(ctx)
		if err == nil {
			if err = c.enter(ctx, s, losses); err == nil {
				return s, nil
			}
			s.end()
		}
		if c.opts.SingleNode || errors.Is(err, errNodeIDTaken) || errors.Is(err, meta.ErrClosed) || !pause(ctx, retryPause) {
			return nil, fmt.Errorf("registering node %d: %w", c.opts.NodeID, err)
		}
		wait.Failed(err)
	}
}

func (c *Controller) stayRegistered(s *session) {
	for {
		// The lease ends, or else the image shows it gone or replaced.
		_, _ = c.watcher.Await(s.ctx, func(m *meta.Image) bool { return !s.holds(m.Broker(c.opts.NodeID)) })
		s.end()
		if c.ctx.Err() != nil || c.stopping.Load() {
			return
		}
		c.log.Warn("the session with the metadata store has lapsed; registering again")
		var err error
		if s, err = c.register(c.ctx, nil); err != nil {
			if c.ctx.Err() == nil {
				c.fail(err)
			}
			return
		}
	}
}

func (s *session) holds(b *meta.Broker) bool {
	return b != nil && b.State != meta.Down && b.Lease == s.lease
}

func (c *Controller) startSession(ctx context.Context) (*session, error) {
	timeout := time.Duration(config.BrokerSessionTimeoutMs.In(c.Layers())) * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	asked := time.Now()
	lease, ttl, err := c.opts.Store.Grant(ctx, timeout)
	if err != nil {
		return nil, err
	}
	s := &session{lease: lease, ttl: ttl}
	s.renewed.Store(&asked)
	s.ctx, s.end = context.WithCancel(c.ctx)
	c.running.Go(func() {
		s.renew(c.opts.Store)
		ctx, cancel := context.WithTimeout(context.Background(), revokeTimeout)
		defer cancel()
		if err := c.opts.Store.Revoke(ctx, lease); err != nil {
			c.log.Debug("leaving the session to expire", "cause", err)
		}
	})
	return s, nil
}

// renew returns when the session has ended.
func (s *session) renew(store meta.Store) {
	defer s.end()
	if s.ttl == 0 {
		<-s.ctx.Done()
		return
	}
	for wait := s.ttl / 5; pause(s.ctx, wait); {
		sent := time.Now()
		ctx, cancel := context.WithTimeout(s.ctx, s.ttl/3)
		err := store.Renew(ctx, s.lease)
		cancel()
		switch {
		case err == nil:
			s.renewed.Store(&sent)
			wait = s.ttl / 5
		case errors.Is(err, meta.ErrLeaseEnded):
			return
		default:
			wait = retryPause
		}
	}
}
