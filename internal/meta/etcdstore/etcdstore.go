// Package etcdstore is the metadata store of a cluster: a range of keys in etcd.
package etcdstore

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/winnow/winnow/internal/meta"
)

const (
	// loadTimeout bounds one attempt to read everything.
	loadTimeout = 5 * time.Second
	// A watch over the network asks for a sign of life every probeInterval, and
	// moves to another member after silenceLimit. A member that is frozen keeps
	// its connections open, and gRPC takes over ten seconds to notice.
	probeInterval = 500 * time.Millisecond
	silenceLimit  = 3 * probeInterval
)

// Store implements meta.Store.
type Store struct {
	client *clientv3.Client
	prefix string
}

// New keeps the metadata under prefix. Closing the Store closes client.
func New(client *clientv3.Client, prefix string) *Store {
	return &Store{client: client, prefix: prefix}
}

// barrier changes nothing, but goes through etcd's log, and so comes after every
// write that was acknowledged. A plain read need not: an etcd of one member
// that was killed answers reads before it has applied its last entries again.
// It deletes a key only if that does not exist, since it could be another's.
func (s *Store) barrier() clientv3.Op {
	key := s.prefix + "barrier"
	absent := clientv3.Compare(clientv3.CreateRevision(key), "=", 0)
	return clientv3.OpTxn([]clientv3.Cmp{absent}, []clientv3.Op{clientv3.OpDelete(key)}, nil)
}

func (s *Store) load(ctx context.Context) (*clientv3.GetResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	if _, err := s.client.Do(ctx, s.barrier()); err != nil {
		return nil, err
	}
	return s.client.Get(ctx, s.prefix, clientv3.WithPrefix())
}

func (s *Store) Follow(ctx context.Context, fn func(meta.Update) error) error {
	content, err := s.load(ctx)
	if err != nil {
		return err
	}
	update := meta.Update{Revision: meta.Revision(content.Header.Revision)}
	for _, kv := range content.Kvs {
		update.Entries = append(update.Entries, s.entry(kv, false))
	}
	if err := fn(update); err != nil {
		return err
	}
	for seen := update.Revision; ctx.Err() == nil; {
		err := s.watch(ctx, seen, func(u meta.Update) error {
			seen = u.Revision
			return fn(u)
		})
		if !errors.Is(err, errSilent) {
			return err
		}
	}
	return ctx.Err()
}

var errSilent = errors.New("the etcd member has gone silent")

func (s *Store) watch(ctx context.Context, after meta.Revision, fn func(meta.Update) error) error {
	ctx, cancel := context.WithCancelCause(clientv3.WithRequireLeader(ctx))
	watcher, alive := s.client.Watcher, func() {}
	if s.client.ActiveConnection() != nil {
		// A stream of its own, so that the next one can go to another member.
		watcher = clientv3.NewWatcher(s.client)
		defer func() { _ = watcher.Close() }() // It only reports how the stream ended.
		silence := time.AfterFunc(silenceLimit, func() { cancel(errSilent) })
		defer silence.Stop()
		alive = func() { silence.Reset(silenceLimit) }
	}
	defer cancel(nil)

	responses := watcher.Watch(ctx, s.prefix, clientv3.WithPrefix(), clientv3.WithRev(int64(after)+1), clientv3.WithCreatedNotify())
	if watcher != s.client.Watcher {
		go probe(ctx, watcher)
	}
	for response := range responses {
		alive()
		if err := response.Err(); err != nil && ctx.Err() == nil {
			return err
		}
		// Only a read through the quorum can tell a slow member from an etcd that
		// has lost its data, where this watch would wait for ever.
		if response.Created && meta.Revision(response.Header.Revision) < after {
			return errors.New("the etcd member is behind this node")
		}
		var update meta.Update
		for _, event := range response.Events {
			update.Revision = meta.Revision(event.Kv.ModRevision)
			update.Entries = append(update.Entries, s.entry(event.Kv, event.Type == mvccpb.DELETE))
		}
		if len(update.Entries) == 0 {
			continue
		}
		if err := fn(update); err != nil {
			return err
		}
	}
	if ctx.Err() == nil {
		return errors.New("the watch has ended")
	}
	return context.Cause(ctx)
}

func probe(ctx context.Context, watcher clientv3.Watcher) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(probeInterval):
			_ = watcher.RequestProgress(ctx) // A failure shows as silence.
		}
	}
}

func (s *Store) entry(kv *mvccpb.KeyValue, deleted bool) meta.Entry {
	entry := meta.Entry{Key: strings.TrimPrefix(string(kv.Key), s.prefix), Revision: meta.Revision(kv.ModRevision)}
	if !deleted {
		entry.Value = append([]byte{}, kv.Value...)
	}
	return entry
}

// ClusterID reads the cluster's id as one member knows it, which needs no
// quorum. It is empty until that member has seen the cluster founded.
func (s *Store) ClusterID(ctx context.Context) (string, error) {
	response, err := s.client.Get(ctx, s.prefix+meta.ClusterKey, clientv3.WithSerializable())
	if err != nil || len(response.Kvs) == 0 {
		return "", err
	}
	return meta.StoredClusterID([]meta.Entry{s.entry(response.Kvs[0], false)})
}

func (s *Store) Commit(ctx context.Context, txn meta.Txn) (meta.Revision, error) {
	guards := make([]clientv3.Cmp, len(txn.Guards))
	for i, guard := range txn.Guards {
		guards[i] = clientv3.Compare(clientv3.ModRevision(s.prefix+guard.Key), "=", int64(guard.Revision))
	}
	// With no operation at all, etcd would judge the guards without a quorum.
	ops := []clientv3.Op{s.barrier()}
	if len(txn.Writes) > 0 {
		ops = ops[:0]
	}
	for _, write := range txn.Writes {
		if write.Value == nil {
			ops = append(ops, clientv3.OpDelete(s.prefix+write.Key))
		} else {
			ops = append(ops, clientv3.OpPut(s.prefix+write.Key, string(write.Value), clientv3.WithLease(clientv3.LeaseID(write.Lease))))
		}
	}
	response, err := s.client.Txn(ctx).If(guards...).Then(ops...).Commit()
	if err != nil {
		return 0, translate(err)
	}
	if !response.Succeeded {
		return 0, meta.ErrConflict
	}
	return meta.Revision(response.Header.Revision), nil
}

func (s *Store) Grant(ctx context.Context, ttl time.Duration) (meta.LeaseID, time.Duration, error) {
	lease, err := s.client.Grant(ctx, int64((ttl+time.Second-1)/time.Second))
	if err != nil {
		return 0, 0, translate(err)
	}
	return meta.LeaseID(lease.ID), time.Duration(lease.TTL) * time.Second, nil
}

func (s *Store) Renew(ctx context.Context, lease meta.LeaseID) error {
	_, err := s.client.KeepAliveOnce(ctx, clientv3.LeaseID(lease))
	return translate(err)
}

func (s *Store) Revoke(ctx context.Context, lease meta.LeaseID) error {
	_, err := s.client.Revoke(ctx, clientv3.LeaseID(lease))
	if err = translate(err); errors.Is(err, meta.ErrLeaseEnded) {
		return nil
	}
	return err
}

func translate(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, rpctypes.ErrLeaseNotFound):
		return meta.ErrLeaseEnded
	case errors.Is(err, rpctypes.ErrNoSpace):
		return ErrNoSpace
	default:
		return fmt.Errorf("etcd: %w", err)
	}
}

func (s *Store) Limits() meta.Limits { return meta.ClusterLimits }

func (s *Store) Close() error {
	// A client without a connection reports its own cancellation.
	if err := s.client.Close(); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}
