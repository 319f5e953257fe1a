// Package memstore is a metadata store in memory. Package boltstore puts a
// file under it; tests and the simulation reach it through links that can be cut.
package memstore

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/winnow/winnow/internal/meta"
)

var errClosed = errors.New("the metadata store is closed")

// Store implements meta.Store.
type Store struct {
	limits meta.Limits
	// persist, if set, makes a change durable before anyone sees it.
	persist func(meta.Update) error
	closed  chan struct{}

	mu        sync.Mutex
	revision  meta.Revision
	entries   map[string]meta.Entry
	latest    *change
	leases    map[meta.LeaseID]*lease
	lastLease meta.LeaseID
}

// change is a link in the chain of updates. Each follower holds its own place,
// so history is kept exactly as long as someone has yet to see it.
type change struct {
	// ready is closed once update and next are set.
	ready  chan struct{}
	update meta.Update
	next   *change
}

type lease struct {
	ttl    time.Duration
	expiry *time.Timer // nil if the lease does not expire
}

// New returns an empty store that behaves like a cluster's: its leases expire
// and its transactions are small.
func New() *Store { return Restore(meta.Update{}, meta.ClusterLimits, nil) }

// Restore returns a store that holds content. If persist is not nil it gets
// every change first, and the store is taken to serve one process, whose
// leases need no renewal.
func Restore(content meta.Update, limits meta.Limits, persist func(meta.Update) error) *Store {
	s := &Store{
		limits:   limits,
		persist:  persist,
		closed:   make(chan struct{}),
		revision: content.Revision,
		entries:  make(map[string]meta.Entry, len(content.Entries)),
		latest:   &change{ready: make(chan struct{})},
		leases:   map[meta.LeaseID]*lease{},
	}
	for _, entry := range content.Entries {
		s.entries[entry.Key] = entry
	}
	return s
}

func (s *Store) Follow(ctx context.Context, fn func(meta.Update) error) error {
	s.mu.Lock()
	update := meta.Update{Revision: s.revision, Entries: slices.Collect(maps.Values(s.entries))}
	place := s.latest
	s.mu.Unlock()
	slices.SortFunc(update.Entries, byKey)
	for {
		if err := fn(update); err != nil {
			return err
		}
		select {
		case <-place.ready:
			update, place = place.update, place.next
		case <-ctx.Done():
			return ctx.Err()
		case <-s.closed:
			return errClosed
		}
	}
}

func byKey(a, b meta.Entry) int { return strings.Compare(a.Key, b.Key) }

func (s *Store) Commit(_ context.Context, txn meta.Txn) (meta.Revision, error) {
	if !s.limits.Allow(txn) {
		return 0, errors.New("the transaction is too large")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isClosed() {
		return 0, errClosed
	}
	for _, guard := range txn.Guards {
		if s.entries[guard.Key].Revision != guard.Revision {
			return 0, meta.ErrConflict
		}
	}
	var writes []meta.Entry
	for _, write := range txn.Writes {
		if write.Lease != 0 && s.leases[write.Lease] == nil {
			return 0, meta.ErrLeaseEnded
		}
		if _, exists := s.entries[write.Key]; exists || write.Value != nil {
			writes = append(writes, write)
		}
	}
	err := s.write(writes)
	return s.revision, err
}

// write takes ownership of entries. s.mu is held.
func (s *Store) write(entries []meta.Entry) error {
	if len(entries) == 0 {
		return nil
	}
	update := meta.Update{Revision: s.revision + 1, Entries: entries}
	for i := range entries {
		entries[i].Revision = update.Revision
	}
	if s.persist != nil {
		if err := s.persist(update); err != nil {
			return err
		}
	}
	s.revision = update.Revision
	for _, entry := range entries {
		if entry.Value == nil {
			delete(s.entries, entry.Key)
		} else {
			s.entries[entry.Key] = entry
		}
	}
	done := s.latest
	s.latest = &change{ready: make(chan struct{})}
	done.update, done.next = update, s.latest
	close(done.ready)
	return nil
}

func (s *Store) Grant(_ context.Context, ttl time.Duration) (meta.LeaseID, time.Duration, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isClosed() {
		return 0, 0, errClosed
	}
	s.lastLease++
	id, l := s.lastLease, &lease{}
	if s.persist == nil {
		l.ttl = ttl
		// Only persist can make a revocation fail.
		l.expiry = time.AfterFunc(ttl, func() { _ = s.Revoke(context.Background(), id) })
	}
	s.leases[id] = l
	return id, l.ttl, nil
}

func (s *Store) Renew(_ context.Context, id meta.LeaseID) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.leases[id]
	if l == nil || l.expiry != nil && !l.expiry.Stop() {
		return meta.ErrLeaseEnded
	}
	if l.expiry != nil {
		l.expiry.Reset(l.ttl)
	}
	return nil
}

func (s *Store) Revoke(_ context.Context, id meta.LeaseID) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.leases[id]
	if l == nil {
		return nil
	}
	l.stop()
	delete(s.leases, id)
	var deletions []meta.Entry
	for key, entry := range s.entries {
		if entry.Lease == id {
			deletions = append(deletions, meta.Entry{Key: key, Lease: id})
		}
	}
	slices.SortFunc(deletions, byKey)
	return s.write(deletions)
}

func (l *lease) stop() {
	if l.expiry != nil {
		l.expiry.Stop()
	}
}

func (s *Store) Limits() meta.Limits { return s.limits }

func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.isClosed() {
		close(s.closed)
	}
	for _, l := range s.leases {
		l.stop()
	}
	clear(s.leases)
	return nil
}

func (s *Store) isClosed() bool {
	select {
	case <-s.closed:
		return true
	default:
		return false
	}
}
