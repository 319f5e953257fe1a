package cleaner

import (
	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/policy"
)

// memory is the part of policy.State that is not in the log. Cleaner.mu guards it.
type memory struct {
	seen         bool
	settings     policy.Settings
	purgeHeld    bool
	purged       batch.Offset
	startMovedMs int64
	sweptMs      int64

	// Users have deleted the records below deletedBelow. Those below missedBelow
	// were deleted while the replica was away, and have waited long enough.
	deletedBelow, missedBelow batch.Offset
	trimAtMs                  int64

	// The last cut stopped at offset cutAt, before a batch of keptBytes.
	cutAt     batch.Offset
	keptBytes int64
}

// DeletedBelow says that users have deleted the records below offset, which must
// then leave the disk whatever the topic's settings. missed says that they did so
// while this replica was away. Like Touch, it is safe under any lock.
func (h *Handle) DeletedBelow(offset batch.Offset, missed bool) {
	h.cleaner.mu.Lock()
	h.memory.deletedBelow = offset
	if missed {
		h.memory.missedBelow = offset
	}
	h.cleaner.mu.Unlock()
	h.Touch()
}

// complete brings m up to date with st, and fills in the rest of st.
func (m *memory) complete(st *policy.State, settings policy.Settings, nowMs int64) {
	switch {
	case !st.Untrimmed():
		m.startMovedMs = 0
	case !m.seen:
		// It may have moved long before the replica was stopped.
		m.startMovedMs = nowMs - max(settings.ErasureDeadlineMs, 0)
	case m.startMovedMs == 0:
		m.startMovedMs = nowMs
	}

	trimAtMs := nowMs + min(settings.TrimDelayMs(), policy.Never-nowMs)
	if st.HoldsBelow(min(m.missedBelow, st.Start)) {
		trimAtMs = nowMs
	}
	switch {
	case !st.HoldsBelow(min(m.deletedBelow, st.Start)):
		m.trimAtMs = 0
	case m.trimAtMs == 0 || trimAtMs < m.trimAtMs:
		m.trimAtMs = trimAtMs
	}

	m.seen, m.settings = true, settings
	st.PurgeHeld, st.Purged, st.SweptMs = m.purgeHeld, m.purged, m.sweptMs
	st.StartMovedMs, st.TrimAtMs = m.startMovedMs, m.trimAtMs
	if m.cutAt == st.Start {
		st.FirstBatchBytes = m.keptBytes
	}
}

// trimmed notes a sweep that dropped all that lay below the log start at nowMs. If
// the start has moved again, the waiting begins anew.
func (m *memory) trimmed(nowMs int64) {
	if m.startMovedMs != 0 {
		m.startMovedMs = nowMs
	}
	m.trimAtMs = 0
}
