// Package meta holds what every broker must agree on: brokers, topics,
// leaders, in-sync sets and settings.
//
// A Store keeps it as keys and values. A Watcher turns the store into a
// sequence of immutable Images. A change is made on a Draft of the latest
// image, and commits only if no other change came first, so every decision is
// a function of one consistent image.
package meta

import (
	"context"
	"errors"
	"time"
)

// Revision numbers the states of a store. It rises with every write.
type Revision int64

// LeaseID names a lease. Zero is no lease.
type LeaseID int64

// Entry is a key and its value. A nil Value is a deletion.
type Entry struct {
	Key   string
	Value []byte
	// Lease, in a write, makes the key vanish when that lease ends.
	Lease LeaseID
	// Revision, in an Update, is when the key was written.
	Revision Revision
}

// Guard requires that a key was last written at Revision, or, for zero, that
// it does not exist.
type Guard struct {
	Key      string
	Revision Revision
}

// Txn writes distinct keys at one revision, if all its guards hold.
type Txn struct {
	Guards []Guard
	Writes []Entry
}

// Update carries a store's content, or a change to it, up to Revision.
type Update struct {
	Revision Revision
	Entries  []Entry
}

// Limits bounds the writes of one transaction.
type Limits struct {
	Keys  int
	Bytes int
}

// Allow reports whether txn is within the limits.
func (l Limits) Allow(txn Txn) bool {
	size := 0
	for _, write := range txn.Writes {
		size += len(write.Key) + len(write.Value)
	}
	return len(txn.Writes) <= l.Keys && size <= l.Bytes
}

// ClusterLimits fits a transaction into what etcd takes by default: 128
// operations and 1.5 MiB.
var ClusterLimits = Limits{Keys: 128, Bytes: 1400 << 10}

var (
	// ErrConflict means that a guard did not hold and nothing was written.
	ErrConflict = errors.New("the metadata changed meanwhile")
	// ErrLeaseEnded means that a lease has expired or was revoked.
	ErrLeaseEnded = errors.New("the lease has ended")
	// ErrNoSpace means that the store refuses writes and leases until room is made.
	ErrNoSpace = errors.New("the metadata store is full")
)

// Store is a linearizable key-value store with leases. Package storetest holds
// the tests that every implementation passes.
type Store interface {
	// Follow calls fn with the whole content, sorted by key, and then with each
	// change in order, until ctx ends, fn fails or the store loses track.
	// A transaction is never split between calls. It returns a non-nil error.
	Follow(ctx context.Context, fn func(Update) error) error

	// Commit applies txn and returns the store's revision. After any error but
	// ErrConflict and ErrLeaseEnded the transaction may still take effect.
	Commit(ctx context.Context, txn Txn) (Revision, error)

	// Grant starts a lease and returns how long it lasts between renewals:
	// at least ttl, or zero if it lasts until the store is closed.
	Grant(ctx context.Context, ttl time.Duration) (LeaseID, time.Duration, error)
	Renew(ctx context.Context, lease LeaseID) error
	// Revoke ends a lease and deletes its keys. An ended lease is no error.
	Revoke(ctx context.Context, lease LeaseID) error

	Limits() Limits
	Close() error
}

// ReadAll returns the content of a store, sorted by key.
func ReadAll(ctx context.Context, store Store) (Update, error) {
	var content Update
	done := errors.New("done")
	err := store.Follow(ctx, func(u Update) error {
		content = u
		return done
	})
	if !errors.Is(err, done) {
		return Update{}, err
	}
	return content, nil
}
