package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnow/winnow/internal/scan"
)

// delivered counts acknowledged records.
type delivered struct {
	Topic      string `json:"topic"`
	Records    int64  `json:"records"`
	Tombstones int64  `json:"tombstones"`
	NullTexts  int64  `json:"null_texts"`
	// spacedKeys begin or end with white space, which is seldom meant.
	spacedKeys int64
}

// delivery sends records and keeps the first failure. It outlives an interrupt by
// stopGrace, so that a healthy broker still writes what was read and the count is true.
type delivery struct {
	client  *kgo.Client
	topic   string
	stalled context.Context
	giveUp  context.CancelCauseFunc

	mu      sync.Mutex
	waiting int
	// movedAt is when the last record was acknowledged, or the first began to wait.
	movedAt time.Time
	count   delivered
	failure error
}

func newDelivery(client *kgo.Client, topic string) *delivery {
	stalled, giveUp := context.WithCancelCause(context.Background())
	return &delivery{client: client, topic: topic, stalled: stalled, giveUp: giveUp, count: delivered{Topic: topic}}
}

// stall returns how many records wait, and for how long none has been acknowledged.
func (d *delivery) stall() (waiting int, length time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.waiting == 0 {
		return 0, 0
	}
	return d.waiting, time.Since(d.movedAt)
}

func (d *delivery) send(line int, record scan.Record) error {
	d.mu.Lock()
	failure := cmp.Or(context.Cause(d.stalled), d.failure)
	if failure == nil {
		if d.waiting == 0 {
			d.movedAt = time.Now()
		}
		d.waiting++
	}
	d.mu.Unlock()
	if failure != nil {
		return failure
	}
	record.Key, record.Value = bytes.Clone(record.Key), bytes.Clone(record.Value)
	d.client.Produce(d.stalled, record.ToKafka(d.topic), func(_ *kgo.Record, err error) { d.settle(line, record, err) })
	return nil
}

func (d *delivery) settle(line int, record scan.Record, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.waiting--
	d.movedAt = time.Now()
	if err != nil {
		d.failure = cmp.Or(d.failure, refusal("the batch with line "+strconv.Itoa(line), err, produceHint(err)))
		return
	}
	d.count.Records++
	if len(bytes.TrimSpace(record.Key)) < len(record.Key) {
		d.count.spacedKeys++
	}
	if record.Value == nil {
		d.count.Tombstones++
	} else if record.LooksLikeTombstone() {
		d.count.NullTexts++
	}
}

// finish waits for the records that are under way.
func (d *delivery) finish() (delivered, error) {
	err := d.client.Flush(d.stalled)
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.count, cmp.Or(context.Cause(d.stalled), d.failure, err)
}

func produceHint(err error) string {
	switch {
	case errors.Is(err, kerr.InvalidTimestamp):
		return "a timestamp is outside the topic's message.timestamp.before.max.ms or message.timestamp.after.max.ms"
	case errors.Is(err, kerr.MessageTooLarge):
		return "it is larger than the topic's max.message.bytes"
	}
	return ""
}

// partitioner honours a record's own partition, and otherwise defers.
type partitioner struct{ byKey kgo.Partitioner }

func (p partitioner) ForTopic(topic string) kgo.TopicPartitioner {
	return topicPartitioner{p.byKey.ForTopic(topic)}
}

type topicPartitioner struct{ byKey kgo.TopicPartitioner }

func (p topicPartitioner) RequiresConsistency(r *kgo.Record) bool {
	return r.Partition != scan.Unset || p.byKey.RequiresConsistency(r)
}

func (p topicPartitioner) Partition(r *kgo.Record, partitions int) int {
	if r.Partition != scan.Unset {
		return int(r.Partition)
	}
	return p.byKey.Partition(r, partitions)
}

// OnNewBatch moves records without a key on to another partition.
func (p topicPartitioner) OnNewBatch() {
	if sticky, ok := p.byKey.(kgo.TopicPartitionerOnNewBatch); ok {
		sticky.OnNewBatch()
	}
}
