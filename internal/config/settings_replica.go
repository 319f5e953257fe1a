package config

// Replication and fetching.
var (
	ReplicaLagMaxMs = longSetting("replica.lag.time.max.ms", 30_000,
		"A follower that has been behind its leader for this long leaves the in-sync set.", atLeast(1))
	ReplicaFetchWaitMaxMs = intSetting("replica.fetch.wait.max.ms", 500,
		"How long a leader holds a follower's fetch when there is nothing new.", actsAsAtLeast(1))
	ReplicaFetchMaxBytes = intSetting("replica.fetch.max.bytes", 1<<20,
		"How much a follower asks for from one partition at a time. A larger batch is still copied.", atLeast(0))
	ReplicaFetchResponseMaxBytes = intSetting("replica.fetch.response.max.bytes", 10<<20,
		"How much a follower asks for from one leader at a time. A larger batch is still copied.", atLeast(0), actsAsBetween(0, 512<<20))
	ReplicaSocketTimeoutMs = intSetting("replica.socket.timeout.ms", 30_000,
		"A follower connects again when its leader's answer is this late.", atLeast(1))
	FetchMaxBytes = intSetting("fetch.max.bytes", 55<<20,
		"The most that one fetch returns, whatever it asks for. A larger batch is still returned.", atLeast(1<<10))
	FetchSessionSlots = intSetting("max.incremental.fetch.session.cache.slots", 1000,
		"How many consumers may hold a fetch session. Further ones name all their partitions in every fetch.", atLeast(0))
)
