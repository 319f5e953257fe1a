package cleaner

import (
	"errors"

	"github.com/winnow/winnow/internal/policy"
	"github.com/winnow/winnow/internal/sweep"
)

// deleteSegments removes the whole segments that retention or the log start lets go.
func (h *Handle) deleteSegments(reason policy.Reason) (rollErr error) {
	log, v := h.partition.Log(), h.observe()
	// Closed, the active segment can go as soon as the high watermark passes it.
	replicated := v.state
	replicated.HighWatermark = replicated.End
	if policy.Expired(replicated, v.settings, v.nowMs).Segments == len(v.state.Segments) {
		rollErr = log.Roll()
		v = h.observe()
	}
	loss := policy.Expired(v.state, v.settings, v.nowMs)
	advance := h.partition.AdvanceStart
	if loss.Start == v.state.Start {
		advance = log.AdvanceStart // only files are left to delete
	}
	if err := advance(loss.Start); err != nil || loss.Segments == 0 {
		return errors.Join(rollErr, err)
	}
	total := v.state.Totals()
	h.record(Cleaning{Action: policy.Delete, Reason: reason, StartedMs: v.nowMs, Result: sweep.Result{
		BytesBefore: total.Bytes, BytesAfter: total.Bytes - loss.Bytes,
		RecordsBefore: total.Records, RecordsAfter: total.Records - loss.Records, RecordsRemoved: loss.Records,
	}}, 0)
	return rollErr
}

// cutSegment moves the log start into a segment that is too wide to wait for.
func (h *Handle) cutSegment() error {
	log, v := h.partition.Log(), h.observe()
	cut, due := policy.CutOf(v.state, v.settings, v.nowMs)
	if !due {
		return nil
	}
	if cut.Segment == len(v.state.Segments)-1 {
		if err := log.Roll(); err != nil {
			return err
		}
	}
	for _, file := range log.Segments() {
		if file.Summary().BaseOffset != v.state.Segments[cut.Segment].BaseOffset {
			continue
		}
		prefix, keptBytes, err := sweep.Prefix(h.ctx, file, cut, v.settings, v.nowMs)
		if err != nil {
			return err
		}
		h.cleaner.mu.Lock()
		h.memory.cutAt, h.memory.keptBytes = max(prefix, v.state.Start), keptBytes
		h.cleaner.mu.Unlock()
		if start := min(prefix, v.state.HighWatermark); start > v.state.Start {
			return h.partition.AdvanceStart(start)
		}
	}
	return nil
}
