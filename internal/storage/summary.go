package storage

import (
	"math"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/policy"
)

const summaryTag = "WSUM"

// summary is all that is known of a segment without reading it.
//
// A summary file is written only after the bytes that it counts are durable,
// and is believed only if the segment has exactly that many. So it needs no
// sync of its own: losing it costs one scan. Its slices are only appended to or
// replaced, so a copy of the struct is a stable view.
type summary struct {
	policy.Summary
	// arrivalBoundMs is the latest time at which the segment accepts a batch.
	// After a crash it bounds the arrival of batches that the file does not count.
	arrivalBoundMs int64
	newest         timeMark
	emptyBatches   int64
	// Checksums of the two index files.
	offsetIndexSum, timeIndexSum int64

	epochs  epochs
	aborted []AbortedTxn
	damage  []Damage
}

func newSummary(base batch.Offset) summary {
	return summary{
		Summary: policy.Summary{BaseOffset: base, NextOffset: base},
		newest:  timeMark{ms: batch.NoTimestamp},
	}
}

// arrivalsOnly returns a summary that counts no bytes, and so makes recovery
// scan the segment, but still tells when its batches arrived.
func (s *summary) arrivalsOnly() summary {
	kept := newSummary(s.BaseOffset)
	kept.FirstArrivalMs, kept.LastArrivalMs, kept.Merged = s.FirstArrivalMs, s.LastArrivalMs, s.Merged
	kept.arrivalBoundMs, kept.StampedMs = s.arrivalBoundMs, s.StampedMs
	return kept
}

// count adds a batch to everything but the arrival times.
func (s *summary) count(b batch.Batch, stats batch.Stats) {
	first, last := s.FirstArrivalMs, s.LastArrivalMs
	s.Add(b, stats, last, true)
	s.FirstArrivalMs = first
	s.newest.raise(b)
	s.epochs = s.epochs.with(b.LeaderEpoch(), b.BaseOffset())
	if b.Count() == 0 {
		s.emptyBatches++
	}
}

// countDamage adds a stretch at the end of the segment that cannot be read.
func (s *summary) countDamage(d Damage) {
	d.Position = s.Bytes
	s.damage = append(s.damage, d)
	s.Bytes += d.Bytes
	s.DamagedBytes += d.Bytes
	s.NextOffset = max(s.NextOffset, d.Next)
}

// numbers lists the fixed fields in the order of the file.
func (s *summary) numbers() []*int64 {
	return []*int64{
		(*int64)(&s.BaseOffset), (*int64)(&s.NextOffset), &s.Bytes,
		&s.Records, &s.Tombstones, &s.NullTexts, &s.Markers, &s.Aborts, &s.Untimed,
		&s.MinTimestampMs, &s.MaxTimestampMs, &s.HorizonMs, &s.FirstBatchMs,
		&s.FirstArrivalMs, &s.LastArrivalMs, &s.arrivalBoundMs,
		&s.newest.ms, (*int64)(&s.newest.last), &s.emptyBatches,
		&s.offsetIndexSum, &s.timeIndexSum,
	}
}

func (s *summary) encode() []byte {
	e := newEncoder(summaryTag)
	for _, n := range s.numbers() {
		e.ints(*n)
	}
	e.ints(intOf(s.Merged), int64(len(s.epochs)))
	for _, start := range s.epochs {
		e.ints(int64(start.epoch), int64(start.offset))
	}
	e.ints(int64(len(s.aborted)))
	for _, txn := range s.aborted {
		e.ints(txn.ProducerID, int64(txn.First), int64(txn.Marker), int64(txn.LastStable))
	}
	e.ints(int64(len(s.damage)))
	for _, d := range s.damage {
		e.ints(d.Position, d.Bytes, int64(d.First), int64(d.Next))
	}
	e.ints(s.StampedMs)
	return e.finish()
}

func decodeSummary(data []byte) (summary, error) {
	var s summary
	d := newDecoder(summaryTag, data)
	offset := func() batch.Offset { return batch.Offset(d.int()) }
	for _, n := range s.numbers() {
		*n = d.int()
	}
	d.require(s.BaseOffset >= 0 && s.NextOffset >= s.BaseOffset && s.Bytes >= 0 && s.Bytes <= math.MaxUint32)
	s.Merged = d.int() != 0
	for range d.count(16) {
		s.epochs = append(s.epochs, epochStart{batch.Epoch(d.int()), offset()})
	}
	for range d.count(32) {
		s.aborted = append(s.aborted, AbortedTxn{d.int(), offset(), offset(), offset()})
	}
	var end int64
	for range d.count(32) {
		damage := Damage{Position: d.int(), Bytes: d.int(), First: offset(), Next: offset()}
		d.require(damage.Position >= end && damage.Bytes > 0 && damage.Bytes <= s.Bytes-damage.Position)
		end = damage.Position + damage.Bytes
		s.damage = append(s.damage, damage)
		s.DamagedBytes += damage.Bytes
	}
	if d.version >= 2 {
		s.StampedMs = d.int()
	}
	return s, d.finish()
}
