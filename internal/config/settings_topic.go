package config

import (
	"errors"
	"math"
	"regexp"
	"strconv"
)

// What is kept, and for how long.
var (
	CleanupPolicy = listSetting("cleanup.policy", "delete",
		"delete drops old records, compact keeps the latest record of each key, and both may be given. An empty list keeps everything.",
		oneOf("compact", "delete"), inherits("log.cleanup.policy"))
	RetentionMs = longSetting("retention.ms", 7*dayMs,
		"Under delete, a segment goes once its newest record is this old. -1 keeps records for ever. A broker's default must not be 0.",
		atLeast(-1), inherits("log.retention.ms", synonym{retentionMinutes.Setting, minuteMs}, synonym{retentionHours.Setting, hourMs}),
		onBroker(checkedBy(refuseZeroRetention), actsAsAtLeast(-1)))
	RetentionBytes = longSetting("retention.bytes", -1,
		"Under delete, a partition's oldest segments go while at least this much remains. -1 sets no limit.",
		inherits("log.retention.bytes"))
	ErasureDeadlineMs = longSetting("erasure.deadline.ms", -1,
		"A record that is expired, overwritten, tombstoned, aborted or below the log start is off the disk within this time, whatever the segment sizes. -1 turns it off.",
		atLeast(-1), own, inherits("log.erasure.deadline.ms"))
	MinCompactionLagMs = longSetting("min.compaction.lag.ms", 0,
		"Compaction leaves a record alone until it is this old.",
		atLeast(0), inherits("log.cleaner.min.compaction.lag.ms"))
	MaxCompactionLagMs = longSetting("max.compaction.lag.ms", defaultCompactionWindowMs,
		"An overwritten or tombstoned value is off the disk this long after the newer record arrived, with or without traffic. "+
			"While it is not set, it is 7 days more than min.compaction.lag.ms.",
		atLeast(1), defaultFrom(afterMinLag), inherits("log.cleaner.max.compaction.lag.ms"))
	DeleteRetentionMs = longSetting("delete.retention.ms", dayMs,
		"A tombstone stays readable this long after the first cleaning that kept it, and then goes.",
		atLeast(0), inherits("log.cleaner.delete.retention.ms"))
	MinCleanableDirtyRatio = doubleSetting("min.cleanable.dirty.ratio", 0.5,
		"A partition is compacted ahead of its deadlines once more than this share of its closed bytes is new.",
		between(0, 1), inherits("log.cleaner.min.cleanable.ratio"))
)

// errZeroRetention refuses what people write when they mean no limit.
var errZeroRetention = errors.New("0 would keep no record of any topic; -1 means no limit")

func refuseZeroRetention(value string) error {
	if value == "0" {
		return errZeroRetention
	}
	return nil
}

const defaultCompactionWindowMs = 7 * dayMs

// afterMinLag keeps the default maximum lag above any minimum lag, so that a
// topic that sets only the minimum is never refused, nor always late.
func afterMinLag(l Layers) string {
	minLagMs := min(MinCompactionLagMs.In(l), Unlimited-defaultCompactionWindowMs)
	return strconv.FormatInt(minLagMs+defaultCompactionWindowMs, 10)
}

// Segments.
var (
	SegmentBytes = intSetting("segment.bytes", 1<<30,
		"A new segment starts rather than let one grow past this size. Under retention.bytes it starts sooner.",
		atLeast(1<<20), inherits("log.segment.bytes"))
	internalSegmentBytes = intSetting("internal.segment.bytes", 0,
		"segment.bytes without its minimum, for tests.", noDefault, hidden, topicOnly)
	SegmentMs = longSetting("segment.ms", 7*dayMs,
		"A segment closes this long after its first record arrived, or once its timestamps span this long. Under retention.ms it closes sooner.",
		atLeast(1), inherits("log.roll.ms", synonym{rollHours.Setting, hourMs}))
	SegmentJitterMs = longSetting("segment.jitter.ms", 0,
		"Each segment closes up to this much earlier, so that partitions do not all roll together.",
		atLeast(0), inherits("log.roll.jitter.ms", synonym{rollJitterHours.Setting, hourMs}))
	SegmentIndexBytes = intSetting("segment.index.bytes", 10<<20,
		"A new segment starts once an index reaches this size.",
		atLeast(4), inherits("log.index.size.max.bytes"))
	IndexIntervalBytes = intSetting("index.interval.bytes", 4096,
		"How many bytes of records lie between index entries.",
		atLeast(0), inherits("log.index.interval.bytes"))
)

// What a producer may write.
var (
	MaxMessageBytes = intSetting("max.message.bytes", 1048588,
		"The largest record batch accepted, after compression.",
		atLeast(0), inherits("message.max.bytes"))
	MaxDecompressedBytes = intSetting("max.decompressed.message.bytes", math.MaxInt32-8,
		"The largest record accepted inside a compressed batch.",
		between(1, math.MaxInt32-8), inherits("max.decompressed.message.bytes"))
	CompressionType = stringSetting("compression.type", "producer",
		"The codec that batches are stored in. producer stores them as they arrive.",
		oneOf("producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"), inherits("compression.type"))
	TimestampType = stringSetting("message.timestamp.type", "CreateTime",
		"Whether a record's time is the producer's or the broker's.",
		oneOf("CreateTime", "LogAppendTime"), inherits("log.message.timestamp.type"))
	TimestampBeforeMaxMs = longSetting("message.timestamp.before.max.ms", Unlimited,
		"Under CreateTime, a record dated further back than this is refused.",
		atLeast(0), inherits("log.message.timestamp.before.max.ms"))
	TimestampAfterMaxMs = longSetting("message.timestamp.after.max.ms", hourMs,
		"Under CreateTime, a record dated further ahead than this is refused.",
		atLeast(0), inherits("log.message.timestamp.after.max.ms"))
)

// Durability and replication.
var (
	FlushBeforeAck = stringSetting("flush.before.ack", string(FlushAlways),
		"When an acks=all write waits for fsync: always, on every in-sync replica; auto, while only one replica is in sync; or never, as in Kafka.",
		oneOf(string(FlushAuto), string(FlushAlways), string(FlushNever)), own, inherits("log.flush.before.ack"))
	FlushMessages = longSetting("flush.messages", Unlimited,
		"A partition is fsynced after this many records.",
		atLeast(1), inherits("log.flush.interval.messages"))
	FlushMs = longSetting("flush.ms", Unlimited,
		"A partition is fsynced this long after a write.",
		atLeast(0), inherits("log.flush.interval.ms", synonym{flushSchedulerIntervalMs.Setting, 1}))
	MinInSyncReplicas = intSetting("min.insync.replicas", 1,
		"With fewer replicas in sync, acks=all writes are refused and nothing new becomes readable.",
		atLeast(1), inherits("min.insync.replicas"))
	LeaderThrottledReplicas = listSetting("leader.replication.throttled.replicas", "",
		"The partition:broker pairs, or *, that leader.replication.throttled.rate applies to.",
		checkedBy(checkThrottledReplicas), topicOnly)
	FollowerThrottledReplicas = listSetting("follower.replication.throttled.replicas", "",
		"The partition:broker pairs, or *, that follower.replication.throttled.rate applies to.",
		checkedBy(checkThrottledReplicas), topicOnly)
)

var throttledReplicas = regexp.MustCompile(`^(\*|(\d+:\d+)?(,(\d+:\d+)?)*)$`)

func checkThrottledReplicas(value string) error {
	if !throttledReplicas.MatchString(value) {
		return errors.New("must be * or partition:broker pairs, such as 0:1,1:2")
	}
	return nil
}
