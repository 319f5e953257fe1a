package metrics

import (
	"sync"

	"github.com/winnow/winnow/internal/replica"
)

// traffic holds the counters that emit names, in that order.
type traffic [5]uint64

func trafficOf(t replica.Traffic) traffic {
	return traffic{t.RecordsIn, t.BytesIn, t.BytesOut, t.ExpiredOnArrival, t.NullText}
}

func (t traffic) emit(out *sink) {
	out.counter("topic_produced_records_total", "Records written by producers.", float64(t[0]))
	out.counter("topic_produced_bytes_total", "Bytes written by producers.", float64(t[1]))
	out.counter("topic_consumed_bytes_total", "Bytes sent to consumers.", float64(t[2]))
	out.counter("topic_expired_on_arrival_records_total", "Records that were past retention.ms when they were written.", float64(t[3]))
	out.counter("topic_null_text_records_total", "Values that are the text null, where a tombstone was probably meant.", float64(t[4]))
}

type replicaKey struct {
	topic     string
	partition int32
}

// ledger keeps a topic's counters from falling when one of its replicas moves
// away, which Prometheus would take for a reset and then for a burst. Its lock
// is held from reading the replicas to the update, so readings come in order.
type ledger struct {
	sync.Mutex
	last   map[replicaKey]traffic
	totals map[string]traffic
}

// update adds what each replica has counted since the last readings, and returns
// the totals of the topics that still have one here.
func (l *ledger) update(readings map[replicaKey]traffic) map[string]traffic {
	totals := map[string]traffic{}
	for key, reading := range readings {
		total, seen := totals[key.topic]
		if !seen {
			total = l.totals[key.topic]
		}
		for i, count := range reading {
			total[i] += count
			// A lower count is that of a replica that has left and come back.
			if before := l.last[key][i]; before <= count {
				total[i] -= before
			}
		}
		totals[key.topic] = total
	}
	l.last, l.totals = readings, totals
	return totals
}
