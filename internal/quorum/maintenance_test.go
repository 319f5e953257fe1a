package quorum

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.uber.org/zap"

	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/meta/etcdstore"
)

const smallQuota = 4 << 20

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startSmallEtcd(t *testing.T) (*etcdserver.EtcdServer, *etcdstore.Store) {
	c := embed.NewConfig()
	c.Dir, c.UnsafeNoFsync, c.QuotaBackendBytes = t.TempDir(), true, smallQuota
	c.TickMs, c.ElectionMs = 10, 100
	c.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	c.ListenPeerUrls, c.ListenClientUrls = nil, nil
	etcd, err := embed.StartEtcd(c)
	check(t, err)
	t.Cleanup(etcd.Close)
	<-etcd.Server.ReadyNotify()
	store := etcdstore.New(v3client.New(etcd.Server), embeddedPrefix)
	t.Cleanup(func() { check(t, store.Close()) })
	return etcd.Server, store
}

func write(ctx context.Context, store meta.Store, key string) error {
	_, err := store.Commit(ctx, meta.Txn{Writes: []meta.Entry{{Key: key, Value: make([]byte, 64<<10)}}})
	return err
}

// fill writes until etcd refuses.
func fill(t *testing.T, server *etcdserver.EtcdServer, store *etcdstore.Store, nextKey func() string) {
	var err error
	for err == nil {
		err = write(t.Context(), store, nextKey())
		server.Backend().ForceCommit() // The quota counts only what is committed.
	}
	full, statusErr := store.OutOfSpace(t.Context())
	if !errors.Is(err, meta.ErrNoSpace) || !full {
		t.Fatalf("the last write gave %v, and the alarm is %v (%v)", err, full, statusErr)
	}
}

func TestMemberThatIsFullOfHistoryMakesRoom(t *testing.T) {
	t.Parallel()
	server, store := startSmallEtcd(t)
	fill(t, server, store, func() string { return "same" })

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	running.Go(func() { maintain(ctx, server, slog.New(slog.DiscardHandler)) })
	for len(spaceAlarms(server)) > 0 && ctx.Err() == nil {
		time.Sleep(10 * time.Millisecond)
	}
	check(t, write(ctx, store, "new"))
	content, err := meta.ReadAll(ctx, store)
	check(t, err)
	if size := server.Backend().Size(); len(content.Entries) != 2 || size > smallQuota/4 {
		t.Fatalf("%d keys are left, in %d bytes", len(content.Entries), size)
	}
}

func TestMemberThatIsFullOfKeysSaysSo(t *testing.T) {
	t.Parallel()
	server, store := startSmallEtcd(t)
	var err error
	// At first it helps to pack the keys more tightly.
	for round := 0; round < 10 && err == nil; round++ {
		fill(t, server, store, rand.Text)
		err = makeRoom(t.Context(), server)
	}
	if err == nil || !strings.Contains(err.Error(), "still takes") || len(spaceAlarms(server)) == 0 {
		t.Fatalf("got %v, with the alarms %v", err, spaceAlarms(server))
	}
}
