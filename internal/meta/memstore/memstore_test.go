package memstore_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/meta/memstore"
	"github.com/winnow/winnow/internal/meta/storetest"
)

func TestStoreThroughALink(t *testing.T) {
	storetest.Run(t, func(t *testing.T) meta.Store {
		store := memstore.New()
		t.Cleanup(func() { _ = store.Close() })
		return store.Connect()
	})
}

func TestCutLinkHoldsTrafficBackUntilHealed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memstore.New()
		link := store.Connect()
		seen := make(chan meta.Update, 2)
		go func() { _ = link.Follow(t.Context(), func(u meta.Update) error { seen <- u; return nil }) }()
		<-seen

		link.Cut()
		txn := meta.Txn{Writes: []meta.Entry{{Key: "a", Value: []byte("1")}}}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := link.Commit(ctx, txn); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("a commit over a cut link gave %v", err)
		}
		if _, err := store.Commit(t.Context(), txn); err != nil {
			t.Fatal(err)
		}
		if synctest.Wait(); len(seen) > 0 {
			t.Fatal("an update passed a cut link")
		}

		link.Heal()
		if u := <-seen; u.Revision != 1 {
			t.Fatalf("after healing came %+v, want the one write", u)
		}
	})
}
