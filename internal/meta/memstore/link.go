package memstore

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/winnow/winnow/internal/meta"
)

// Link is one node's connection to a Store, and a meta.Store itself. While it
// is cut, calls hang and updates are held back. Closing it is a crash: the
// node's leases are left to expire.
type Link struct {
	store  *Store
	closed chan struct{}
	close  sync.Once

	mu sync.Mutex
	// healed is nil unless the link is cut.
	healed      chan struct{}
	lostReplies int
}

// Connect returns a new link to s.
func (s *Store) Connect() *Link { return &Link{store: s, closed: make(chan struct{})} }

// Cut stops all traffic until Heal.
func (l *Link) Cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.healed == nil {
		l.healed = make(chan struct{})
	}
}

// Heal undoes Cut.
func (l *Link) Heal() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.healed != nil {
		close(l.healed)
		l.healed = nil
	}
}

// LoseReply makes the next write take effect and yet return an error.
func (l *Link) LoseReply() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lostReplies++
}

// pass waits until traffic flows.
func (l *Link) pass(ctx context.Context) error {
	l.mu.Lock()
	healed := l.healed
	l.mu.Unlock()
	if healed != nil {
		select {
		case <-healed:
		case <-l.closed:
		case <-ctx.Done():
		}
	}
	select {
	case <-l.closed:
		return errClosed
	default:
		return ctx.Err()
	}
}

func (l *Link) Follow(ctx context.Context, fn func(meta.Update) error) error {
	if err := l.pass(ctx); err != nil {
		return err
	}
	return l.store.Follow(ctx, func(u meta.Update) error {
		if err := l.pass(ctx); err != nil {
			return err
		}
		return fn(u)
	})
}

func (l *Link) Commit(ctx context.Context, txn meta.Txn) (meta.Revision, error) {
	if err := l.pass(ctx); err != nil {
		return 0, err
	}
	revision, err := l.store.Commit(ctx, txn)
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil && len(txn.Writes) > 0 && l.lostReplies > 0 {
		l.lostReplies--
		return 0, errors.New("the reply was lost")
	}
	return revision, err
}

func (l *Link) Grant(ctx context.Context, ttl time.Duration) (meta.LeaseID, time.Duration, error) {
	if err := l.pass(ctx); err != nil {
		return 0, 0, err
	}
	return l.store.Grant(ctx, ttl)
}

func (l *Link) Renew(ctx context.Context, id meta.LeaseID) error {
	if err := l.pass(ctx); err != nil {
		return err
	}
	return l.store.Renew(ctx, id)
}

func (l *Link) Revoke(ctx context.Context, id meta.LeaseID) error {
	if err := l.pass(ctx); err != nil {
		return err
	}
	return l.store.Revoke(ctx, id)
}

func (l *Link) Limits() meta.Limits { return l.store.Limits() }

func (l *Link) Close() error {
	l.close.Do(func() { close(l.closed) })
	return nil
}
