package erase

import (
	"testing"

	"github.com/winnow/winnow/internal/journal"
	"github.com/winnow/winnow/internal/meta"
)

func FuzzStoredOrder(f *testing.F) {
	f.Add([]byte("order/a"), versioned(encodeJSON(&order{Receipt: Receipt{ID: "a", State: Pending}})))
	f.Add(pieceKey("a", 0), versioned(make([]byte, secretBytes+digestBytes)))
	f.Fuzz(func(t *testing.T, key, value []byte) {
		m := newMachine(func() *meta.Image { return new(meta.Image) })
		if m.Replay(journal.Entry{Record: journal.Record{Key: key, Value: value}}) != nil {
			return
		}
		for id, o := range m.orders {
			if (o.State == Pending) != (m.pending[id] != nil) {
				t.Errorf("order %q is %s", id, o.State)
			}
		}
		for id, pieces := range m.keys {
			if keys := m.keySet(id); len(pieces) > 0 && len(keys.Secret) != secretBytes {
				t.Errorf("accepted a secret of %d bytes", len(keys.Secret))
			}
		}
	})
}
