package config

import "math"

// Older names for the defaults of topic settings.
var (
	retentionHours   = intSetting("log.retention.hours", 168, "log.retention.ms in hours, while neither it nor the minutes are set.")
	retentionMinutes = intSetting("log.retention.minutes", 0, "log.retention.ms in minutes, while that is not set.", noDefault)
	rollHours        = intSetting("log.roll.hours", 168, "log.roll.ms in hours, while that is not set.", atLeast(1))
	rollJitterHours  = intSetting("log.roll.jitter.hours", 0, "log.roll.jitter.ms in hours, while that is not set.", atLeast(0))

	flushSchedulerIntervalMs = longSetting("log.flush.scheduler.interval.ms", Unlimited,
		"Stands in for log.flush.interval.ms while that is not set.", atLeast(0))
)

// New topics.
var (
	NumPartitions = intSetting("num.partitions", 1,
		"How many partitions a topic gets when its creator does not say.", atLeast(1))
	DefaultReplicationFactor = intSetting("default.replication.factor", 1,
		"How many replicas a topic gets when its creator does not say. With less than 1, such a topic is refused.")
	AutoCreateTopics = boolSetting("auto.create.topics.enable", true,
		"Whether a client that asks for a missing topic may create it.")
	DeleteTopicEnable = boolSetting("delete.topic.enable", true, "Whether topics may be deleted.")
)

// The cleaner.
var (
	RetentionCheckIntervalMs = longSetting("log.retention.check.interval.ms", 5*minuteMs,
		"The longest that a segment outstays its retention, and the longest that the cleaner sleeps.", atLeast(1))
	CleanerThreads = intSetting("log.cleaner.threads", 1,
		"How many long cleanings run at once.", atLeast(0), actsAsBetween(1, 1024), clusterWide)
	CleanerKeyMemoryBytes = longSetting("log.cleaner.dedupe.buffer.size", 128<<20,
		"The memory that all cleanings together may use to tell keys apart. More keys take longer; they never fail.",
		actsAsAtLeast(1<<10), clusterWide)
	CleanerMaxBytesPerSecond = doubleSetting("log.cleaner.io.max.bytes.per.second", math.MaxFloat64,
		"A limit on what the cleaner reads and writes. Too low a limit makes it late. A value below 1 sets none.",
		noLimitBelowOne, clusterWide)
	_ = boolSetting("log.cleaner.enable", true, "Must stay true: the cleaner is what keeps the deadlines.",
		onlyDefault("the cleaner cannot be turned off; give a topic an empty cleanup.policy to keep all of it"))
)

// noLimitBelowOne keeps a rate of 0 or -1 from stopping the cleaner.
func noLimitBelowOne(s *Setting) {
	s.adjust = func(value string) string {
		if rate, _ := parseDouble(value); rate < 1 {
			return s.Default
		}
		return value
	}
}

// Producers.
var (
	ProducerIDExpirationMs = intSetting("producer.id.expiration.ms", dayMs,
		"A partition forgets a producer's sequence numbers this long after its last write.", atLeast(1), clusterWide)
	ProducerIDExpirationCheckIntervalMs = intSetting("producer.id.expiration.check.interval.ms", 10*minuteMs,
		"How often partitions look for producers to forget.", atLeast(1))
)

// Throttles for moving partitions.
var (
	LeaderThrottledRate = longSetting("leader.replication.throttled.rate", Unlimited,
		"Bytes a second that this broker sends to throttled replicas that are catching up.", atLeast(0), clusterWide)
	FollowerThrottledRate = longSetting("follower.replication.throttled.rate", Unlimited,
		"Bytes a second that this broker's throttled replicas copy while catching up.", atLeast(0), clusterWide)
	_ = longSetting("replica.alter.log.dirs.io.max.bytes.per.second", Unlimited,
		"Has no effect: partitions do not move between one broker's folders.", atLeast(0), clusterWide)
)
