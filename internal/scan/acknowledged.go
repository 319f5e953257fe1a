package scan

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Acknowledged returns a Source that does not stop at an open transaction: it goes
// on to the high watermark, without that transaction's records. It suits a reader
// of state, and not one that will resume where it stopped. It is for one goroutine.
//
// Brokers give no list of open transactions, so beyond the last stable offset it
// reads everything, and looks ahead for the markers.
func (k *Kafka) Acknowledged() Source { return &acknowledged{kafka: k} }

type acknowledged struct {
	kafka *Kafka
	// markers are those of one partition, in the offsets from from up to to, by producer.
	partition int32
	from, to  int64
	markers   map[int64][]marker
}

type marker struct {
	offset int64
	commit bool
}

func (a *acknowledged) Read(ctx context.Context, partition int32, from int64) (Page, error) {
	stable, err := a.kafka.readAt(ctx, partition, from, readCommitted)
	if from = max(from, stable.Start); err != nil || from < stable.lastStable || from >= stable.highWatermark {
		stable.End = stable.highWatermark
		return stable.Page, err
	}
	page, err := a.kafka.readAt(ctx, partition, from, readUncommitted)
	if err != nil {
		return Page{}, err
	}
	lastStable, err := a.lookAhead(ctx, partition, from)
	if err != nil {
		return Page{}, err
	}
	if lastStable > from {
		// The transaction has ended meanwhile, and cleaning may have begun on its records.
		return Page{Next: from, Start: page.Start, End: page.End}, nil
	}
	var committed []Record
	for i, raw := range page.raw {
		if !raw.Attrs.IsControl() && (!raw.Attrs.IsTransactional() || a.committed(raw)) {
			committed = append(committed, page.Records[i])
		}
	}
	page.Records = committed
	return page.Page, nil
}

// lookAhead collects the markers from an offset up to the present high watermark,
// and returns the last stable offset as it is afterwards.
func (a *acknowledged) lookAhead(ctx context.Context, partition int32, from int64) (lastStable int64, err error) {
	if a.markers == nil || partition != a.partition || from < a.from || from > a.to {
		a.partition, a.from, a.to, a.markers = partition, from, from, map[int64][]marker{}
	}
	for end := int64(-1); end < 0 || a.to < end; {
		page, err := a.kafka.readAt(ctx, partition, a.to, readUncommitted)
		if err != nil {
			return 0, err
		}
		for _, raw := range page.raw {
			var key kmsg.ControlRecordKey
			if raw.Attrs.IsControl() && key.ReadFrom(raw.Key) == nil {
				a.markers[raw.ProducerID] = append(a.markers[raw.ProducerID], marker{raw.Offset, key.Type == kmsg.ControlRecordKeyTypeCommit})
			}
		}
		if end < 0 {
			end = page.End
		}
		a.to, lastStable = page.Next, page.lastStable
	}
	return lastStable, nil
}

// committed goes by the producer's next marker. With none, the transaction is open.
func (a *acknowledged) committed(record *kgo.Record) bool {
	markers := a.markers[record.ProducerID]
	i, _ := slices.BinarySearchFunc(markers, record.Offset, func(m marker, offset int64) int { return cmp.Compare(m.offset, offset) })
	return i < len(markers) && markers[i].commit
}
