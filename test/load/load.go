// Package load keeps producers writing through faults, and then checks that the
// brokers hold exactly what they acknowledged.
package load

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnow/winnow/test/harness"
)

// Partitions is how many each of Topics has.
const Partitions = 3

// Each kind of producer writes to a topic that keeps everything, and to one
// that is compacted meanwhile.
const (
	sequenceTopic = "sequence"
	windowTopic   = "window"
	historyTopic  = "history"
	tableTopic    = "table"
)

// Topics are those that a Load writes to.
var Topics = []string{sequenceTopic, windowTopic, historyTopic, tableTopic}

// Quick makes a value go within 2 s of its tombstone, and that within 2 s more.
var Quick = []string{"cleanup.policy=compact", "max.compaction.lag.ms=2000", "delete.retention.ms=2000"}

// rowLife is how many rounds later a row of a compacted topic is deleted.
const rowLife = 10

// Load is an idempotent and a transactional producer on three brokers.
type Load struct {
	t             harness.T
	idempotent    *idempotent
	transactional *transactional
}

// Start creates Topics. The idempotent producer does a round at every tick of
// pace, and the transactional one at every fourth.
func Start(t harness.T, brokers *harness.Endpoint, pace time.Duration) *Load {
	t.Helper()
	for _, topic := range []string{sequenceTopic, historyTopic} {
		brokers.CreateTopic(topic, Partitions, 3, "segment.bytes=1048576")
	}
	for _, topic := range []string{windowTopic, tableTopic} {
		brokers.CreateTopic(topic, Partitions, 3, Quick...)
	}
	return &Load{t: t, idempotent: startIdempotent(t, brokers, pace), transactional: startTransactional(t, brokers, 4*pace)}
}

// AwaitProgress waits until both producers have had a round acknowledged that
// began after the call, and so until every partition takes writes.
func (l *Load) AwaitProgress() {
	l.t.Helper()
	begun, commits := l.idempotent.begun.Load(), l.transactional.commits.Load()
	harness.Eventually(l.t, func() error {
		if l.idempotent.acknowledged() <= begun {
			return errors.New("the idempotent producer is stuck")
		}
		if l.transactional.commits.Load() < commits+2 {
			return errors.New("the transactional producer is stuck")
		}
		return nil
	})
}

// Finish stops writing, and waits until every write is decided.
func (l *Load) Finish() {
	l.t.Helper()
	l.AwaitProgress()
	l.transactional.finish()
	l.idempotent.finish()
}

// Check fails if the present leaders have lost, repeated or reordered a record,
// or show one that was aborted or deleted. It returns what they made of the
// transactions in doubt, on which all replicas must agree.
func (l *Load) Check() string {
	l.t.Helper()
	l.idempotent.check()
	return l.transactional.check()
}

func (l *Load) String() string {
	return fmt.Sprintf("%d idempotent rounds and %d committed transactions", l.idempotent.acknowledged(), l.transactional.commits.Load())
}

func producerOptions() []kgo.Opt {
	return []kgo.Opt{
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.UnknownTopicRetries(-1), kgo.ProducerLinger(0),
		// Short timeouts make for retries of writes that did arrive.
		kgo.ProduceRequestTimeout(time.Second), kgo.RequestTimeoutOverhead(time.Second),
		// Until it gives up, a client keeps asking a coordinator that is frozen.
		kgo.RetryTimeout(2 * time.Second),
	}
}

// rowChanges returns round n's records for one partition of a compacted topic.
// A deleted row is never written again, so its return would show.
func rowChanges(topic string, partition int32, n int) []*kgo.Record {
	value := fmt.Append(nil, n)
	return []*kgo.Record{
		{Topic: topic, Partition: partition, Key: fmt.Append(nil, "row-", n), Value: value},
		{Topic: topic, Partition: partition, Key: fmt.Append(nil, "row-", n-rowLife)},
		{Topic: topic, Partition: partition, Key: []byte("last"), Value: value},
	}
}

// checkRows fails unless each partition replays to what these rounds leave.
func checkRows(t harness.T, brokers *harness.Endpoint, topic string, rounds []int) {
	t.Helper()
	var written []*kgo.Record
	for _, n := range rounds {
		written = append(written, rowChanges(topic, 0, n)...)
	}
	want := harness.Replay(written)
	for partition := range int32(Partitions) {
		if got := harness.Replay(brokers.ReadCommitted(topic, partition)); !maps.Equal(got, want) {
			t.Fatalf("%s-%d replays to %v, want %v", topic, partition, got, want)
		}
	}
}

// Every calls step at every tick of pace, until stop or the end of the test.
func Every(t harness.T, pace time.Duration, step func()) (stop func()) {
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
