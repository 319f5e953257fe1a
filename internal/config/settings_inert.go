package config

import "errors"

const (
	noTiering     = "Has no effect: Winnow has no tiered storage."
	noCodecLevels = "Has no effect: when the broker compresses, it uses the codec's default level."
)

// Kafka's topic settings that tools and topic definitions carry along. Those
// that are harmless are accepted; those that promise something are refused.
var (
	_ = boolSetting("unclean.leader.election.enable", false,
		"Must stay false: a stale leader would lose acknowledged records and bring deleted ones back.",
		onlyDefault("Winnow refuses this, because a stale leader loses acknowledged records and brings deleted ones back"),
		inherits("unclean.leader.election.enable"))
	_ = longSetting("file.delete.delay.ms", minuteMs,
		"An upper bound only: files are deleted at once.",
		atLeast(0), inherits("log.segment.delete.delay.ms"))
	_ = boolSetting("preallocate", false,
		"Has no effect: segments grow as they are written.", inherits("log.preallocate"))

	_ = intSetting("compression.gzip.level", -1, noCodecLevels,
		between(-1, 9), checkedBy(refuseZero), inherits("compression.gzip.level"))
	_ = intSetting("compression.lz4.level", 9, noCodecLevels, between(1, 17), inherits("compression.lz4.level"))
	_ = intSetting("compression.zstd.level", 3, noCodecLevels, between(-131072, 22), inherits("compression.zstd.level"))

	_ = boolSetting("remote.storage.enable", false, "Must stay false: Winnow has no tiered storage.",
		onlyDefault("Winnow has no tiered storage"), topicOnly)
	_ = longSetting("local.retention.ms", -2, noTiering, atLeast(-2), inherits("log.local.retention.ms"))
	_ = longSetting("local.retention.bytes", -2, noTiering, atLeast(-2), inherits("log.local.retention.bytes"))
	_ = longSetting("remote.copy.lag.ms", 0, noTiering, atLeast(-1), inherits("log.remote.copy.lag.ms"))
	_ = longSetting("remote.copy.lag.bytes", -1, noTiering, atLeast(-1), inherits("log.remote.copy.lag.bytes"))
	_ = boolSetting("remote.log.copy.disable", false, noTiering, topicOnly)
	_ = boolSetting("remote.log.delete.on.disable", false, noTiering, topicOnly)

	_ = boolSetting("errors.deadletterqueue.group.enable", false, "Has no effect: Winnow has no share groups.", topicOnly)
)

func refuseZero(value string) error {
	if value == "0" {
		return errors.New("must not be 0")
	}
	return nil
}
