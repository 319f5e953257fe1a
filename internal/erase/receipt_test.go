package erase

import (
	"slices"
	"testing"

	"github.com/winnow/winnow/internal/journal"
)

func TestAStoredReceiptWithAnUnregisteredBrokerReadsAsIncomplete(t *testing.T) {
	const stored = `{"id":"a","state":"complete","topics":["t"],"requested_by":"User:ann","requested_at":"2026-01-01T00:00:00Z",
		"completed_at":"2026-01-02T00:00:00Z","keys":1,"keys_found":1,"records_removed":0,"tombstones":0,"missing_brokers":null,
		"partitions":[{"topic":"t","topic_id":"AAAAAAAAAAAAAAAAAAAAAQ","partition":0,"fence":3,"records":2,"tombstones":0,"replicas":[
			{"broker":1,"state":"erased","confirmed_at":"2026-01-01T00:00:01Z"},
			{"broker":2,"state":"unregistered","confirmed_at":"2026-01-02T00:00:00Z"}]}],"confirmed":true}`
	m := newMachine(nil)
	err := m.Replay(journal.Entry{Record: journal.Record{Key: []byte("order/a"), Value: versioned([]byte(stored))}})
	page := m.receipts(Query{State: Incomplete})
	if err != nil || len(page) != 1 {
		t.Fatalf("got %+v and %v", page, err)
	}
	r := page[0]
	confirmed, total := r.Progress()
	if r.State != Incomplete || !slices.Equal(r.UncheckedBrokers, []int32{2}) || r.RecordsRemoved != 2 ||
		r.Partitions[0].Replicas[1].ConfirmedAt != nil || confirmed != 1 || total != 2 {
		t.Errorf("the receipt is %+v", r)
	}
}
