// Package txn coordinates transactions.
//
// A transaction ends in two steps. The coordinator first commits its decision
// (PrepareCommit or PrepareAbort) to __transaction_state; from then on it, or
// whichever broker takes over, writes a marker to each of the transaction's
// partitions until all have one, and then records that it is complete.
//
// No write can leave a transaction hanging, because a partition's leader asks
// the coordinator before a write opens one there (see Coordinator.Verify).
// Clients that speak version 2 of the protocol (KIP-890) also get a new epoch
// with every transaction, so a late write cannot slip into the next one.
package txn

import (
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/journal"
	"github.com/winnow/winnow/internal/meta"
)

// Limits that no setting changes.
const (
	maxIDsPerPartition = 200_000
	maxIDBytes         = 32_000
)

// lastClientEpoch leaves one epoch with which the coordinator can still fence.
const lastClientEpoch = math.MaxInt16 - 1

// Producer is one incarnation of a producer.
type Producer = journal.Producer

// noProducer is what a client sends that has no producer id yet.
var noProducer = Producer{ID: -1, Epoch: -1}

const (
	stateEmpty          = kmsg.TransactionStateEmpty
	stateOngoing        = kmsg.TransactionStateOngoing
	statePrepareCommit  = kmsg.TransactionStatePrepareCommit
	statePrepareAbort   = kmsg.TransactionStatePrepareAbort
	stateCompleteCommit = kmsg.TransactionStateCompleteCommit
	stateCompleteAbort  = kmsg.TransactionStateCompleteAbort
)

// errNoSpareID asks the caller to supply a producer id and repeat the event,
// which has changed nothing.
var errNoSpareID = errors.New("the coordinator needs a new producer id")

// busyError refuses a request while the previous transaction's markers are
// being written. done is closed when they are.
type busyError struct{ done <-chan struct{} }

func (busyError) Error() string { return "the previous transaction is still ending" }
func (busyError) Unwrap() error { return kerr.ConcurrentTransactions }

// machine holds the transactional ids of one partition of the state topic.
type machine struct {
	maxTimeoutMs int32
	expirationMs int64
	// deliver starts writing a decision's markers, and then has complete called.
	deliver func(id string, marker Marker, partitions []meta.TopicPartition)

	timers       journal.Timers
	transactions map[string]*transaction
	spareIDs     []int64
}

// transaction is a transactional id and its latest transaction.
type transaction struct {
	id       string
	producer Producer
	// previous is the incarnation whose last request led to this one. It may
	// repeat that request, as it may have missed the answer.
	previous Producer
	// nextID replaces an exhausted producer id once the markers are written; else -1.
	nextID int64
	// bumps is set if the transaction ends under a new epoch: always in
	// version 2, and whenever the coordinator aborts it.
	bumps bool

	state      kmsg.TransactionState
	partitions map[meta.TopicPartition]bool
	timeoutMs  int32
	startedMs  int64
	updatedMs  int64

	timeout journal.Timer
	ended   chan struct{} // while markers are being written
}

// Timers implements journal.Machine.
func (m *machine) Timers() *journal.Timers { return &m.timers }

// Resume restarts timeouts, and finishes the transactions that were decided.
func (m *machine) Resume(s *journal.Step) {
	for _, id := range slices.Sorted(maps.Keys(m.transactions)) {
		switch t := m.transactions[id]; t.state {
		case stateOngoing:
			m.startTimeout(s, t)
		case statePrepareCommit, statePrepareAbort:
			m.sendMarkers(s, t)
		}
	}
}

// Expire forgets the ids that have long been idle.
func (m *machine) Expire(s *journal.Step) {
	for _, id := range slices.Sorted(maps.Keys(m.transactions)) {
		t := m.transactions[id]
		if t.state != stateOngoing && t.ended == nil && s.NowMs-t.updatedMs >= m.expirationMs {
			delete(m.transactions, id)
			s.Delete(recordKey(id))
		}
	}
}

func (m *machine) takeID() (int64, error) {
	if len(m.spareIDs) == 0 {
		return -1, errNoSpareID
	}
	id := m.spareIDs[0]
	m.spareIDs = m.spareIDs[1:]
	return id, nil
}

// initProducer starts a new incarnation, which fences all earlier ones. A
// producer that is recovering from an error says in claimed which one it is.
func (m *machine) initProducer(s *journal.Step, id string, timeoutMs int32, claimed Producer) (Producer, error) {
	if timeoutMs <= 0 || timeoutMs > m.maxTimeoutMs {
		return noProducer, errcode.New(kerr.InvalidTransactionTimeout,
			"a timeout of %d ms is outside 1 to transaction.max.timeout.ms (%d)", timeoutMs, m.maxTimeoutMs)
	}
	t := m.transactions[id]
	recovering := claimed != noProducer
	switch {
	case t == nil && len(m.transactions) >= maxIDsPerPartition:
		return noProducer, errcode.New(kerr.PolicyViolation,
			"this partition of %s already holds the limit of %d transactional ids", Topic, maxIDsPerPartition)
	case t == nil:
		t = &transaction{id: id, producer: noProducer, previous: noProducer, nextID: -1, startedMs: -1}
		claimed = noProducer
	case t.ended != nil:
		return noProducer, busyError{t.ended}
	case recovering && claimed != t.producer && claimed != t.previous:
		return noProducer, errFenced(t)
	case t.state == stateOngoing:
		m.fence(s, t, claimed)
		return noProducer, errcode.New(kerr.ConcurrentTransactions, "the open transaction is being aborted")
	}

	// The epoch that followed the claimant's own has not been used for a write.
	next, unused := t.producer, claimed != noProducer && claimed == t.previous
	if !unused {
		next.Epoch = min(next.Epoch, lastClientEpoch) + 1
	}
	if t.producer == noProducer || next.Epoch > lastClientEpoch {
		fresh, err := m.takeID()
		if err != nil {
			return noProducer, err
		}
		next = Producer{ID: fresh}
	}
	t.producer, t.previous = next, claimed
	t.state, t.timeoutMs, t.startedMs = stateEmpty, timeoutMs, -1
	m.transactions[id] = t
	t.store(s)
	return t.producer, nil
}

// current finds the transaction of a producer that has not been replaced.
func (m *machine) current(id string, p Producer) (*transaction, error) {
	t := m.transactions[id]
	switch {
	case t != nil && t.ended != nil:
		return t, busyError{t.ended}
	case t == nil || t.producer.ID != p.ID:
		return t, errcode.New(kerr.InvalidProducerIDMapping, "producer %d does not hold transactional id %q", p.ID, id)
	case t.producer.Epoch != p.Epoch:
		return t, errFenced(t)
	}
	return t, nil
}

func errFenced(t *transaction) error {
	return errcode.New(kerr.ProducerFenced,
		"transactional id %q has passed to a newer producer, or its transaction timed out", t.id)
}

// addPartitions opens a transaction if none is open, and extends it.
func (m *machine) addPartitions(s *journal.Step, id string, p Producer, partitions []meta.TopicPartition, bumps bool) error {
	t, err := m.current(id, p)
	if err != nil {
		return err
	}
	opening := t.state != stateOngoing
	if opening {
		t.state, t.startedMs, t.previous, t.bumps = stateOngoing, s.NowMs, noProducer, bumps
		t.partitions = map[meta.TopicPartition]bool{}
		m.startTimeout(s, t)
	}
	before := len(t.partitions)
	for _, tp := range partitions {
		t.partitions[tp] = true
	}
	if opening || len(t.partitions) > before {
		t.store(s)
	}
	return nil
}

// verify checks that a partition belongs to the producer's open transaction.
func (m *machine) verify(id string, p Producer, tp meta.TopicPartition) error {
	t, err := m.current(id, p)
	if err == nil && (t.state != stateOngoing || !t.partitions[tp]) {
		return errcode.New(kerr.InvalidTxnState, "transactional id %q has no open transaction that includes %s", id, tp)
	}
	return err
}

// end decides a transaction, and returns the incarnation with which to go on.
func (m *machine) end(s *journal.Step, id string, p Producer, commit, bumps bool) (Producer, error) {
	t, err := m.current(id, p)
	repeated := err == nil && !bumps && t.state != stateOngoing ||
		t != nil && t.ended == nil && bumps && p == t.previous && t.state != stateEmpty
	switch {
	case repeated && t.state == completed(commit):
		return m.usable(s, t)
	case repeated, err == nil && t.state != stateOngoing && commit:
		return noProducer, errcode.New(kerr.InvalidTxnState, "transactional id %q has no open transaction: its state is %s", id, t.state)
	case err != nil:
		return noProducer, err
	}

	// Under version 2 an abort with nothing open still takes a new epoch, as the
	// client cannot know whether one of its writes is yet to arrive.
	next := t.producer
	if bumps {
		next.Epoch++
		if next.Epoch > lastClientEpoch {
			if t.nextID, err = m.takeID(); err != nil {
				return noProducer, err
			}
			next = Producer{ID: t.nextID}
		}
		t.previous = t.producer
		t.producer.Epoch++
	}
	if t.bumps = bumps; t.state != stateOngoing {
		t.startedMs = s.NowMs
	}
	m.decide(s, t, commit)
	return next, nil
}

// usable returns the transaction's producer, after replacing it if a timeout
// has used up its last epoch.
func (m *machine) usable(s *journal.Step, t *transaction) (Producer, error) {
	if t.producer.Epoch > lastClientEpoch {
		fresh, err := m.takeID()
		if err != nil {
			return noProducer, err
		}
		t.producer = Producer{ID: fresh}
		t.store(s)
	}
	return t.producer, nil
}

func (m *machine) startTimeout(s *journal.Step, t *transaction) {
	elapsedMs := min(max(s.NowMs-t.startedMs, 0), int64(t.timeoutMs))
	remaining := time.Duration(int64(t.timeoutMs)-elapsedMs) * time.Millisecond
	m.timers.Set(&t.timeout, s.Now.Add(remaining), func(s *journal.Step) { m.fence(s, t, t.producer) })
}

// fence aborts the open transaction under a new epoch, so that partitions
// refuse whatever its producer still sends. Only heir may recover from that.
func (m *machine) fence(s *journal.Step, t *transaction, heir Producer) {
	t.previous, t.bumps = heir, true
	t.producer.Epoch = min(t.producer.Epoch, lastClientEpoch) + 1
	m.decide(s, t, false)
}

func (m *machine) decide(s *journal.Step, t *transaction, commit bool) {
	m.timers.Stop(&t.timeout)
	t.state = statePrepareAbort
	if commit {
		t.state = statePrepareCommit
	}
	t.store(s)
	m.sendMarkers(s, t)
}

func (m *machine) sendMarkers(s *journal.Step, t *transaction) {
	t.ended = make(chan struct{})
	id, partitions := t.id, t.sortedPartitions()
	marker := Marker{Producer: t.producer, Commit: t.state == statePrepareCommit, EpochBumped: t.bumps}
	s.Then(func() { m.deliver(id, marker, partitions) })
}

// complete records that every partition has its marker.
func (m *machine) complete(s *journal.Step, id string) {
	t := m.transactions[id]
	t.state, t.partitions = completed(t.state == statePrepareCommit), nil
	if t.nextID >= 0 {
		t.producer, t.nextID = Producer{ID: t.nextID}, -1
	}
	t.store(s)
	close(t.ended)
	t.ended = nil
}

func completed(commit bool) kmsg.TransactionState {
	if commit {
		return stateCompleteCommit
	}
	return stateCompleteAbort
}

func (t *transaction) sortedPartitions() []meta.TopicPartition {
	return slices.SortedFunc(maps.Keys(t.partitions), meta.TopicPartition.Compare)
}
