package config

import "math"

// Consumer groups.
var (
	GroupMinSessionTimeoutMs = intSetting("group.min.session.timeout.ms", 6000,
		"The shortest session that a member of a classic group may ask for.", actsAsAtLeast(1))
	GroupMaxSessionTimeoutMs = intSetting("group.max.session.timeout.ms", 30*minuteMs,
		"The longest session that a member of a classic group may ask for.", actsAsAtLeast(1))
	GroupInitialRebalanceDelayMs = intSetting("group.initial.rebalance.delay.ms", 3000,
		"How long an empty classic group waits for more members before it first assigns partitions.", actsAsAtLeast(0))
	GroupMaxSize = intSetting("group.max.size", math.MaxInt32,
		"The most members that a classic group may have. No group can have more than 20,000.", atLeast(1))

	ConsumerSessionTimeoutMs = intSetting("group.consumer.session.timeout.ms", 45_000,
		"Under the consumer protocol, how long a silent member keeps its partitions.", atLeast(1))
	ConsumerHeartbeatIntervalMs = intSetting("group.consumer.heartbeat.interval.ms", 5000,
		"Under the consumer protocol, how often members send heartbeats: at least three times a session.", atLeast(1))
	ConsumerGroupMaxSize = intSetting("group.consumer.max.size", math.MaxInt32,
		"The most members that a group may have under the consumer protocol. No group can have more than 20,000.", atLeast(1))
	ConsumerAssignors = listSetting("group.consumer.assignors", "uniform,range",
		"The assignors that members may choose under the consumer protocol. The first is the default.", oneOf("uniform", "range"))
	ConsumerMigrationPolicy = stringSetting("group.consumer.migration.policy", "bidirectional",
		"In which direction a group with members may change between the classic and the consumer protocol.",
		oneOf("bidirectional", "upgrade", "downgrade", "disabled"))
)

// Committed offsets.
var (
	OffsetsRetentionMinutes = intSetting("offsets.retention.minutes", 7*24*60,
		"How long a group's offset stays once no member subscribes to its topic.", atLeast(1))
	OffsetsRetentionCheckIntervalMs = longSetting("offsets.retention.check.interval.ms", 10*minuteMs,
		"How often expired offsets and groups are removed.", atLeast(1))
	OffsetMetadataMaxBytes = intSetting("offset.metadata.max.bytes", 4096,
		"The longest note that may be committed with an offset.", actsAsBetween(0, math.MaxInt16))
	OffsetsTopicPartitions = intSetting("offsets.topic.num.partitions", 50,
		"How many partitions __consumer_offsets is created with.", atLeast(1))
	OffsetsTopicReplicationFactor = shortSetting("offsets.topic.replication.factor", 3,
		"How many replicas __consumer_offsets and __erasures have. With fewer brokers they start with one on each, and gain the rest as brokers join.", atLeast(1))
	OffsetsTopicSegmentBytes = intSetting("offsets.topic.segment.bytes", 100<<20,
		"The segment size that __consumer_offsets is created with.", atLeast(1), actsAsAtLeast(1<<20))
)

// Transactions.
var (
	TransactionMaxTimeoutMs = intSetting("transaction.max.timeout.ms", 15*minuteMs,
		"The longest timeout that a producer may ask for, and so the longest that a transaction can hold back cleaning.", atLeast(1))
	TransactionalIDExpirationMs = intSetting("transactional.id.expiration.ms", 7*dayMs,
		"A transactional id is forgotten this long after its last transaction.", atLeast(1))
	TransactionalIDExpirationCheckIntervalMs = intSetting("transaction.remove.expired.transaction.cleanup.interval.ms", 60*minuteMs,
		"How often expired transactional ids are removed.", atLeast(1))
	TransactionsTopicPartitions = intSetting("transaction.state.log.num.partitions", 50,
		"How many partitions __transaction_state is created with.", atLeast(1))
	TransactionsTopicReplicationFactor = shortSetting("transaction.state.log.replication.factor", 3,
		"The same for __transaction_state.", atLeast(1))
	TransactionsTopicMinInSync = intSetting("transaction.state.log.min.isr", 2,
		"The min.insync.replicas that __transaction_state is created with, or raised to when it gains replicas.", atLeast(1))
	TransactionsTopicSegmentBytes = intSetting("transaction.state.log.segment.bytes", 100<<20,
		"The segment size that __transaction_state is created with.", atLeast(1), actsAsAtLeast(1<<20))
)
