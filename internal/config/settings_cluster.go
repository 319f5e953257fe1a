package config

// Membership and leadership.
var (
	BrokerSessionTimeoutMs = intSetting("broker.session.timeout.ms", 2000,
		"A broker that the metadata store has not heard from for this long loses its partitions to others. Rounded up to whole seconds.",
		actsAsBetween(1000, 10*minuteMs))
	AutoLeaderRebalance = boolSetting("auto.leader.rebalance.enable", true,
		"Whether partitions return to their preferred leaders by themselves.")
	LeaderImbalanceCheckSeconds = longSetting("leader.imbalance.check.interval.seconds", 300,
		"How often partitions return to their preferred leaders.", atLeast(1), actsAsBetween(1, 365*24*60*60))
	ClusterMaxPartitions = intSetting("cluster.max.partitions", 100_000,
		"The most partitions that all topics together may have. Internal topics are created regardless.",
		atLeast(1), own, clusterWide)
)

// Where a cluster keeps its metadata; Layers.Quorum reads these together.
var (
	QuorumVoters = listSetting("controller.quorum.voters", "",
		"The nodes that keep the metadata, as id@host:port of their controller listeners. Empty, or this node alone, means a single node.")
	QuorumBootstrapServers = listSetting("controller.quorum.bootstrap.servers", "",
		"The voters' host:port, for a node that is not one. This node's own address alone means a single node.")
	ControllerAllowUnauthenticated = boolSetting("controller.listener.allow.unauthenticated", false,
		"Lets the controller listener speak plain text off loopback. Whoever reaches that port can then change all metadata and rights.")
	EtcdEndpoints = listSetting("etcd.endpoints", "",
		"An outside etcd to keep the metadata in instead of voters, as http:// or https:// URLs. https uses listener.name.etcd.ssl.*, then ssl.*.")
	EtcdPrefix = stringSetting("etcd.prefix", "/winnow/",
		"What the cluster's keys start with in an outside etcd. Clusters that share one need different prefixes.")
)
