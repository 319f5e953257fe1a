package quorum

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/winnow/winnow/internal/meta"
)

// etcd ends a lease by the clock, even if it was itself stalled and could not
// have heard a renewal. A stall of the host that all nodes share would so end
// every session. The voters therefore grant leases for stallAllowance longer
// than was asked, and their leader ends each once it has been silent for its
// own time to live while the quorum was listening.
const (
	stallAllowance = time.Minute

	// Each such lease holds a key under leasesPrefix, which tells it from the
	// leases of other programs and of older versions.
	leasesKind   = "lease/"
	leasesPrefix = embeddedPrefix + leasesKind

	expiryInterval = 250 * time.Millisecond
	// stallThreshold is the time between two checks that counts as a stall.
	stallThreshold = expiryInterval + electionTimeout
	// grantSurveyTimeout leaves time for a grant within the shortest session.
	grantSurveyTimeout = 300 * time.Millisecond
)

func (s *store) Grant(ctx context.Context, ttl time.Duration) (meta.LeaseID, time.Duration, error) {
	if s.voters == nil || !s.voters.expireLeases(ctx) {
		return s.Store.Grant(ctx, ttl)
	}
	lease, granted, err := s.Store.Grant(ctx, ttl+stallAllowance)
	if err != nil {
		return 0, 0, err
	}
	mark := meta.Mark(fmt.Sprintf("%s%x", leasesKind, lease), lease)
	if _, err := s.Commit(ctx, meta.Txn{Writes: []meta.Entry{mark}}); err != nil {
		return 0, 0, err
	}
	return lease, granted - stallAllowance, nil
}

// expireLeases is false if a voter runs an older version, under whose lead a
// dead broker would keep a long lease to its end.
func (v *voters) expireLeases(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, grantSurveyTimeout)
	defer cancel()
	return !slices.ContainsFunc(v.survey(ctx), func(a answer) bool { return a.err == nil && !a.ExpiresLeases })
}

// leaseExpirer ends the leases that Grant lengthened. It is for one goroutine.
type leaseExpirer struct {
	client *clientv3.Client
	// lastCheck is when the quorum was last known to work, and listeningSince is
	// when it began to work without a stall.
	lastCheck, listeningSince time.Time
}

// run checks the leases whenever leads is true, until ctx ends.
func (e *leaseExpirer) run(ctx context.Context, leads func() bool, log *slog.Logger) {
	for ticks := time.Tick(expiryInterval); ; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
		if !leads() {
			continue
		}
		if err := e.check(ctx); err != nil {
			log.Debug("cannot check the brokers' sessions", "cause", err)
		}
	}
}

func (e *leaseExpirer) check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	// The read is linearizable, so it is held up by whatever holds up renewals.
	marks, err := e.client.Get(ctx, leasesPrefix, clientv3.WithPrefix())
	if err != nil {
		return err
	}
	e.listening()
	for _, mark := range marks.Kvs {
		lease, err := e.client.TimeToLive(ctx, clientv3.LeaseID(mark.Lease))
		if err != nil {
			return err
		}
		ttl := time.Duration(lease.GrantedTTL)*time.Second - stallAllowance
		silent := time.Duration(lease.TTL)*time.Second < stallAllowance
		// A lease that has ended meanwhile has no time to live.
		if ttl <= 0 || !silent || e.listening() < ttl {
			continue
		}
		if _, err := e.client.Revoke(ctx, lease.ID); err != nil {
			return err
		}
	}
	return nil
}

// listening notes that the quorum works, and returns for how long it has.
func (e *leaseExpirer) listening() time.Duration {
	now := time.Now()
	if now.Sub(e.lastCheck) > stallThreshold {
		e.listeningSince = now
	}
	e.lastCheck = now
	return now.Sub(e.listeningSince)
}
