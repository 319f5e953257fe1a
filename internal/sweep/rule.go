package sweep

import "github.com/winnow/winnow/internal/batch"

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
		pastHorizon: ok && m.Settings.PastHorizon(&seg.Summary, max(horizonMs, 1), m.NowMs) && b.NextOffset() <= m.purgeBelow,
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
	if stamped {
		horizonMs = m.Settings.HorizonIn(&r.seg.Summary, horizonMs)
	} else if horizonMs = m.Settings.HorizonMs(m.NowMs); horizonMs != 0 {
		m.restamp.set(first)
	}
	if !stamped && m.Erase == nil || announces {
		m.result.HorizonMs = max(m.result.HorizonMs, horizonMs)
	}
}
