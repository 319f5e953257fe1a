// Package load keeps producers writing through faults, and then checks that the
// broker holds exactly what it acknowledged.
package load

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnow/winnow/test/harness"
)

// Sequence is an idempotent producer that writes 0, 1, 2, ... to each partition
// of a topic, with several requests in flight.
type Sequence struct {
	topic  string
	client *kgo.Client
	stop   func()

	acknowledged atomic.Int64
	mu           sync.Mutex
	// offsets holds each partition's acknowledged offsets, by value.
	offsets [][]int64
	err     error
}

// StartSequence writes a record to each partition at every tick of pace.
func StartSequence(t harness.T, brokers *harness.Endpoint, topic string, partitions int32, pace time.Duration) *Sequence {
	s := &Sequence{topic: topic, offsets: make([][]int64, partitions), client: brokers.Client(producerOptions(topic)...)}
	var next int
	s.stop = every(t, pace, func() {
		for partition := range partitions {
			s.client.Produce(t.Context(), &kgo.Record{Partition: partition, Value: []byte(strconv.Itoa(next))}, s.answered)
		}
		next++
	})
	return s
}

func producerOptions(topic string) []kgo.Opt {
	return []kgo.Opt{
		kgo.DefaultProduceTopic(topic), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.UnknownTopicRetries(-1),
		// Short timeouts make for retries of writes that did arrive.
		kgo.ProduceRequestTimeout(time.Second), kgo.RequestTimeoutOverhead(time.Second),
	}
}

func (s *Sequence) answered(r *kgo.Record, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil && s.err == nil {
		s.err = err
	}
	s.offsets[r.Partition] = append(s.offsets[r.Partition], r.Offset)
	s.acknowledged.Add(1)
}

// Acknowledged counts the records acknowledged so far.
func (s *Sequence) Acknowledged() int64 { return s.acknowledged.Load() }

// Finish stops writing and waits until every record is acknowledged.
func (s *Sequence) Finish(t harness.T) {
	t.Helper()
	s.stop()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	harness.Check(t, s.client.Flush(ctx))
	s.mu.Lock()
	defer s.mu.Unlock()
	harness.Check(t, s.err)
}

// Check fails if a record is lost, repeated or out of place.
func (s *Sequence) Check(t harness.T, brokers *harness.Endpoint) {
	t.Helper()
	for partition, offsets := range s.offsets {
		records := brokers.Read(s.topic, int32(partition))
		for i, r := range records[:min(len(records), len(offsets))] {
			if string(r.Value) != strconv.Itoa(i) || r.Offset != offsets[i] {
				t.Fatalf("%s-%d holds %s at offset %d in place of %d, acknowledged at %d", s.topic, partition, r.Value, r.Offset, i, offsets[i])
			}
		}
		if len(records) != len(offsets) {
			t.Fatalf("%s-%d holds %d records of the %d acknowledged", s.topic, partition, len(records), len(offsets))
		}
	}
}

// Table is a transactional producer for a compacted topic. Transaction n sets
// the key "row-n" in every partition, deletes an older row, and sets "last" to
// n. Every third is aborted.
type Table struct {
	topic      string
	partitions int32
	stop       func()
	committed  atomic.Int64

	// The rest is the writer's until stop returns.
	client *kgo.Client
	next   int
	// rows says of each row whether it must be there; those in doubt are left out.
	rows map[string]bool
}

// rowLife is how many transactions later a row is deleted.
const rowLife = 10

// StartTable begins a transaction at every tick of pace.
func StartTable(t harness.T, brokers *harness.Endpoint, topic string, partitions int32, pace time.Duration) *Table {
	tb := &Table{topic: topic, partitions: partitions, rows: map[string]bool{}}
	tb.stop = every(t, pace, func() {
		if tb.client == nil {
			tb.client = brokers.Client(append(producerOptions(topic), kgo.TransactionalID("load-"+topic))...)
		}
		if err := tb.transact(t.Context()); err != nil {
			// As an application would: the next producer fences this one.
			tb.client.Close()
			tb.client = nil
		}
	})
	return tb
}

func (tb *Table) transact(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, harness.Patience)
	defer cancel()
	n := tb.next
	tb.next++
	set, deleted, value := fmt.Sprint("row-", n), fmt.Sprint("row-", n-rowLife), []byte(strconv.Itoa(n))
	tb.rows[set] = false
	if err := tb.client.BeginTransaction(); err != nil {
		return err
	}
	var records []*kgo.Record
	for partition := range tb.partitions {
		records = append(records,
			&kgo.Record{Partition: partition, Key: []byte(set), Value: value},
			&kgo.Record{Partition: partition, Key: []byte(deleted)},
			&kgo.Record{Partition: partition, Key: []byte("last"), Value: value})
	}
	if err := tb.client.ProduceSync(ctx, records...).FirstErr(); err != nil || n%3 == 2 {
		return errors.Join(err, tb.client.EndTransaction(ctx, kgo.TryAbort))
	}
	if err := tb.client.EndTransaction(ctx, kgo.TryCommit); err != nil {
		delete(tb.rows, set)
		delete(tb.rows, deleted)
		return err
	}
	tb.rows[set], tb.rows[deleted] = true, false
	tb.committed.Add(1)
	return nil
}

// Committed counts the transactions committed so far.
func (tb *Table) Committed() int64 { return tb.committed.Load() }

// Finish stops writing after one more commit, and waits until no transaction is open.
func (tb *Table) Finish(t harness.T, brokers *harness.Endpoint) {
	t.Helper()
	before := tb.Committed()
	harness.Eventually(t, func() error {
		if tb.Committed() == before {
			return errors.New("no transaction commits")
		}
		return nil
	})
	tb.stop()
	harness.Eventually(t, func() error {
		stable, stableErr := brokers.Admin().ListCommittedOffsets(t.Context(), tb.topic)
		ends, endsErr := brokers.Admin().ListEndOffsets(t.Context(), tb.topic)
		if err := errors.Join(stableErr, endsErr, stable.Error(), ends.Error()); err != nil {
			return err
		}
		for partition, end := range ends[tb.topic] {
			if open := stable[tb.topic][partition].Offset; open != end.Offset {
				return fmt.Errorf("a transaction hangs at offset %d of %s-%d", open, tb.topic, partition)
			}
		}
		return nil
	})
}

// Check fails unless every partition replays to the same table, with each row
// that was committed and none that was aborted or deleted. It returns the table.
func (tb *Table) Check(t harness.T, brokers *harness.Endpoint) map[string]string {
	t.Helper()
	table := harness.Replay(brokers.ReadCommitted(tb.topic, 0))
	for row, want := range tb.rows {
		if _, there := table[row]; there != want {
			t.Fatalf("%s of %s: present is %v, want %v", row, tb.topic, there, want)
		}
	}
	for partition := int32(1); partition < tb.partitions; partition++ {
		if other := harness.Replay(brokers.ReadCommitted(tb.topic, partition)); !maps.Equal(other, table) {
			t.Fatalf("transactions were not atomic: partition 0 holds %v and partition %d holds %v", table, partition, other)
		}
	}
	return table
}

// every calls step at every tick of pace, until stop or the end of the test.
func every(t harness.T, pace time.Duration, step func()) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for ticks := time.Tick(pace); ctx.Err() == nil; {
			select {
			case <-ticks:
				step()
			case <-ctx.Done():
			}
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}
