package storage

import (
	"sort"

	"github.com/winnow/winnow/internal/batch"
)

const (
	offsetEntryBytes = 8
	timeEntryBytes   = 12
	txnEntryBytes    = 34
)

// index holds a segment's two sparse indexes in Kafka's file formats. Entries
// are only appended, so a copy of the struct is a stable view.
type index struct {
	base    batch.Offset
	offsets []byte // last offset of a batch (relative), its position
	times   []byte // greatest timestamp so far, last offset of its batch (relative)
}

func (x index) len() int { return len(x.offsets) / offsetEntryBytes }

func (x index) offset(i int) batch.Offset {
	return x.base + batch.Offset(be.Uint32(x.offsets[i*offsetEntryBytes:]))
}

// position returns the start of the segment for entry -1.
func (x index) position(i int) int64 {
	if i < 0 {
		return 0
	}
	return int64(be.Uint32(x.offsets[i*offsetEntryBytes+4:]))
}

// floorByOffset returns the last entry at or below offset, or -1.
func (x index) floorByOffset(offset batch.Offset) int {
	return sort.Search(x.len(), func(i int) bool { return x.offset(i) > offset }) - 1
}

// floorByPosition returns the last entry at or before pos, or -1.
func (x index) floorByPosition(pos int64) int {
	return sort.Search(x.len(), func(i int) bool { return x.position(i) > pos }) - 1
}

func (x index) timeLen() int { return len(x.times) / timeEntryBytes }

func (x index) time(i int) int64 { return int64(be.Uint64(x.times[i*timeEntryBytes:])) }

// offsetBeforeTime returns an offset below which every timestamp is less than ms.
func (x index) offsetBeforeTime(ms int64) batch.Offset {
	i := sort.Search(x.timeLen(), func(i int) bool { return x.time(i) >= ms }) - 1
	if i < 0 {
		return x.base
	}
	return x.timeOffset(i)
}

func (x index) timeOffset(i int) batch.Offset {
	return x.base + batch.Offset(be.Uint32(x.times[i*timeEntryBytes+8:]))
}

// add indexes the batch at pos if it is far enough from the last entry.
// newest is the greatest timestamp up to and including that batch.
func (x *index) add(last batch.Offset, pos int64, newest timeMark, intervalBytes int64) {
	if pos-x.position(x.len()-1) <= intervalBytes {
		return
	}
	x.offsets = be.AppendUint32(be.AppendUint32(x.offsets, uint32(last-x.base)), uint32(pos))
	x.addTime(newest)
}

func (x *index) addTime(newest timeMark) {
	if n := x.timeLen(); newest.ms >= 0 && (n == 0 || newest.ms > x.time(n-1)) {
		x.times = be.AppendUint32(be.AppendUint64(x.times, uint64(newest.ms)), uint32(newest.last-x.base))
	}
}

// full follows Kafka, which keeps one time entry free for closing the segment.
func (x index) full(maxBytes int64) bool {
	return int64(x.len()) >= maxBytes/offsetEntryBytes || int64(x.timeLen()) >= maxBytes/timeEntryBytes-1
}

// timeMark is a timestamp and the last offset of the first batch that has it.
type timeMark struct {
	ms   int64
	last batch.Offset
}

func (m *timeMark) raise(b batch.Batch) {
	if b.Count() > 0 && b.MaxTimestampMs() > m.ms {
		*m = timeMark{b.MaxTimestampMs(), b.LastOffset()}
	}
}
