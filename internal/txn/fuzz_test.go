package txn

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/journal"
)

func FuzzStoredTransaction(f *testing.F) {
	value := kmsg.NewTxnMetadataValue()
	value.Version, value.State, value.Topics = valueVersion, stateOngoing, []kmsg.TxnMetadataValueTopic{{Topic: "a", Partitions: []int32{1, 0}}}
	f.Add(recordKey("till"), value.AppendTo(nil))
	f.Fuzz(func(t *testing.T, key, value []byte) {
		m := &machine{transactions: map[string]*transaction{}}
		if m.Replay(journal.Entry{Record: journal.Record{Key: key, Value: value}}) != nil {
			return
		}
		for id, loaded := range m.transactions {
			if n := len(loaded.sortedPartitions()); loaded.id != id || n > len(value)/4 {
				t.Errorf("%d bytes gave %q with %d partitions", len(value), loaded.id, n)
			}
		}
	})
}
