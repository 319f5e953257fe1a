package storage

import (
	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/policy"
)

// minDeadlineRollMs keeps a tiny deadline from giving each batch a segment.
const minDeadlineRollMs = 100

// Settings are a topic's rules for rolling and indexing.
type Settings struct {
	SegmentBytes int64
	// RollMs limits the age of a segment, both by record time and by arrival.
	RollMs int64
	// DeadlineRollMs is a further limit by arrival alone, or 0.
	DeadlineRollMs     int64
	JitterMs           int64
	IndexBytes         int64
	IndexIntervalBytes int64
	// Retention closes segments sooner, so that it overshoots by little.
	Retention policy.Settings
	// Essential lets the log use part of the space that is kept free on a full disk.
	Essential bool
}

// SettingsFor derives all but Retention and Essential from a topic's settings.
func SettingsFor(topic config.Topic) Settings {
	s := Settings{
		SegmentBytes:       topic.SegmentBytes,
		RollMs:             topic.SegmentMs,
		JitterMs:           min(topic.SegmentJitterMs, topic.SegmentMs),
		IndexBytes:         topic.SegmentIndexBytes,
		IndexIntervalBytes: topic.IndexIntervalBytes,
	}
	if topic.Compact {
		s.RollMs = min(s.RollMs, max(topic.MaxCompactionLagMs, minDeadlineRollMs))
	}
	if topic.ErasureDeadlineMs >= 0 {
		s.DeadlineRollMs = max(topic.ErasureDeadlineMs/4, minDeadlineRollMs)
	}
	return s
}

func (s *Settings) arrivalRollMs() int64 {
	rollMs := min(s.RollMs, s.Retention.OvershootMs())
	if s.DeadlineRollMs > 0 {
		return min(rollMs, s.DeadlineRollMs)
	}
	return rollMs
}

func (s *Settings) rollBytes() int64 { return min(s.SegmentBytes, s.Retention.OvershootBytes()) }

// delaysExpiry reports whether b would keep a segment's first batch for too long.
// A batch that is expired already does not, so an old backfill makes few segments.
func (s *Settings) delaysExpiry(b batch.Batch, firstBatchMs, nowMs int64) bool {
	return b.MaxTimestampMs()-firstBatchMs > s.Retention.OvershootMs() && s.Retention.ExpiryMs(b.MaxTimestampMs()) > nowMs
}
