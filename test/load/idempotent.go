package load

import (
	"cmp"
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnow/winnow/test/harness"
)

// idempotent writes its round's number to every partition, with several
// requests in flight, and never gives up on one.
type idempotent struct {
	t       harness.T
	brokers *harness.Endpoint
	client  *kgo.Client
	stop    func()
	begun   atomic.Int64

	mu sync.Mutex
	// offsets holds, for each partition of the sequence, where each round went.
	offsets [Partitions][]int64
	err     error
}

func startIdempotent(t harness.T, brokers *harness.Endpoint, pace time.Duration) *idempotent {
	p := &idempotent{t: t, brokers: brokers, client: brokers.Client(producerOptions()...)}
	p.stop = Every(t, pace, func() {
		n := int(p.begun.Add(1) - 1)
		for partition := range int32(Partitions) {
			number := &kgo.Record{Topic: sequenceTopic, Partition: partition, Value: []byte(strconv.Itoa(n))}
			for _, r := range append(rowChanges(windowTopic, partition, n), number) {
				p.client.Produce(t.Context(), r, p.answered)
			}
		}
	})
	return p
}

func (p *idempotent) answered(r *kgo.Record, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.err = cmp.Or(p.err, err); r.Topic == sequenceTopic {
		p.offsets[r.Partition] = append(p.offsets[r.Partition], r.Offset)
	}
}

// acknowledged counts the rounds that every partition of the sequence has answered.
func (p *idempotent) acknowledged() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	rounds := len(p.offsets[0])
	for _, offsets := range p.offsets {
		rounds = min(rounds, len(offsets))
	}
	return int64(rounds)
}

func (p *idempotent) finish() {
	p.t.Helper()
	p.stop()
	ctx, cancel := context.WithTimeout(p.t.Context(), harness.Patience)
	defer cancel()
	harness.Check(p.t, p.client.Flush(ctx))
	p.mu.Lock()
	defer p.mu.Unlock()
	harness.Check(p.t, p.err)
}

func (p *idempotent) check() {
	p.t.Helper()
	for partition, offsets := range p.offsets {
		records := p.brokers.Read(sequenceTopic, int32(partition))
		for n, r := range records[:min(len(records), len(offsets))] {
			if string(r.Value) != strconv.Itoa(n) || r.Offset != offsets[n] {
				p.t.Fatalf("%s-%d holds %s at offset %d in place of %d, acknowledged at %d", sequenceTopic, partition, r.Value, r.Offset, n, offsets[n])
			}
		}
		if len(records) != len(offsets) {
			p.t.Fatalf("%s-%d holds %d records of the %d acknowledged", sequenceTopic, partition, len(records), len(offsets))
		}
	}
	rounds := make([]int, p.begun.Load())
	for n := range rounds {
		rounds[n] = n
	}
	checkRows(p.t, p.brokers, windowTopic, rounds)
}
