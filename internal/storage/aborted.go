package storage

import (
	"cmp"
	"slices"
	"sort"

	"github.com/winnow/winnow/internal/batch"
)

// AbortedTxn is a transaction whose records a read_committed consumer must skip.
type AbortedTxn struct {
	ProducerID    int64
	First, Marker batch.Offset
	// LastStable is the first offset that was undecided after the marker.
	LastStable batch.Offset
}

// AbortedTxns returns the aborted transactions that overlap the offsets from
// from up to to, in the order of their markers.
func (l *Log) AbortedTxns(from, to batch.Offset) []AbortedTxn {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.abortedTxns(from, to)
}

func (l *Log) abortedTxns(from, to batch.Offset) []AbortedTxn {
	var found []AbortedTxn
	for _, s := range l.segments[l.segmentAfter(from):] {
		txns := s.summary.aborted
		for _, txn := range txns[sort.Search(len(txns), func(i int) bool { return txns[i].Marker >= from }):] {
			if txn.First < to {
				found = append(found, txn)
			}
			if txn.LastStable >= to {
				return found
			}
		}
	}
	return found
}

// uncommitted returns the transactions whose records a reader of the offsets from
// from up to to must skip: the aborted ones, and above the last stable offset those
// that are not yet decided. The caller holds l.mu.
func (l *Log) uncommitted(from, to batch.Offset) AbortedSet {
	txns := l.abortedTxns(from, to)
	if to <= l.offsets().LastStable {
		return NewAbortedSet(txns)
	}
	txns = append(txns, l.unreplicated...)
	slices.SortFunc(txns, func(a, b AbortedTxn) int { return cmp.Compare(a.Marker, b.Marker) })
	for _, p := range l.producers.byID {
		if p.TxnFirst != noOffset {
			txns = append(txns, AbortedTxn{ProducerID: p.ID, First: p.TxnFirst, Marker: everything})
		}
	}
	return NewAbortedSet(txns)
}

// isUncommitted reports whether b belongs to such a transaction.
func (l *Log) isUncommitted(b batch.Batch) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.uncommitted(b.BaseOffset(), b.NextOffset()).Holds(b)
}

// AbortedSet tells which batches belong to aborted transactions.
type AbortedSet map[int64][]AbortedTxn

// NewAbortedSet indexes transactions that are in the order of their markers.
func NewAbortedSet(txns []AbortedTxn) AbortedSet {
	set := AbortedSet{}
	for _, txn := range txns {
		set[txn.ProducerID] = append(set[txn.ProducerID], txn)
	}
	return set
}

// Holds reports whether b is part of one of the transactions.
func (set AbortedSet) Holds(b batch.Batch) bool {
	if !b.Transactional() {
		return false
	}
	txns := set[b.ProducerID()]
	i := sort.Search(len(txns), func(i int) bool { return txns[i].Marker >= b.BaseOffset() })
	return i < len(txns) && txns[i].First <= b.BaseOffset()
}

// encodeTxnIndex gives Kafka's file, which is written only for its tools.
func encodeTxnIndex(txns []AbortedTxn) []byte {
	var data []byte
	for _, txn := range txns {
		data = be.AppendUint16(data, 0)
		for _, n := range []int64{txn.ProducerID, int64(txn.First), int64(txn.Marker), int64(txn.LastStable)} {
			data = be.AppendUint64(data, uint64(n))
		}
	}
	return data
}
