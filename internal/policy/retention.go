package policy

import "github.com/winnow/winnow/internal/batch"

// Loss is what retention deletes: the first Segments of a log.
type Loss struct {
	Segments int   `json:"segments"`
	Bytes    int64 `json:"bytes"`
	Records  int64 `json:"records"`
	// Start is the log start afterwards.
	Start batch.Offset `json:"start"`
}

// Expired returns what retention under s would delete at nowMs. Given changed
// settings, it previews the change.
func Expired(st State, s Settings, nowMs int64) Loss {
	count := max(st.belowStart(), st.oversize(s))
	for i := count; i < len(st.Segments) && s.ExpiresByTime(); i++ {
		if seg := &st.Segments[i]; s.expiryMs(seg) <= nowMs {
			count = i + 1
		} else if seg.Records > 0 {
			break
		}
	}
	loss := Loss{Start: st.Start}
	for i, seg := range st.Segments[:count] {
		if st.end(i) > max(st.HighWatermark, st.Start) || st.active(i) && seg.Bytes == 0 {
			break
		}
		loss.Segments++
		loss.Bytes += seg.Bytes
		loss.Records += seg.Records
		loss.Start = max(loss.Start, st.end(i))
	}
	return loss
}

// belowStart counts the closed segments that lie wholly below the log start.
func (st *State) belowStart() int {
	count := 0
	for !st.active(count) && st.end(count) <= st.Start {
		count++
	}
	return count
}

// oversize counts the segments without which the log still has retention.bytes.
func (st *State) oversize(s Settings) int {
	if !s.Delete || s.RetentionBytes < 0 {
		return 0
	}
	var keptBytes int64
	count := len(st.Segments)
	for count > 0 && keptBytes < s.RetentionBytes {
		count--
		keptBytes += st.Segments[count].Bytes
	}
	return count
}

// expiryMs is the first time at which the whole segment is past retention.ms.
func (s Settings) expiryMs(seg *Summary) int64 {
	if s.hasDeadline() {
		return s.ExpiryMs(seg.youngestMs())
	}
	return s.ExpiryMs(max(seg.youngestMs(), seg.MaxTimestampMs))
}

// ExpiryMs is the first time at which data that counts its age from sinceMs is
// past retention.ms.
func (s Settings) ExpiryMs(sinceMs int64) int64 {
	if !s.ExpiresByTime() {
		return Never
	}
	return plus(plus(sinceMs, s.RetentionMs), 1)
}

// BatchExpiryMs is ExpiryMs for a batch of seg with the given greatest timestamp.
func (s Settings) BatchExpiryMs(seg *Summary, maxTimestampMs int64) int64 {
	if maxTimestampMs < 0 || seg.Untimed > 0 {
		return s.ExpiryMs(max(seg.LastArrivalMs, maxTimestampMs))
	}
	return s.ExpiryMs(maxTimestampMs)
}

func (a *agenda) retention() {
	if a.belowStart() > 0 {
		a.add(Duty{Action: Delete, Reason: LogStart, StartMs: a.nowMs, DueMs: a.StartMovedMs})
	}
	if a.oversize(a.Settings) > 0 {
		a.deleteSegment(0, RetentionSize, 0, a.outgrownMs())
	} else {
		a.excessPrefix()
	}
	if !a.ExpiresByTime() {
		return
	}
	// Segments that sweeps have left without records shield none behind them.
	for i := range a.Segments {
		seg := &a.Segments[i]
		a.deleteSegment(i, RetentionTime, a.expiryMs(seg), a.expiryMs(seg))
		if seg.Records > 0 {
			a.expiredPrefix(i)
			break
		}
	}
}

// outgrownMs is a time by which the log had retention.bytes without its first segment.
func (a *agenda) outgrownMs() int64 {
	i := 0
	for laterBytes := int64(0); laterBytes < a.RetentionBytes; laterBytes += a.Segments[i].Bytes {
		i++
	}
	return a.Segments[i].LastArrivalMs
}

// deleteSegment lets a segment live for one check interval at least, as it may
// on Kafka. Otherwise each write of old records would open and delete a segment.
func (a *agenda) deleteSegment(i int, reason Reason, earliestMs, sinceMs int64) {
	seg := &a.Segments[i]
	if a.active(i) && seg.Bytes == 0 {
		return
	}
	d := Duty{Action: Delete, Reason: reason, EarliestMs: earliestMs}
	d.StartMs, d.DueMs = a.after(seg, a.checkMs())
	d.DueMs = max(d.DueMs, plus(sinceMs, a.checkMs()))
	if !a.active(i) && a.end(i) > a.HighWatermark && max(d.StartMs, earliestMs) <= a.nowMs {
		d.Hold = HighWatermark
	}
	a.add(d)
}
