package storage

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/errcode"
)

const (
	// rememberedBatches is how many requests an idempotent client keeps in flight.
	rememberedBatches = 5

	noOffset   batch.Offset = -1
	noSequence int32        = -1
)

// Producer is what a log remembers of an idempotent or transactional producer.
type Producer struct {
	ID    int64
	Epoch int16
	// LastSequence is -1 if the producer has written no batch in its epoch.
	LastSequence     int32
	LastTimestampMs  int64
	CoordinatorEpoch int32
	// TxnFirst is the first offset of its open transaction, or -1.
	TxnFirst batch.Offset
}

type producer struct {
	Producer
	sent []sentBatch // oldest first
	// lastOffset is that of its newest batch or marker.
	lastOffset batch.Offset
	// lastRecords is that of its newest batch that was seen with records.
	lastRecords batch.Offset
}

type sentBatch struct {
	lastSequence int32
	offsetDelta  int32
	lastOffset   batch.Offset
	timestampMs  int64
}

// producers follows from the batches of a log, in order.
type producers struct {
	byID map[int64]*producer
	open []batch.Offset // first offsets of open transactions, ascending
}

func (ps *producers) obtain(id int64, epoch int16) *producer {
	p := ps.byID[id]
	if p == nil {
		if ps.byID == nil {
			ps.byID = map[int64]*producer{}
		}
		p = &producer{Producer: Producer{
			ID: id, Epoch: epoch, LastSequence: noSequence, CoordinatorEpoch: -1, TxnFirst: noOffset,
		}}
		ps.byID[id] = p
	}
	return p
}

func (p *producer) remember(sent sentBatch) {
	if len(p.sent) == rememberedBatches {
		p.sent = slices.Delete(p.sent, 0, 1)
	}
	p.sent, p.LastSequence = append(p.sent, sent), sent.lastSequence
}

// duplicateOf finds the earlier write of a batch that a client sends again.
func (ps *producers) duplicateOf(b batch.Batch) (Appended, bool) {
	if p := ps.byID[b.ProducerID()]; p != nil && p.Epoch == b.ProducerEpoch() && !b.Control() {
		for _, sent := range p.sent {
			if sent.lastSequence == b.LastSequence() && sent.offsetDelta == b.LastOffsetDelta() {
				first := sent.lastOffset - batch.Offset(sent.offsetDelta)
				return Appended{First: first, Last: sent.lastOffset, MaxTimestampMs: sent.timestampMs, Duplicate: true}, true
			}
		}
	}
	return Appended{}, false
}

// check refuses a batch that must not follow what its producer has written.
// A producer that the log does not know may start anywhere.
func (ps *producers) check(b batch.Batch, origin Origin) error {
	p := ps.byID[b.ProducerID()]
	if p == nil {
		return nil
	}
	if b.ProducerEpoch() < p.Epoch {
		return errcode.New(kerr.InvalidProducerEpoch,
			"producer %d wrote with epoch %d, but epoch %d has replaced it", p.ID, b.ProducerEpoch(), p.Epoch)
	}
	if b.Control() {
		if marker, ok := b.Marker(); ok && marker.CoordinatorEpoch < p.CoordinatorEpoch {
			return errcode.New(kerr.TransactionCoordinatorFenced,
				"the marker is from coordinator epoch %d, but epoch %d has replaced it", marker.CoordinatorEpoch, p.CoordinatorEpoch)
		}
		return nil
	}
	var expected int32
	if b.ProducerEpoch() == p.Epoch && p.LastSequence < math.MaxInt32 {
		expected = p.LastSequence + 1
	}
	if origin == FromClient && b.BaseSequence() != expected {
		return errcode.New(kerr.OutOfOrderSequenceNumber,
			"producer %d sent sequence %d where %d comes next", p.ID, b.BaseSequence(), expected)
	}
	if p.TxnFirst != noOffset && !b.Transactional() {
		return errcode.New(kerr.InvalidTxnState, "producer %d wrote outside its open transaction", p.ID)
	}
	return nil
}

// endedTxn is a transaction that a marker has just ended.
type endedTxn struct {
	AbortedTxn
	aborted bool
}

// apply takes in a stored batch and reports the transaction that it ends.
func (ps *producers) apply(b batch.Batch) (endedTxn, bool) {
	if b.ProducerID() < 0 {
		return endedTxn{}, false
	}
	p := ps.obtain(b.ProducerID(), b.ProducerEpoch())
	if b.ProducerEpoch() != p.Epoch {
		p.Epoch, p.sent, p.LastSequence = b.ProducerEpoch(), p.sent[:0], noSequence
	}
	p.LastTimestampMs, p.lastOffset = b.MaxTimestampMs(), b.LastOffset()
	if b.Control() {
		return ps.endTxn(p, b)
	}
	if b.BaseSequence() >= 0 {
		p.remember(sentBatch{b.LastSequence(), b.LastOffsetDelta(), b.LastOffset(), b.MaxTimestampMs()})
	}
	// A header that a sweep emptied has no records for a transaction to decide.
	if b.Count() == 0 {
		return endedTxn{}, false
	}
	p.lastRecords = b.LastOffset()
	if b.Transactional() && p.TxnFirst == noOffset {
		p.TxnFirst = b.BaseOffset()
		ps.open = append(ps.open, p.TxnFirst)
	}
	return endedTxn{}, false
}

func (ps *producers) endTxn(p *producer, b batch.Batch) (endedTxn, bool) {
	marker, readable := b.Marker()
	if readable {
		p.CoordinatorEpoch = marker.CoordinatorEpoch
	}
	if p.TxnFirst == noOffset {
		return endedTxn{}, false
	}
	txn := AbortedTxn{ProducerID: p.ID, First: p.TxnFirst, Marker: b.LastOffset(), LastStable: b.NextOffset()}
	ps.closeTxn(p)
	if len(ps.open) > 0 {
		txn.LastStable = ps.open[0]
	}
	return endedTxn{txn, readable && !marker.Commit}, true
}

func (ps *producers) closeTxn(p *producer) {
	if i, ok := slices.BinarySearch(ps.open, p.TxnFirst); ok {
		ps.open = slices.Delete(ps.open, i, i+1)
	}
	p.TxnFirst = noOffset
}

// Producer returns the state of one producer, if the log knows it.
func (l *Log) Producer(id int64) (Producer, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if p := l.producers.byID[id]; p != nil {
		return p.Producer, true
	}
	return Producer{}, false
}

// Producers returns every known producer, by id.
func (l *Log) Producers() []Producer {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.producers.sorted()
}

func (ps *producers) sorted() []Producer {
	all := make([]Producer, 0, len(ps.byID))
	for _, p := range ps.byID {
		all = append(all, p.Producer)
	}
	slices.SortFunc(all, func(a, b Producer) int { return cmp.Compare(a.ID, b.ID) })
	return all
}

// ExpireProducers forgets the producers that have no open transaction and whose
// last timestamp is at or before beforeMs.
func (l *Log) ExpireProducers(beforeMs int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.producers.byID, func(_ int64, p *producer) bool {
		return p.TxnFirst == noOffset && p.LastTimestampMs <= beforeMs
	})
}
