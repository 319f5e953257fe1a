package storage_test

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/storage"
)

// twin is a log as two slices, which answers every question by looking at all of it.
type twin struct {
	stored  []batch.Batch // what the log holds
	written []batch.Batch // what it would hold without sweeps and retention

	start, end batch.Offset
	durable    batch.Offset
	// committed is never truncated. Only what lies below it is swept or removed.
	committed batch.Offset
}

func (m twin) clone() twin {
	m.stored, m.written = slices.Clone(m.stored), slices.Clone(m.written)
	return m
}

func (m *twin) add(b batch.Batch) {
	m.stored, m.written, m.end = append(m.stored, b), append(m.written, b), b.NextOffset()
}

func (m *twin) cut(end batch.Offset) {
	beyond := func(b batch.Batch) bool { return b.LastOffset() >= end }
	m.stored, m.written = slices.DeleteFunc(m.stored, beyond), slices.DeleteFunc(m.written, beyond)
	m.end, m.durable, m.committed = end, min(m.durable, end), min(m.committed, end)
}

func (m *twin) advance(start batch.Offset) {
	m.start = max(m.start, start)
	m.stored = slices.DeleteFunc(m.stored, func(b batch.Batch) bool { return b.LastOffset() < m.start })
}

func (m *twin) between(from, to batch.Offset) []batch.Batch {
	return slices.DeleteFunc(slices.Clone(m.stored), func(b batch.Batch) bool { return b.LastOffset() < from || b.LastOffset() >= to })
}

// transactions returns the aborted ones, and the first offsets of the open ones by producer.
func (m *twin) transactions() (aborted []storage.AbortedTxn, open map[int64]batch.Offset) {
	open = map[int64]batch.Offset{}
	for _, b := range m.written {
		first, isOpen := open[b.ProducerID()]
		if marker, ok := b.Marker(); ok {
			if isOpen && !marker.Commit {
				aborted = append(aborted, storage.AbortedTxn{ProducerID: b.ProducerID(), First: first, Marker: b.BaseOffset()})
			}
			delete(open, b.ProducerID())
		} else if b.Transactional() && !isOpen {
			open[b.ProducerID()] = b.BaseOffset()
		}
	}
	return aborted, open
}

type twinRecord struct {
	offset      batch.Offset
	timestampMs int64
	key, value  string
	committed   bool
}

func (m *twin) records() []twinRecord {
	aborted, open := m.transactions()
	var records []twinRecord
	for _, b := range m.stored {
		first, isOpen := open[b.ProducerID()]
		committed := !b.Control() && (!isOpen || b.BaseOffset() < first) && !slices.ContainsFunc(aborted, func(txn storage.AbortedTxn) bool {
			return txn.ProducerID == b.ProducerID() && txn.First <= b.BaseOffset() && b.BaseOffset() < txn.Marker
		})
		for r, err := range b.Records() {
			if err != nil {
				panic(err) // The twin built the batch itself.
			}
			if r.Offset >= m.start {
				records = append(records, twinRecord{r.Offset, r.TimestampMs, string(r.Key), string(r.Value), committed})
			}
		}
	}
	return records
}

func sameBatches(a, b []batch.Batch) bool {
	return slices.EqualFunc(a, b, func(x, y batch.Batch) bool { return bytes.Equal(x, y) })
}

func (f *fixture) stored() []batch.Batch {
	f.Helper()
	var all []batch.Batch
	must(f.T, f.Scan(0, f.Offsets().End, func(b batch.Batch) error {
		all = append(all, slices.Clone(b))
		return nil
	}))
	return all
}

// agrees asks the log and its twin the same questions.
func (f *fixture) agrees(m *twin, rng *rand.Rand) {
	f.Helper()
	f.wantRange(m.start, m.end)
	if got := f.stored(); !sameBatches(got, m.stored) {
		f.Fatalf("the log holds %s\nits twin holds %s", describe(got), describe(m.stored))
	}
	if damage := f.Damage(); len(damage) > 0 || f.LostData() {
		f.Fatalf("found damage %v, lost data %v", damage, f.LostData())
	}
	records := m.records()
	for range 4 {
		f.agreesOnRead(m, records, rng)
	}
	f.agreesOnSearches(m, records, rng)
	f.agreesOnProducers(m)
	f.agreesOnSummaries(m)
	for _, b := range m.stored {
		if got := f.EpochAt(b.LastOffset()); got != b.LeaderEpoch() {
			f.Fatalf("offset %d has epoch %d, want %d", b.LastOffset(), got, b.LeaderEpoch())
		}
	}
}

func (f *fixture) agreesOnRead(m *twin, records []twinRecord, rng *rand.Rand) {
	f.Helper()
	if len(m.stored) == 0 {
		return
	}
	req := storage.ReadRequest{
		Offset: m.start + batch.Offset(rng.Int64N(int64(m.end-m.start))), UpTo: pick(rng, m.stored).NextOffset(),
		MaxBytes: rng.IntN(3000), AtLeastOne: true, Follower: rng.IntN(2) == 0,
	}
	want := m.between(req.Offset, req.UpTo)
	for len(want) > 0 && !req.Follower && !slices.ContainsFunc(records, func(r twinRecord) bool {
		return r.offset >= req.Offset && r.offset <= want[0].LastOffset()
	}) {
		want = want[1:]
	}
	if len(want) == 0 && req.Offset < req.UpTo {
		f.wantRead(req, fmt.Sprintf("%d-%[1]de", req.UpTo-1))
		return
	}
	result, err := f.Read(req)
	must(f.T, err)
	size, got := result.Len(), batchesOf(f.T, result)
	if len(got) > len(want) || !sameBatches(got, want[:len(got)]) || (len(got) == 0) != (len(want) == 0) ||
		(len(got) > 1 && size > req.MaxBytes) || (len(got) > 0 && result.Next != got[len(got)-1].NextOffset()) ||
		(!req.Follower && slices.ContainsFunc(got, func(b batch.Batch) bool { return b.Count() == 0 })) {
		f.Fatalf("%+v gave %s up to %d, want the start of %s", req, describe(got), result.Next, describe(want))
	}
}

func (f *fixture) agreesOnSearches(m *twin, records []twinRecord, rng *rand.Rand) {
	f.Helper()
	ms := rng.Int64N(maxTimestampMs)
	first := slices.IndexFunc(records, func(r twinRecord) bool { return r.timestampMs >= ms })
	if got, ok, err := f.OffsetForTime(ms, m.end); err != nil || ok != (first >= 0) || (ok && got.Offset != records[first].offset) {
		f.Fatalf("time %d gave %+v, %v, %v; want record %d", ms, got, ok, err, first)
	}

	f.SetHighWatermark(m.end)
	key := fmt.Sprint("k", rng.IntN(keyCount))
	var want, got, wantCommitted, gotCommitted []batch.Offset
	for _, r := range records {
		if r.committed {
			wantCommitted = append(wantCommitted, r.offset)
		}
		if r.committed && r.key == key {
			want = slices.Insert(want, 0, r.offset)
		}
	}
	must(f.T, f.History(f.Context(), []byte(key), m.end, func(found storage.Found) error {
		got = append(got, found.Offset)
		return nil
	}))
	must(f.T, f.ScanCommitted(0, m.end, func(b batch.Batch) error {
		for r, err := range b.Records() {
			if err != nil {
				return err
			}
			if r.Offset >= m.start {
				gotCommitted = append(gotCommitted, r.Offset)
			}
		}
		return nil
	}))
	if !slices.Equal(got, want) || !slices.Equal(gotCommitted, wantCommitted) {
		f.Fatalf("%s is at %v, want %v; committed are %v, want %v", key, got, want, gotCommitted, wantCommitted)
	}
}

func (f *fixture) agreesOnProducers(m *twin) {
	f.Helper()
	_, open := m.transactions()
	stable := slices.Min(append(slices.Collect(maps.Values(open)), m.end))
	if got := f.SetHighWatermark(m.end).LastStable; got != max(stable, m.start) {
		f.Fatalf("the last stable offset is %d, want %d", got, stable)
	}
	lastSent := map[int64]batch.Batch{}
	for _, b := range m.written {
		if b.ProducerID() >= 0 && !b.Control() {
			lastSent[b.ProducerID()] = b
		}
	}
	for id, b := range lastSent {
		if len(m.between(b.LastOffset(), b.NextOffset())) == 0 {
			continue
		}
		if got, _ := f.Producer(id); got.LastSequence != b.LastSequence() {
			f.Fatalf("producer %d is at %+v, want sequence %d", id, got, b.LastSequence())
		}
	}
}

func (f *fixture) agreesOnSummaries(m *twin) {
	f.Helper()
	for _, sum := range f.Summaries() {
		if sum.BaseOffset < m.start {
			continue
		}
		var want batch.Stats
		var size int64
		for _, b := range m.between(sum.BaseOffset, sum.NextOffset) {
			want.Add(statsOf(f.T, b))
			size += int64(len(b))
		}
		if sum.Stats != want || sum.Bytes != size || (size > 0 && (sum.LastArrivalMs == 0 || sum.FirstArrivalMs > sum.LastArrivalMs)) {
			f.Fatalf("the summary is %+v, want %d bytes with %+v", sum, size, want)
		}
	}
}

func pick[T any](rng *rand.Rand, from []T) T { return from[rng.IntN(len(from))] }
