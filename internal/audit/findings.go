package audit

import (
	"fmt"
	"time"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/policy"
	"github.com/winnow/winnow/internal/words"
)

// Code names a kind of finding.
type Code string

// The kinds of finding.
const (
	SettingsHidden     Code = "settings_hidden"
	UnlimitedRetention Code = "unlimited_retention"
	LongRetention      Code = "long_retention"
	SegmentAge         Code = "segment_age"
	CleanerOff         Code = "cleaner_off"
	QuietPartitions    Code = "quiet_partitions"
	NoMaxLag           Code = "no_max_lag"
	SlowCompaction     Code = "slow_compaction"
	MergedSegments     Code = "merged_segments"
	FutureTimestamps   Code = "future_timestamps"
	OldRecords         Code = "old_records"
	OverwrittenValues  Code = "overwritten_values"
	NullText           Code = "null_text"
	KeylessRecords     Code = "keyless_records"
	DeleteHorizons     Code = "delete_horizons"
	KeyInSeveral       Code = "key_in_several_partitions"
)

// Finding is one thing that bears on how long a topic's data stays. Exceeds
// says that it can keep data past the deadline.
type Finding struct {
	Code    Code   `json:"code"`
	Exceeds bool   `json:"exceeds"`
	Text    string `json:"text"`
}

// clockSkew is how far ahead a timestamp may be without being called future.
const clockSkew = time.Minute

type examination struct {
	rules
	Evidence
	deadlineMs int64

	longest  policy.Lifetimes
	findings []Finding
	// dataIsAtFault says that records exceed the deadline in a way that no setting mends.
	dataIsAtFault bool
}

func (e *examination) find(code Code, exceeds bool, format string, args ...any) {
	e.findings = append(e.findings, Finding{code, exceeds, fmt.Sprintf(format, args...)})
}

func (e *examination) ago(at *time.Time) int64 { return e.cluster.NowMs - at.UnixMilli() }

func (e *examination) examine() {
	switch {
	case e.judgedMs(e.longest) <= e.deadlineMs:
	case !e.Compact:
		e.retention()
	case e.onKafka():
		e.kafkaCompaction()
	default:
		e.winnowCompaction()
	}
	e.timestamps()
	if e.Compact {
		e.horizons()
		e.keys()
	}
}

var duration = config.FormatDurationMs

func (e *examination) retention() {
	switch {
	case !e.Delete:
		e.find(UnlimitedRetention, true, "Its cleanup.policy is empty, so it keeps every record for ever.")
	case e.RetentionMs < 0 || e.RetentionMs == policy.Never:
		e.find(UnlimitedRetention, true, "retention.ms has no limit, so a record can stay for ever; a limit on size is none on time.")
	case e.RetentionMs > e.deadlineMs:
		e.find(LongRetention, true, "retention.ms is %s, which is longer than the deadline.", duration(e.RetentionMs))
	case e.ErasureDeadlineMs >= 0:
		e.find(LongRetention, true, "An expired record has erasure.deadline.ms (%s) to go after retention.ms (%s).", duration(e.ErasureDeadlineMs), duration(e.RetentionMs))
	case e.aheadMs() > e.deadlineMs:
		e.futureAllowed()
	default:
		e.find(SegmentAge, true, "A record waits for the newest one in its segment, so to retention.ms (%s) add the time that a segment spans (%s), "+
			"how far ahead a record may be dated (%s) and the time until the files go (%s).",
			duration(e.RetentionMs), spell(e.segmentSpanMs()), duration(e.aheadMs()), duration(e.removalMs()))
	}
}

func spell(ms int64) string {
	if ms == policy.Never {
		return "no limit"
	}
	return words.AtMost(ms)
}

func (e *examination) futureAllowed() {
	e.find(FutureTimestamps, true, "A producer may date a record ahead (message.timestamp.after.max.ms: %s), which keeps its segment and all later ones until that date has expired.",
		spell(e.aheadMs()))
}

func (e *examination) kafkaCompaction() {
	switch {
	case e.cluster.CleanerOff:
		e.find(CleanerOff, true, "log.cleaner.enable is false on a broker, so nothing is ever compacted there.")
	case !e.ExpiresByTime():
		quiet := ""
		if e.QuietSince != nil && e.ago(e.QuietSince) > clockSkew.Milliseconds() {
			quiet = " The quietest partition's last record is " + words.Span(e.ago(e.QuietSince)) + " old."
		}
		e.find(QuietPartitions, true, "Kafka never compacts the active segment, and only a new write closes it. "+
			"Once a partition goes quiet, its overwritten values and deleted keys stay without limit.%s", quiet)
		if e.MaxCompactionLagMs == policy.Never {
			e.noMaxLag()
		}
	case e.aheadMs() > e.deadlineMs:
		e.futureAllowed()
	default:
		e.find(SlowCompaction, true, "On a partition that goes quiet only retention removes data: an overwritten value after up to %s, and a deleted key, "+
			"whose tombstone can be merged into newer segments, after up to %s.", spell(e.longest.OverwrittenMs), spell(e.longest.DeletedKeyMs))
	}
}

func (e *examination) winnowCompaction() {
	if e.MaxCompactionLagMs == policy.Never && e.ErasureDeadlineMs < 0 {
		e.noMaxLag()
		return
	}
	e.find(SlowCompaction, true, "An overwritten value can stay for %s, and a deleted key, whose tombstone is kept for delete.retention.ms, for %s.",
		spell(e.longest.OverwrittenMs), spell(e.longest.DeletedKeyMs))
}

func (e *examination) noMaxLag() {
	e.find(NoMaxLag, true, "max.compaction.lag.ms has no limit, so compaction waits until %.0f%% of a partition is new, however long that takes.", 100*e.MinCleanableDirtyRatio)
}

func (e *examination) timestamps() {
	if !e.Compact && e.OldestRecordAt != nil && e.ago(e.OldestRecordAt) > e.deadlineMs {
		e.find(OldRecords, false, "It holds a record dated %s ago, which is past the deadline unless it was written later than that.", words.Span(e.ago(e.OldestRecordAt)))
	}
	if e.onKafka() && e.Compact && e.ExpiresByTime() {
		e.find(MergedSegments, false, "Compaction merges segments, which then age from their newest record, so a key's latest value can outlive retention.ms without limit.")
	}
	if e.NewestRecordAt == nil || -e.ago(e.NewestRecordAt) <= clockSkew.Milliseconds() || !e.ExpiresByTime() || e.ErasureDeadlineMs >= 0 {
		return
	}
	// The record is there, whatever limit on timestamps holds today.
	aheadMs := -e.ago(e.NewestRecordAt)
	dated := e.rules
	dated.LogAppendTime, dated.TimestampAfterMaxMs = false, max(e.aheadMs(), aheadMs)
	e.longest = dated.lifetimes()
	exceeds := e.judgedMs(e.longest) > e.deadlineMs && sum(aheadMs, e.RetentionMs) > e.deadlineMs || e.meets(e.deadlineMs) && !dated.meets(e.deadlineMs)
	e.dataIsAtFault = e.dataIsAtFault || exceeds
	remedy := "Under erasure.deadline.ms it could not."
	if e.onKafka() {
		remedy = "No Kafka setting undoes that; kafka-delete-records.sh can remove the records up to it."
	}
	e.find(FutureTimestamps, exceeds, "It holds a record dated %s ahead, which keeps its segment and all later ones until that date has expired. %s", words.Span(aheadMs), remedy)
}

// horizons counts those that Kafka gave under a longer delete.retention.ms.
func (e *examination) horizons() {
	if !e.onKafka() || e.HorizonAt == nil {
		return
	}
	aheadMs := -e.ago(e.HorizonAt)
	if aheadMs <= sum(e.DeleteRetentionMs, clockSkew.Milliseconds()) {
		return
	}
	stamped := e.rules
	stamped.DeleteRetentionMs = aheadMs
	e.longest.DeletedKeyMs = max(e.longest.DeletedKeyMs, stamped.lifetimes().DeletedKeyMs)
	exceeds := aheadMs > e.deadlineMs && e.longest.DeletedKeyMs > e.deadlineMs || e.meets(e.deadlineMs) && !stamped.meets(e.deadlineMs)
	e.dataIsAtFault = e.dataIsAtFault || exceeds
	e.find(DeleteHorizons, exceeds, "It holds a tombstone that compaction will keep for another %s. "+
		"Kafka fixed that time when it first compacted the tombstone, and a lower delete.retention.ms does not move it.", words.Span(aheadMs))
}

func (e *examination) keys() {
	if e.OverwrittenSince != nil {
		e.find(OverwrittenValues, false, "The sample has %s still on the disk; the oldest was replaced %s ago.",
			words.Count(e.OverwrittenValues, "overwritten value"), words.Span(max(0, e.ago(e.OverwrittenSince))))
	}
	// Compaction takes all of these for live data, so only retention removes them.
	stays := e.longest.RecordMs > e.deadlineMs
	if e.NullTexts > 0 {
		e.find(NullText, stays, "The latest value of %s in the sample is the text null, which deletes nothing. Write a tombstone, a record with no value, for each.",
			words.Count(e.NullTexts, "key"))
	}
	if e.KeysInSeveralPartitions > 0 {
		e.find(KeyInSeveral, stays, "The sample has %s in more than one partition, as happens when a topic grows. "+
			"Compaction works within a partition, so a new value or a tombstone must go to each of them.", words.Count(e.KeysInSeveralPartitions, "key"))
	}
	keylessStay := stays && !e.onKafka() && e.KeylessRecords > 0
	if e.KeylessRecords > 0 {
		fate := "Compaction leaves them and no tombstone can delete them; retention or 'winnow purge' does."
		if e.onKafka() {
			fate = "Kafka's next compaction deletes them."
		}
		e.find(KeylessRecords, keylessStay, "The sample has %s without a key. %s", words.Count(e.KeylessRecords, "record"), fate)
	}
	e.dataIsAtFault = e.dataIsAtFault || keylessStay || stays && e.NullTexts+e.KeysInSeveralPartitions > 0
}
