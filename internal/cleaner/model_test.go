package cleaner_test

import (
	"bytes"
	"fmt"
	"math"
	"regexp"
	"slices"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/policy"
)

type outcome int

const (
	committed outcome = iota
	open
	aborted
)

// record is all that was ever written at one offset.
type record struct {
	key, value             []byte
	marker                 bool
	producer               int64
	timestampMs, arrivalMs int64
	outcome                outcome
	endedMs                int64 // when its transaction ended, or else its arrival
	markerOffset           int
	// releasedMs is when the user let it go, by an erasure or by moving the log start.
	releasedMs int64
	horizonMs  int64
	// It got its horizon between these times.
	stampedMs, stampSeenMs int64
	gone                   bool
	// lapsed is set if it went while the topic was not compacted, and so overwrites nothing.
	lapsed bool
}

func (r *record) tombstone() bool { return r.key != nil && r.value == nil }

func (r *record) ageStartMs() int64 {
	if r.timestampMs < 0 {
		return r.arrivalMs
	}
	return min(r.timestampMs, r.arrivalMs)
}

// model is the promises, written out record by record with no regard to cost.
// The settings do not change between two checks.
type model struct {
	records   []record
	checkedMs int64
	// calmMs is the last time at which something excused lateness.
	calmMs int64
}

const (
	never        = math.MaxInt64 / 2
	checkEveryMs = 500 // log.retention.check.interval.ms
)

// overwriter returns the first committed record below limit that replaces the one at offset.
func (m *model) overwriter(offset int, limit int) *record {
	for i := offset + 1; i < min(limit, len(m.records)); i++ {
		if r := &m.records[i]; !r.marker && !r.lapsed && r.outcome == committed && r.key != nil && bytes.Equal(r.key, m.records[offset].key) {
			return r
		}
	}
	return nil
}

// mayGo is "never earlier".
func (m *model) mayGo(offset int, s config.Topic, p *partition) bool {
	r, nowMs, offsets := &m.records[offset], p.clock.NowMs(), p.log.Offsets()
	sinceMs := r.ageStartMs()
	if s.ErasureDeadlineMs < 0 && r.timestampMs >= 0 {
		sinceMs = r.timestampMs
	}
	expired := s.Delete && s.RetentionMs >= 0 && nowMs-sinceMs > s.RetentionMs
	aged := nowMs-r.ageStartMs() >= s.MinCompactionLagMs
	horizonMs := min(r.horizonMs, r.stampedMs+s.DeleteRetentionMs)
	if horizonMs == 0 {
		horizonMs = m.checkedMs + s.DeleteRetentionMs
	}
	switch {
	case r.releasedMs != 0:
		return true
	case offset < int(offsets.Start) && s.Delete && (expired || r.marker || s.RetentionBytes >= 0):
		return true
	case offset >= int(offsets.LastStable):
		return false
	case !s.Compact:
		return !r.marker && s.ErasureDeadlineMs >= 0 && (expired || r.outcome == aborted)
	case !r.marker && aged && (r.outcome == aborted || m.overwriter(offset, int(offsets.LastStable)) != nil):
		return true
	case int64(offset) >= p.purged.Load():
		return false
	case r.marker || r.tombstone():
		return nowMs >= horizonMs
	}
	return expired && s.ErasureDeadlineMs >= 0
}

// dueMs is "never later": when the record must be off the disk, before the grace.
func (m *model) dueMs(offset int, s config.Topic) int64 {
	r, dueMs := &m.records[offset], int64(never)
	promise := func(sinceMs, withinMs int64) { dueMs = min(dueMs, max(sinceMs, m.calmMs)+min(withinMs, never)) }
	deadlineMs := s.ErasureDeadlineMs
	if deadlineMs < 0 {
		deadlineMs = never
	}
	if r.marker {
		return never
	}
	if s.Compact {
		lagMs := min(s.MaxCompactionLagMs, deadlineMs, never)
		if newer := m.overwriter(offset, len(m.records)); newer != nil {
			promise(newer.endedMs, lagMs)
		}
		if r.tombstone() && r.horizonMs != 0 {
			horizonMs := min(r.horizonMs, max(r.stampSeenMs, m.calmMs)+s.DeleteRetentionMs)
			promise(max(horizonMs, m.calmMs+s.MinCompactionLagMs, r.arrivalMs+s.MinCompactionLagMs), 0)
		} else if r.tombstone() {
			promise(r.endedMs, lagMs+s.DeleteRetentionMs)
		}
	}
	if r.outcome == aborted {
		promise(r.endedMs, deadlineMs)
	}
	if r.releasedMs != 0 {
		promise(r.releasedMs, deadlineMs)
	}
	if s.Delete && s.RetentionMs >= 0 {
		expiryMs := r.ageStartMs() + s.RetentionMs
		if r.ageStartMs() != r.timestampMs {
			// Its segment may be from before the deadline, and then tells arrival less well.
			expiryMs = max(expiryMs, m.calmMs+s.RetentionMs)
		}
		if !r.tombstone() || !s.Compact {
			promise(max(expiryMs, r.arrivalMs), deadlineMs)
		}
		promise(m.segmentExpiryMs(r, s), checkEveryMs)
	}
	return dueMs
}

// segmentExpiryMs is when the segment that r was written to, and all before it, have expired.
func (m *model) segmentExpiryMs(r *record, s config.Topic) int64 {
	closedMs := max(r.arrivalMs+s.SegmentMs, m.calmMs) + 100
	expiryMs := closedMs
	for _, other := range m.records {
		if other.arrivalMs > closedMs {
			break
		}
		if expiryMs = max(expiryMs, other.timestampMs+s.RetentionMs); other.timestampMs < 0 {
			expiryMs = max(expiryMs, closedMs+s.RetentionMs)
		}
	}
	return expiryMs
}

// check compares the log with the model, and notes what has gone.
func (m *model) check(p *partition) {
	p.Helper()
	s, nowMs := p.Settings(), p.clock.NowMs()
	if offsets := p.log.Offsets(); int(offsets.End) != len(m.records) {
		p.Fatalf("the log ends at %d, want %d", offsets.End, len(m.records))
	} else if offsets.LastStable < offsets.End || p.purged.Load() < int64(offsets.End) {
		m.calmMs = nowMs
	}
	present := m.read(p, s)
	for offset := range m.records {
		r := &m.records[offset]
		if !present[offset] && !r.gone && !m.mayGo(offset, s, p) {
			p.Fatalf("offset %d went early, at %d: %+v\n%+v", offset, nowMs, *r, p.describe())
		}
		r.lapsed = r.lapsed || !present[offset] && !r.gone && !s.Compact
		r.gone = !present[offset]
		if !r.gone && nowMs > m.dueMs(offset, s)+policy.GraceMs {
			p.Fatalf("offset %d was due at %d, and is there at %d: %+v\n%+v", offset, m.dueMs(offset, s), nowMs, *r, p.describe())
		}
	}
	m.checkedMs = nowMs
}

func (m *model) read(p *partition, s config.Topic) []bool {
	p.Helper()
	present, last := make([]bool, len(m.records)), batch.Offset(-1)
	p.eachRecord(func(b batch.Batch, got *batch.Record) {
		r := &m.records[got.Offset]
		same := r.marker == b.Control() && got.TimestampMs == r.timestampMs && (r.marker ||
			bytes.Equal(got.Key, r.key) && bytes.Equal(got.Value, r.value) && got.Tombstone() == r.tombstone())
		if !same || r.gone || got.Offset <= last {
			p.Fatalf("offset %d, after %d, holds %+v; want %+v", got.Offset, last, *got, *r)
		}
		present[got.Offset], last = true, got.Offset
		horizonMs, _ := b.DeleteHorizonMs()
		if !r.marker && !r.tombstone() || horizonMs == r.horizonMs {
			return
		}
		latestMs := r.horizonMs
		if latestMs == 0 {
			r.stampedMs, r.stampSeenMs, latestMs = m.checkedMs, p.clock.NowMs(), p.clock.NowMs()+s.DeleteRetentionMs
		}
		if horizonMs < r.stampedMs+s.DeleteRetentionMs || horizonMs > latestMs {
			p.Fatalf("the horizon of offset %d became %d: %+v", got.Offset, horizonMs, *r)
		}
		r.horizonMs = horizonMs
	})
	return present
}

// checkNothingReturns looks for records that have outlived what shadowed them.
func (m *model) checkNothingReturns(p *partition, byKey bool) {
	p.Helper()
	listed := p.log.AbortedTxns(0, batch.Offset(len(m.records)))
	newest := map[string]*record{}
	for offset, r := range slices.Backward(m.records) {
		if r.marker {
			continue
		}
		if r.markerOffset > 0 && !r.gone && m.records[r.markerOffset].gone {
			p.Fatalf("offset %d has outlived its marker", offset)
		}
		known := false
		for _, txn := range listed {
			known = known || txn.ProducerID == r.producer && int(txn.First) <= offset && offset < int(txn.Marker)
		}
		if !r.gone && known != (r.outcome == aborted) {
			p.Fatalf("offset %d is %+v, but the aborted transactions are %+v", offset, r, listed)
		}
		if r.key == nil || r.outcome != committed {
			continue
		}
		if shadow := newest[string(r.key)]; shadow == nil {
			newest[string(r.key)] = &m.records[offset]
		} else if shadow.gone && !r.gone && byKey {
			p.Fatalf("offset %d has outlived the last record of its key", offset)
		}
	}
}

var valuePattern = regexp.MustCompile(`<value \d+>`)

func valueAt(offset int) []byte { return fmt.Appendf(nil, "<value %d>", offset) }

// checkDisk looks in every file for values that have gone, and checks the summaries' counts.
func (m *model) checkDisk(p *partition) {
	p.Helper()
	s, start := p.Settings(), int(p.log.Offsets().Start)
	first := int(p.log.Summaries()[0].BaseOffset)
	for name, content := range p.disk.Contents() {
		for _, value := range valuePattern.FindAll(content, -1) {
			var offset int
			_, err := fmt.Sscanf(string(value), "<value %d>", &offset)
			// Matches inside compressed batches can be garbled.
			if err != nil || offset >= len(m.records) || m.records[offset].producer != plainProducer {
				continue
			}
			awaitsTrimming := offset >= first && offset < start && p.clock.NowMs() <= m.dueMs(offset, s)+policy.GraceMs
			if m.records[offset].gone && !awaitsTrimming {
				p.Fatalf("%s still holds offset %d\n%+v", name, offset, p.describe())
			}
		}
	}
	for _, segment := range p.log.Segments() {
		var stats batch.Stats
		must(p.T, segment.Scan(func(_ int64, b batch.Batch) error {
			counted, err := batch.Scan(b)
			stats.Add(counted)
			return err
		}))
		if summary := segment.Summary(); summary.Stats != stats {
			p.Fatalf("the summary is %+v, but the segment holds %+v", summary, stats)
		}
	}
}
