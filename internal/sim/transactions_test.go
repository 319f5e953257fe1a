package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/group"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/replica"
	"github.com/winnow/winnow/internal/txn"
)

var (
	transactionsHome = meta.TopicPartition{Topic: txn.Topic}
	offsetsHome      = meta.TopicPartition{Topic: group.Topic}
)

// teller runs numbered transactions. Each writes its number to every topic and
// commits it as a group's offset. After any error it starts as a new producer.
type teller struct {
	*cluster
	topics   []meta.TopicPartition
	producer *txn.Producer
	number   int
	// committed is true for acknowledged commits, and false for transactions
	// that never asked to commit. The others may have gone either way.
	committed map[string]bool
}

func TestTransactionsAreAtomicAndNeverHangUnderFaults(t *testing.T) {
	underChaos(t, func(c *cluster, topics []meta.TopicPartition) (work, audit func()) {
		tl := newTeller(c, topics)
		return tl.work, tl.audit
	})
}

func newTeller(c *cluster, topics []meta.TopicPartition) *teller {
	_, _, err := c.someBroker().transactions.Locate(context.Background(), "teller")
	c.check(err)
	_, _, err = c.someBroker().groups.Locate(context.Background(), "teller")
	c.check(err)
	return &teller{cluster: c, topics: topics, committed: map[string]bool{}}
}

func (tl *teller) work() {
	if err := tl.transact(); err != nil {
		tl.notef("transaction %d: %v", tl.number, err)
		tl.producer = nil
	}
}

func (tl *teller) transact() error {
	if tl.producer == nil {
		if err := tl.via(transactionsHome, func(ctx context.Context, to *copyOf) error {
			producer, err := to.process.transactions.InitProducer(ctx, "teller", 5000, txn.Producer{ID: -1, Epoch: -1})
			tl.producer = &producer
			return err
		}); err != nil {
			return err
		}
	}
	tl.number++
	value := strconv.Itoa(tl.number)
	tl.committed[value] = false
	if err := tl.fill(value); err != nil {
		return err
	}
	commit := !tl.dice.oneIn(4)
	if commit {
		delete(tl.committed, value)
	}
	err := tl.via(transactionsHome, func(ctx context.Context, to *copyOf) (err error) {
		*tl.producer, err = to.process.transactions.End(ctx, "teller", *tl.producer, commit, true)
		return err
	})
	if err == nil {
		tl.committed[value] = commit
	}
	return err
}

func (tl *teller) fill(value string) error {
	producer := *tl.producer
	for _, tp := range tl.topics {
		err := tl.via(tp, func(ctx context.Context, to *copyOf) error {
			return tryWrite(to, replica.Write{
				Batch: batchOf(&batch.Producer{ID: producer.ID, Epoch: producer.Epoch, Transactional: true}, value+"="+value), Acks: -1,
				Verify: func(_ context.Context, id int64, epoch int16) error {
					return to.process.transactions.Verify(ctx, "teller", id, epoch, tp, true)
				},
			})
		})
		if err != nil {
			return err
		}
	}
	return tl.via(offsetsHome, func(ctx context.Context, to *copyOf) error {
		errs, err := to.process.groups.Commit(ctx, &group.Commit{
			Group: "teller", Generation: -1, Transaction: &group.Transaction{ID: "teller", Producer: producer, Add: true},
			Offsets: []group.Committed{{TopicPartition: tl.topics[0], Offset: batch.Offset(tl.number)}},
		})
		return errors.Join(append(errs, err)...)
	})
}

func (tl *teller) audit() {
	tl.eventually("a transaction commits", func() bool {
		if tl.transact() != nil {
			tl.producer = nil
		}
		return tl.committed[strconv.Itoa(tl.number)]
	})
	values := tl.committedValues(tl.topics[0])
	if other := tl.committedValues(tl.topics[1]); !slices.Equal(values, other) {
		tl.failf("the topics hold different transactions: %v and %v", values, other)
	}
	for value, want := range tl.committed {
		if slices.Contains(values, value) != want {
			tl.failf("transaction %s: committed should be %v", value, want)
		}
	}
	tl.committedValues(offsetsHome)
	tl.check(tl.via(offsetsHome, func(ctx context.Context, to *copyOf) error {
		fetched, err := to.process.groups.Fetch(ctx, &group.Fetch{Group: "teller", MemberEpoch: -1, RequireStable: true})
		if err == nil && (len(fetched) != 1 || fetched[0].Offset != batch.Offset(tl.number)) {
			return fmt.Errorf("the group's offsets are %+v after transaction %d", fetched, tl.number)
		}
		return err
	}))
}
