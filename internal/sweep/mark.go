package sweep

import (
	"context"
	"errors"
	"slices"

	"github.com/winnow/winnow/internal/batch"
)

// marker makes one pass over the surveyed segments, newest first.
type marker struct {
	*sweep
	keys   *keys // nil unless the sweep compacts
	hasher *hasher
	// The pass compares the keys of one part in parts.
	part, parts int

	batches []batch.Batch
	places  []batch.KeyPlace
	entries []entry
}

func (s *sweep) mark(ctx context.Context) error {
	m := &marker{sweep: s, parts: 1}
	if !s.Compact {
		return m.pass(ctx)
	}
	var dirty, all ordinal // at most, by the summaries
	for _, seg := range s.segments {
		if seg.marked && s.compacts(seg) {
			if all += ordinal(seg.Records); seg.end > s.before.CleanOffset {
				dirty += ordinal(seg.Records)
			}
		}
	}
	m.hasher, m.keys = newHasher(), newKeys(&s.dead, dirty, all, s.KeyMemoryBytes, s.log.Scratch)
	defer m.keys.close()
	err := m.pass(ctx)
	if err == nil {
		err = m.keys.finish(ctx)
	}
	// Without a spill, as on a full disk, read the log once for each tableful of keys.
	m.keys.dropSpill()
	for m.parts = int(dirty)/m.keys.table.capacity() + 1; errors.Is(err, errOverflow); m.parts *= 2 {
		s.totalBytes += int64(m.parts) * s.surveyedBytes
		for m.part, err = 0, nil; m.part < m.parts && err == nil; m.part++ {
			m.keys.restart(dirty)
			err = m.pass(ctx)
		}
	}
	return err
}

func (m *marker) pass(ctx context.Context) error {
	for _, seg := range slices.Backward(m.segments) {
		if seg.surveyed && seg.spans == nil {
			if err := m.survey(ctx, seg); err != nil {
				return err
			}
			if m.keys != nil && seg.firstDirty > seg.first {
				m.keys.firstDirty = max(m.keys.firstDirty, seg.firstDirty)
			}
		}
		if !seg.marked {
			m.advance(seg.surveyedBytes())
			continue
		}
		seg.erased = 0
		for spans := seg.spans; len(spans) > 0; {
			from := len(spans) - adjacent(len(spans), func(i int) *span { return &spans[len(spans)-1-i] })
			if err := m.markSpans(ctx, seg, spans[from:]); m.expired(seg, err) {
				return nil
			} else if err != nil {
				return err
			}
			spans = spans[:from]
		}
	}
	return nil
}

func (m *marker) markSpans(ctx context.Context, seg *segment, spans []span) error {
	bytesOf, err := m.readSpans(ctx, seg, spans)
	if err != nil {
		return err
	}
	var doneBytes int64
	for i := range slices.Backward(spans) {
		sp := &spans[i]
		if m.batches, err = split(m.batches[:0], seg, sp, bytesOf(sp)); err != nil {
			return err
		}
		sp.stats = batch.Stats{}
		first := sp.next
		for _, b := range slices.Backward(m.batches) {
			first -= ordinal(b.Count())
			stats, err := m.markBatch(seg, b, first)
			if errors.Is(err, batch.ErrCorrupt) {
				return &badBatch{seg, sp.position, err}
			} else if err != nil {
				return err
			}
			sp.stats.Add(stats)
		}
		doneBytes += sp.size
	}
	m.advance(doneBytes)
	return nil
}

// markBatch returns the counts of the batch as it is, unless all of it is dead.
func (m *marker) markBatch(seg *segment, b batch.Batch, first ordinal) (batch.Stats, error) {
	next := first + ordinal(b.Count())
	// An erasure reads on, to count what it matches.
	if (b.NextOffset() <= m.start || m.aborted.holds(b)) && (m.Erase == nil || b.Control()) {
		m.dead.setRange(first, next)
		return batch.Stats{}, nil
	}
	rule := m.ruleFor(seg, b)
	compare := m.keys != nil && !b.Control() && !rule.aborted && b.NextOffset() <= m.after.CleanOffset
	r := &m.reader
	r.Reset(b)
	places, stats, err := r.Keys(m.places[:0])
	if m.places = places; err != nil {
		return stats, err
	}
	if rule.applies {
		r.Rewind()
		for i := first; r.Next(); i++ {
			if m.dies(&rule, &r.Record) {
				m.dead.set(i)
			}
		}
	}
	m.stampTombstones(b, first, &rule, stats)

	judged := m.parts == 1
	if compare {
		all, err := m.keys.offer(m.digests(first))
		if err != nil {
			return stats, err
		}
		judged = judged && all
	}
	if judged {
		return stats, m.stashSurvivors(b, first)
	}
	return stats, nil
}

// digests returns the entries of the batch just read, newest first. A record that
// dies for another reason is among them, since it still overwrites older ones.
func (m *marker) digests(first ordinal) []entry {
	entries, places := m.entries[:0], m.places
	for i := len(places) - 1; i >= 0; i-- {
		if key := m.reader.Key(places[i]); key != nil {
			entries = append(entries, entry{m.hasher.digest(key), first + ordinal(i)})
		} else {
			m.dead.set(first + ordinal(i))
		}
	}
	if m.entries = entries; m.parts > 1 {
		return slices.DeleteFunc(entries, func(e entry) bool { return share(e.lo, m.parts) != m.part })
	}
	return entries
}

// rule is what can kill a record of one batch, apart from a newer one.
type rule struct {
	applies         bool
	seg             *segment
	aborted         bool
	pastHorizon     bool
	expiredBeforeMs int64
	// Of the batch's tombstones, those that announce the erasure, and others that stay.
	announcing, unrelated int
}

func (m *marker) ruleFor(seg *segment, b batch.Batch) rule {
	if b.Control() {
		return rule{}
	}
	horizonMs, ok := b.DeleteHorizonMs()
	r := rule{
		seg: seg, aborted: m.Erase != nil && m.aborted.holds(b),
		pastHorizon: ok && m.Settings.PastHorizon(max(horizonMs, 1), m.NowMs) && b.NextOffset() <= m.purgeBelow,
	}
	if b.NextOffset() <= m.expireBelow() {
		r.expiredBeforeMs = m.Settings.ExpiredBeforeMs(m.NowMs)
	}
	r.applies = r.pastHorizon || r.expiredBeforeMs > 0 || b.BaseOffset() < m.start || m.Erase != nil
	return r
}

func (m *marker) dies(r *rule, record *batch.Record) bool {
	if m.Erase != nil && m.erases(r, record) || record.Offset < m.start || r.aborted {
		return true
	}
	gone := r.seg.AgeStartMs(record.TimestampMs) < r.expiredBeforeMs
	if m.Settings.Compact {
		if record.Tombstone() {
			gone = r.pastHorizon
		}
		r.seg.purges = r.seg.purges || gone
	}
	return gone
}

// stampTombstones gives a horizon to tombstones whose older records are all dead.
func (m *marker) stampTombstones(b batch.Batch, first ordinal, r *rule, stats batch.Stats) {
	announces := r.announcing > 0 && r.unrelated == 0
	if stats.Tombstones == 0 || b.NextOffset() > m.after.CleanOffset && !announces {
		return
	}
	horizonMs, stamped := b.DeleteHorizonMs()
	if !stamped {
		if horizonMs = m.Settings.HorizonMs(m.NowMs); horizonMs != 0 {
			m.restamp.set(first)
		}
	}
	if !stamped && m.Erase == nil || announces {
		m.result.HorizonMs = max(m.result.HorizonMs, horizonMs)
	}
}
