package audit

import "github.com/winnow/winnow/internal/policy"

// sum adds lengths of time, any of which may have no bound.
func sum(lengthsMs ...int64) (total int64) {
	for _, ms := range lengthsMs {
		total += min(ms, policy.Never-total)
	}
	return total
}

// lifetimes are the longest that data can stay on a healthy broker's disk.
func (r rules) lifetimes() policy.Lifetimes {
	if !r.onKafka() {
		return policy.LifetimesOf(r.Settings)
	}
	// Kafka's compaction never reaches an active segment, which only a write
	// closes. So it bounds nothing, and all that follows comes from retention.
	if !r.ExpiresByTime() || r.Compact && r.cluster.CleanerOff {
		return policy.Lifetimes{RecordMs: policy.Never, OverwrittenMs: policy.Never, DeletedKeyMs: policy.Never}
	}
	expiredMs := sum(r.segmentSpanMs(), r.aheadMs(), r.RetentionMs)
	segmentMs := sum(expiredMs, r.removalMs())
	if !r.Compact {
		return policy.Lifetimes{RecordMs: segmentMs, OverwrittenMs: segmentMs, DeletedKeyMs: segmentMs}
	}
	// Compaction merges segments, and the result ages from its newest record. A
	// live value can be carried along so for ever. An overwritten one cannot,
	// for the round that would merge it drops it. A tombstone can be, from its
	// first round until its horizon, and then waits out retention once more.
	return policy.Lifetimes{
		RecordMs:      policy.Never,
		OverwrittenMs: segmentMs,
		DeletedKeyMs:  sum(expiredMs, r.DeleteRetentionMs, r.aheadMs(), r.RetentionMs, r.removalMs()),
	}
}

// segmentSpanMs is how much newer than a record the last one of its segment can be.
func (r rules) segmentSpanMs() int64 {
	spanMs := r.SegmentMs
	if !r.onKafka() {
		spanMs = r.SegmentSpanMs()
	}
	if r.Compact {
		return min(spanMs, r.MaxCompactionLagMs)
	}
	return spanMs
}

// segmentBytes is the size at which a segment closes.
func (r rules) segmentBytes() int64 {
	if r.onKafka() {
		return r.SegmentBytes
	}
	return r.SegmentLimitBytes()
}

// aheadMs is how far into the future a producer may date a record, where that matters.
func (r rules) aheadMs() int64 {
	if r.LogAppendTime || r.ErasureDeadlineMs >= 0 {
		return 0
	}
	return r.TimestampAfterMaxMs
}

// removalMs is how long an expired segment's files can stay.
func (r rules) removalMs() int64 {
	if r.onKafka() && r.Compact {
		return sum(max(r.cluster.CleanerBackoffMs, r.CheckIntervalMs), r.fileDelayMs)
	}
	return sum(r.CheckIntervalMs, r.fileDelayMs)
}

// judgedMs is the lifetime that is held against a deadline. On a compacted topic
// the latest value of a key is current data, which is meant to stay.
func (r rules) judgedMs(longest policy.Lifetimes) int64 {
	if r.Compact {
		return max(longest.OverwrittenMs, longest.DeletedKeyMs)
	}
	return longest.RecordMs
}

func (r rules) meets(deadlineMs int64) bool {
	return r.judgedMs(r.lifetimes()) <= deadlineMs && r.MinCompactionLagMs <= r.MaxCompactionLagMs
}
