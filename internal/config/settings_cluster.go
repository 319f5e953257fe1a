package config

// Membership and leadership.
var (
	BrokerSessionTimeoutMs = intSetting("broker.session.timeout.ms", 2000,
		"A broker that the metadata store has not heard from for this long loses its partitions to others. Rounded up to whole seconds.",
		between(1000, 10*minuteMs))
	AutoLeaderRebalance = boolSetting("auto.leader.rebalance.enable", true,
		"Whether partitions return to their preferred leaders by themselves.")
	LeaderImbalanceCheckSeconds = longSetting("leader.imbalance.check.interval.seconds", 300,
		"How often partitions return to their preferred leaders.", between(1, 365*24*60*60))
	ClusterMaxPartitions = intSetting("cluster.max.partitions", 100_000,
		"The most partitions that all topics together may have. Internal topics are created regardless.",
		atLeast(1), clusterWide)
)
