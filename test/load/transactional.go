package load

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnow/winnow/test/harness"
)

// outcome is what a producer was told of a transaction.
type outcome int

const (
	inDoubt outcome = iota
	committed
	aborted
)

// transactional writes each round to every partition in one transaction, and
// aborts every third.
type transactional struct {
	t       harness.T
	brokers *harness.Endpoint
	stop    func()
	commits atomic.Int64

	// The rest is the writer's until stop returns.
	client   *kgo.Client
	outcomes []outcome
}

func startTransactional(t harness.T, brokers *harness.Endpoint, pace time.Duration) *transactional {
	p := &transactional{t: t, brokers: brokers}
	p.stop = Every(t, pace, func() {
		if p.client == nil {
			p.client = brokers.Client(append(producerOptions(), kgo.TransactionalID("load"))...)
		}
		result, err := p.transact(len(p.outcomes))
		if p.outcomes = append(p.outcomes, result); result == committed {
			p.commits.Add(1)
		}
		if err != nil {
			// As an application would: the next producer fences this one.
			p.client.Close()
			p.client = nil
		}
	})
	return p
}

func (p *transactional) transact(n int) (outcome, error) {
	ctx, cancel := context.WithTimeout(p.t.Context(), harness.Patience)
	defer cancel()
	// A write that is in flight outlives its context, but not its client.
	defer context.AfterFunc(ctx, p.client.Close)()
	if err := p.client.BeginTransaction(); err != nil {
		return aborted, err
	}
	var records []*kgo.Record
	for partition := range int32(Partitions) {
		records = append(records, &kgo.Record{Topic: historyTopic, Partition: partition, Value: []byte(strconv.Itoa(n))})
		records = append(records, rowChanges(tableTopic, partition, n)...)
	}
	if err := p.client.ProduceSync(ctx, records...).FirstErr(); err != nil || n%3 == 2 {
		return aborted, errors.Join(err, p.client.EndTransaction(ctx, kgo.TryAbort))
	}
	if err := p.client.EndTransaction(ctx, kgo.TryCommit); err != nil {
		return inDoubt, err
	}
	return committed, nil
}

// finish returns once no transaction is open.
func (p *transactional) finish() {
	p.t.Helper()
	p.stop()
	harness.Eventually(p.t, func() error {
		stable, stableErr := p.brokers.Admin().ListCommittedOffsets(p.t.Context(), historyTopic, tableTopic)
		ends, endsErr := p.brokers.Admin().ListEndOffsets(p.t.Context(), historyTopic, tableTopic)
		if err := errors.Join(stableErr, endsErr, stable.Error(), ends.Error()); err != nil {
			return err
		}
		for topic, partitions := range ends {
			for partition, end := range partitions {
				if open := stable[topic][partition].Offset; open != end.Offset {
					return fmt.Errorf("a transaction hangs at offset %d of %s-%d", open, topic, partition)
				}
			}
		}
		return nil
	})
}

// check returns the history's records with their offsets.
func (p *transactional) check() string {
	p.t.Helper()
	var view strings.Builder
	var first []int
	for partition := range int32(Partitions) {
		records := p.brokers.ReadCommitted(historyTopic, partition)
		fmt.Fprintln(&view, harness.Describe(records))
		if rounds := p.checkHistory(partition, records); partition == 0 {
			first = rounds
		} else if !slices.Equal(rounds, first) {
			p.t.Fatalf("transactions were torn: partition 0 has %v and partition %d has %v", first, partition, rounds)
		}
	}
	checkRows(p.t, p.brokers, tableTopic, first)
	return view.String()
}

func (p *transactional) checkHistory(partition int32, records []*kgo.Record) (rounds []int) {
	p.t.Helper()
	for _, r := range records {
		n, err := strconv.Atoi(string(r.Value))
		harness.Check(p.t, err)
		if p.outcomes[n] == aborted || len(rounds) > 0 && n <= rounds[len(rounds)-1] {
			p.t.Fatalf("%s-%d has round %d at offset %d, which is aborted or out of turn", historyTopic, partition, n, r.Offset)
		}
		rounds = append(rounds, n)
	}
	for n, result := range p.outcomes {
		if _, found := slices.BinarySearch(rounds, n); result == committed && !found {
			p.t.Fatalf("%s-%d has lost round %d", historyTopic, partition, n)
		}
	}
	return rounds
}
