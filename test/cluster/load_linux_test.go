package cluster

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnow/winnow/test/harness"
)

const (
	// eventsTopic gets each writer's numbers in order, and keeps them all.
	eventsTopic = "events"
	// stateTopic gets the same numbers under a few keys, and is compacted meanwhile.
	stateTopic = "state"

	loadPartitions = 3
	stateKeys      = 7
)

// writer numbers its rounds. Each writes its number to every partition of both
// topics, in a transaction if the writer is transactional.
type writer struct {
	name          string
	transactional bool
	// outcomes holds each round's fate.
	outcomes []outcome
	rounds   atomic.Int64
}

type outcome int

const (
	unknown outcome = iota
	acknowledged
	aborted
)

// load is an idempotent and a transactional writer.
type load struct {
	t       *testing.T
	cluster *harness.Cluster
	writers []*writer
	stop    func()
}

func startLoad(t *testing.T, c *harness.Cluster) *load {
	c.CreateTopic(eventsTopic, loadPartitions, 3, "min.insync.replicas=2")
	c.CreateTopic(stateTopic, loadPartitions, 3, "min.insync.replicas=2",
		"cleanup.policy=compact", "max.compaction.lag.ms=2000", "delete.retention.ms=2000")
	l := &load{t: t, cluster: c, writers: []*writer{{name: "plain"}, {name: "transactional", transactional: true}}}
	var stopping atomic.Bool
	var running sync.WaitGroup
	for _, w := range l.writers {
		running.Go(func() {
			for !stopping.Load() && t.Context().Err() == nil {
				w.writeUntilError(t, c.Seeds(), &stopping)
			}
		})
	}
	l.stop = func() { stopping.Store(true); running.Wait() }
	t.Cleanup(l.stop)
	return l
}

// awaitProgress waits until every writer has had more rounds acknowledged.
func (l *load) awaitProgress() {
	l.t.Helper()
	for _, w := range l.writers {
		target := w.rounds.Load() + 3
		harness.Eventually(l.t, func() error {
			if w.rounds.Load() < target {
				return fmt.Errorf("the %s writer is stuck", w.name)
			}
			return nil
		})
	}
}

func (w *writer) writeUntilError(t *testing.T, seeds []string, stopping *atomic.Bool) {
	options := []kgo.Opt{
		kgo.SeedBrokers(seeds...), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0),
		// Short waits make the client send batches again, which must not double them.
		kgo.ProduceRequestTimeout(time.Second), kgo.RequestTimeoutOverhead(time.Second), kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }),
	}
	if w.transactional {
		options = append(options, kgo.TransactionalID(w.name))
	}
	client, err := kgo.NewClient(options...)
	if err != nil {
		panic(err)
	}
	defer client.Close()
	defer context.AfterFunc(t.Context(), client.Close)()
	for !stopping.Load() {
		result, err := w.round(t.Context(), client, len(w.outcomes))
		w.outcomes = append(w.outcomes, result)
		time.Sleep(10 * time.Millisecond)
		if err != nil {
			t.Logf("round %d of the %s writer: %v", len(w.outcomes)-1, w.name, err)
			return
		}
		w.rounds.Add(1)
	}
}

func (w *writer) round(ctx context.Context, client *kgo.Client, number int) (outcome, error) {
	var records []*kgo.Record
	for partition := range int32(loadPartitions) {
		value := []byte(strconv.Itoa(number))
		records = append(records,
			&kgo.Record{Topic: eventsTopic, Partition: partition, Key: []byte(w.name), Value: value},
			&kgo.Record{Topic: stateTopic, Partition: partition, Key: []byte(w.stateKey(number)), Value: stateValue(number)})
	}
	if !w.transactional {
		if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
			return unknown, err
		}
		return acknowledged, nil
	}
	if err := client.BeginTransaction(); err != nil {
		return aborted, err
	}
	if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return aborted, err
	}
	if number%4 == 3 {
		return aborted, client.EndTransaction(ctx, kgo.TryAbort)
	}
	if err := client.EndTransaction(ctx, kgo.TryCommit); err != nil {
		return unknown, err
	}
	return acknowledged, nil
}

func (w *writer) stateKey(round int) string { return fmt.Sprint(w.name, "-", round%stateKeys) }

// stateValue is a tombstone now and then.
func stateValue(round int) []byte {
	if round%5 == 0 {
		return nil
	}
	return []byte(strconv.Itoa(round))
}

// verify checks what the present leaders serve against the writers' outcomes,
// and returns it for comparing with other replicas. The load has stopped.
func (l *load) verify() string {
	l.t.Helper()
	var view strings.Builder
	for _, w := range l.writers {
		var first []int
		for partition := range int32(loadPartitions) {
			rounds := l.verifyEvents(w, partition, &view)
			if partition == 0 {
				first = rounds
			} else if w.transactional && !slices.Equal(rounds, first) {
				l.t.Fatalf("transactions were torn: partition 0 has %v and partition %d has %v", first, partition, rounds)
			}
			l.verifyState(w, partition, rounds, &view)
		}
	}
	return view.String()
}

func (l *load) verifyEvents(w *writer, partition int32, view *strings.Builder) (rounds []int) {
	l.t.Helper()
	for _, record := range l.cluster.ReadCommitted(eventsTopic, partition) {
		if string(record.Key) != w.name {
			continue
		}
		round, err := strconv.Atoi(string(record.Value))
		harness.Check(l.t, err)
		if len(rounds) > 0 && round <= rounds[len(rounds)-1] || w.outcomes[round] == aborted {
			l.t.Fatalf("%s-%d has the %s writer's round %d, which is aborted or out of turn, after %v", eventsTopic, partition, w.name, round, rounds)
		}
		rounds = append(rounds, round)
		fmt.Fprint(view, record.Offset, ":", round, " ")
	}
	for round, result := range w.outcomes {
		if _, found := slices.BinarySearch(rounds, round); result == acknowledged && !found {
			l.t.Fatalf("%s-%d has lost the %s writer's round %d", eventsTopic, partition, w.name, round)
		}
	}
	return rounds
}

// verifyState replays the compacted topic, which must end as the rounds do.
func (l *load) verifyState(w *writer, partition int32, rounds []int, view *strings.Builder) {
	l.t.Helper()
	want := map[string]string{}
	for _, round := range rounds {
		want[w.stateKey(round)] = string(stateValue(round))
	}
	got := harness.Replay(l.cluster.ReadCommitted(stateTopic, partition))
	for key, value := range want {
		if got[key] != value {
			l.t.Fatalf("%s-%d has %s=%q, want %q", stateTopic, partition, key, got[key], value)
		}
	}
	fmt.Fprintln(view, got)
}
