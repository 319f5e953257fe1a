package txn

import (
	"errors"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/journal"
)

func TestAFullPartitionRefusesOnlyNewIDs(t *testing.T) {
	m := &machine{maxTimeoutMs: 1, transactions: map[string]*transaction{}}
	start := func(id int) error {
		m.spareIDs = []int64{int64(id)}
		_, err := m.initProducer(new(journal.Step), strconv.Itoa(id), 1, noProducer)
		return err
	}
	for id := range maxIDsPerPartition {
		if err := start(id); err != nil {
			t.Fatal(err)
		}
	}
	if fresh, known := start(maxIDsPerPartition), start(0); !errors.Is(fresh, kerr.PolicyViolation) || known != nil {
		t.Fatalf("a new id gets %v, and a known one %v", fresh, known)
	}
}
