package etcdstore_test

import (
	"errors"
	"fmt"
	"net/url"
	"sync/atomic"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.uber.org/zap"

	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/meta/etcdstore"
	"github.com/winnow/winnow/internal/meta/storetest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startEtcd runs one member with etcd's default limits.
func startEtcd(t *testing.T) *embed.Etcd {
	c := embed.NewConfig()
	c.Dir, c.UnsafeNoFsync, c.EnableGRPCGateway = t.TempDir(), true, false
	c.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	c.ListenPeerUrls, c.ListenClientUrls = nil, []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}}
	etcd, err := embed.StartEtcd(c)
	check(t, err)
	t.Cleanup(etcd.Close)
	<-etcd.Server.ReadyNotify()
	return etcd
}

func connect(t *testing.T, etcd *embed.Etcd) *clientv3.Client {
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{etcd.Clients[0].Addr().String()}, Logger: zap.NewNop()})
	check(t, err)
	return client
}

func newStore(t *testing.T, client *clientv3.Client, prefix string) meta.Store {
	store := etcdstore.New(client, prefix)
	t.Cleanup(func() { check(t, store.Close()) })
	return store
}

// All the stores share one etcd, which also shows that prefixes keep them apart.
func TestStore(t *testing.T) {
	t.Parallel()
	etcd := startEtcd(t)
	var stores atomic.Int32
	for name, newClient := range map[string]func(*testing.T) *clientv3.Client{
		"in process":       func(*testing.T) *clientv3.Client { return v3client.New(etcd.Server) },
		"over the network": func(t *testing.T) *clientv3.Client { return connect(t, etcd) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			storetest.Run(t, func(t *testing.T) meta.Store {
				return newStore(t, newClient(t), fmt.Sprintf("/%d/", stores.Add(1)))
			})
		})
	}
}

func TestFollowGivesUpRatherThanSkipCompactedHistory(t *testing.T) {
	t.Parallel()
	client := connect(t, startEtcd(t))
	store := newStore(t, client, "/")
	err := store.Follow(t.Context(), func(u meta.Update) error {
		if len(u.Entries) > 0 {
			return fmt.Errorf("got %+v from a compacted history", u)
		}
		var last meta.Revision
		for _, key := range []string{"a", "b", "c"} {
			var err error
			last, err = store.Commit(t.Context(), meta.Txn{Writes: []meta.Entry{{Key: key, Value: []byte("1")}}})
			check(t, err)
		}
		_, err := client.Compact(t.Context(), int64(last))
		return err
	})
	if !errors.Is(err, rpctypes.ErrCompacted) {
		t.Fatalf("got %v, want the compaction reported", err)
	}
}

func TestLoadsAndBareGuardsGoThroughTheLogAndChangeNothing(t *testing.T) {
	t.Parallel()
	etcd := startEtcd(t)
	store := newStore(t, connect(t, etcd), "/")
	revision, err := store.Commit(t.Context(), meta.Txn{Writes: []meta.Entry{{Key: "a", Value: []byte("1")}}})
	check(t, err)
	loaded := errors.New("loaded")
	for name, read := range map[string]func() meta.Revision{
		"a load": func() (at meta.Revision) {
			if err := store.Follow(t.Context(), func(u meta.Update) error { at = u.Revision; return loaded }); !errors.Is(err, loaded) {
				t.Fatal(err)
			}
			return at
		},
		"a guard": func() meta.Revision {
			at, err := store.Commit(t.Context(), meta.Txn{Guards: []meta.Guard{{Key: "a", Revision: revision}}})
			check(t, err)
			return at
		},
	} {
		logged := etcd.Server.CommittedIndex()
		if at := read(); at != revision || etcd.Server.CommittedIndex() == logged {
			t.Errorf("%s saw revision %d of %d, and the log went from %d to %d", name, at, revision, logged, etcd.Server.CommittedIndex())
		}
	}
}

func TestOfPrefixesThatNestAndAreClaimedAtOnceOneIsRefused(t *testing.T) {
	t.Parallel()
	client := connect(t, startEtcd(t))
	defer func() { check(t, client.Close()) }()
	for round := range 30 {
		verdicts := make(chan error)
		for _, suffix := range []string{"/", "/a/b/"} {
			store := etcdstore.New(client, fmt.Sprint("/", round, suffix))
			go func() {
				err := meta.ErrConflict
				for errors.Is(err, meta.ErrConflict) {
					err = store.Claim(t.Context(), "")
				}
				verdicts <- err
			}()
		}
		first, second := <-verdicts, <-verdicts
		if (first == nil) == (second == nil) || !errors.Is(errors.Join(first, second), etcdstore.ErrBadPrefix) {
			t.Fatalf("the claims gave %v and %v", first, second)
		}
	}
}

func TestNewClusterWaitsForACopyThatHasBegun(t *testing.T) {
	t.Parallel()
	client := connect(t, startEtcd(t))
	defer func() { check(t, client.Close()) }()
	store := etcdstore.New(client, "/")
	check(t, store.Claim(t.Context(), "grown"))
	check(t, store.Claim(t.Context(), "grown"))
	if err := store.Claim(t.Context(), "other"); !errors.Is(err, meta.ErrForeignFolder) {
		t.Fatalf("a second copy gave %v", err)
	}
	if err := store.Claim(t.Context(), ""); err == nil || errors.Is(err, etcdstore.ErrBadPrefix) {
		t.Fatalf("a new cluster gave %v, want a reason to wait", err)
	}
	_, err := client.Put(t.Context(), "/"+meta.ClusterKey, `1:{"id":"grown"}`)
	check(t, err)
	check(t, store.Claim(t.Context(), ""))
}
