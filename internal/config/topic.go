package config

import (
	"fmt"
	"slices"
)

// FlushMode is a value of flush.before.ack.
type FlushMode string

// The flush modes.
const (
	// FlushAuto fsyncs before acknowledging while one replica is in sync.
	FlushAuto FlushMode = "auto"
	// FlushAlways fsyncs on every in-sync replica before acknowledging.
	FlushAlways FlushMode = "always"
	// FlushNever leaves flushing to the operating system, as Kafka does.
	FlushNever FlushMode = "never"
)

// Topic is a topic's effective settings. It is comparable, so a part can tell
// whether anything changed.
type Topic struct {
	Compact, Delete bool
	// RetentionMs and RetentionBytes are negative when they are off.
	RetentionMs, RetentionBytes int64

	// SegmentBytes is internal.segment.bytes where that is set.
	SegmentBytes       int64
	SegmentMs          int64
	SegmentJitterMs    int64
	SegmentIndexBytes  int64
	IndexIntervalBytes int64

	DeleteRetentionMs      int64
	MinCompactionLagMs     int64
	MaxCompactionLagMs     int64
	MinCleanableDirtyRatio float64
	// ErasureDeadlineMs is negative when it is off.
	ErasureDeadlineMs int64

	MaxMessageBytes      int64
	MaxDecompressedBytes int64
	LogAppendTime        bool
	TimestampBeforeMaxMs int64
	TimestampAfterMaxMs  int64
	// Compression is producer, uncompressed, gzip, snappy, lz4 or zstd.
	Compression string

	FlushMessages     int64
	FlushMs           int64
	FlushBeforeAck    FlushMode
	MinInSyncReplicas int
}

// TopicSettings resolves the layers. It parses text, so callers keep the result.
func (l Layers) TopicSettings() Topic {
	policy := CleanupPolicy.In(l)
	segmentBytes := SegmentBytes
	if internalSegmentBytes.SetIn(l) {
		segmentBytes = internalSegmentBytes
	}
	return Topic{
		Compact:        slices.Contains(policy, "compact"),
		Delete:         slices.Contains(policy, "delete"),
		RetentionMs:    RetentionMs.In(l),
		RetentionBytes: RetentionBytes.In(l),

		SegmentBytes:       int64(segmentBytes.In(l)),
		SegmentMs:          SegmentMs.In(l),
		SegmentJitterMs:    SegmentJitterMs.In(l),
		SegmentIndexBytes:  int64(SegmentIndexBytes.In(l)),
		IndexIntervalBytes: int64(IndexIntervalBytes.In(l)),

		DeleteRetentionMs:      DeleteRetentionMs.In(l),
		MinCompactionLagMs:     MinCompactionLagMs.In(l),
		MaxCompactionLagMs:     MaxCompactionLagMs.In(l),
		MinCleanableDirtyRatio: MinCleanableDirtyRatio.In(l),
		ErasureDeadlineMs:      ErasureDeadlineMs.In(l),

		MaxMessageBytes:      int64(MaxMessageBytes.In(l)),
		MaxDecompressedBytes: int64(MaxDecompressedBytes.In(l)),
		LogAppendTime:        TimestampType.In(l) == "LogAppendTime",
		TimestampBeforeMaxMs: TimestampBeforeMaxMs.In(l),
		TimestampAfterMaxMs:  TimestampAfterMaxMs.In(l),
		Compression:          CompressionType.In(l),

		FlushMessages:     FlushMessages.In(l),
		FlushMs:           FlushMs.In(l),
		FlushBeforeAck:    FlushMode(FlushBeforeAck.In(l)),
		MinInSyncReplicas: MinInSyncReplicas.In(l),
	}
}

// checkConsistent refuses a deadline that the minimum lag would always break.
func (t Topic) checkConsistent() error {
	if t.MinCompactionLagMs > t.MaxCompactionLagMs {
		return fmt.Errorf("min.compaction.lag.ms (%d) must not be above max.compaction.lag.ms (%d)",
			t.MinCompactionLagMs, t.MaxCompactionLagMs)
	}
	if t.ErasureDeadlineMs >= 0 && t.ErasureDeadlineMs < t.MinCompactionLagMs {
		return fmt.Errorf("erasure.deadline.ms (%d) must not be below min.compaction.lag.ms (%d)",
			t.ErasureDeadlineMs, t.MinCompactionLagMs)
	}
	return nil
}
