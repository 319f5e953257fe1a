package metrics

import "github.com/prometheus/client_golang/prometheus"

func (c collector) collectNetwork(out *sink) {
	s := c.Network.Stats()
	out.gauge("connections", "Open Kafka connections.", float64(s.Connections))
	out.gauge("requests_in_flight_bytes", "Memory held by large Kafka requests and HTTP bodies.", float64(s.BytesInFlight))
	out.counter("network_received_bytes_total", "Bytes read from Kafka connections.", float64(s.BytesIn))
	out.counter("network_sent_bytes_total", "Bytes written to Kafka connections.", float64(s.BytesOut))
	out.counter("connections_refused_total", "Connections closed for being over a limit.", float64(s.Refused))
	out.counter("requests_malformed_total", "Connections closed for a request that could not be read.", float64(s.Malformed))
	out.counter("logins_failed_total", "Logins that were refused.", float64(s.FailedLogins))
	latency := out.with("request", "").describe("request_duration_seconds",
		"Time from reading a request to having its response, long polls included.")
	for _, r := range s.Requests {
		out.metrics <- prometheus.MustNewConstHistogram(latency, r.Count, r.Seconds, r.Buckets, r.Name)
	}
}

func (c collector) collectDisks(out *sink) {
	for _, dir := range c.Store.Dirs() {
		out := out.with("dir", dir.Path)
		out.gauge("disk_size_bytes", "Size of the file system that holds a data folder.", float64(dir.TotalBytes))
		out.gauge("disk_free_bytes", "Its free space.", float64(dir.FreeBytes))
		out.flag("disk_full", "1 while writes are refused for lack of space.", dir.Full)
	}
}

func (c collector) collectCluster(out *sink) {
	cluster := c.Controller.Stats()
	out.flag("metadata_connected", "1 while this broker reaches the metadata store.", cluster.InSession)
	if full, known := c.MetadataFull(); known {
		out.flag("metadata_store_full", "1 while etcd refuses changes under its alarm NOSPACE.", full)
	}
	out.flag("controller_active", "1 on the broker that is the controller.", cluster.Active)
	out.gauge("cluster_live_brokers", "Brokers that are up.", float64(cluster.LiveBrokers))
	out.gauge("cluster_down_brokers", "Registered brokers that are down.", float64(cluster.DownBrokers))
	out.gauge("cluster_topics", "Topics in the cluster.", float64(cluster.Topics))
	out.gauge("cluster_partitions", "Partitions in the cluster.", float64(cluster.Partitions))
	out.gauge("cluster_offline_partitions", "Partitions with no leader.", float64(cluster.OfflinePartitions))
	out.gauge("cluster_reassignments", "Partitions being moved.", float64(cluster.Reassignments))
	out.gauge("partitions_restarted_empty", "Partitions whose only copy was gone when this broker started.",
		float64(cluster.RestartedEmpty))

	s := c.Replicas.Stats()
	out.gauge("replicas", "Replicas on this broker.", float64(s.Partitions))
	out.gauge("replicas_leading", "Those that lead their partition.", float64(s.Leaders))
	out.gauge("replicas_offline", "Those whose files could not be opened.", float64(s.Offline))
	out.gauge("under_replicated_partitions", "Partitions led here with a replica out of sync.", float64(s.UnderReplicated))
	out.gauge("under_min_insync_partitions", "Partitions led here with fewer than min.insync.replicas in sync.", float64(s.UnderMinInSync))
	out.gauge("replication_max_lag_offsets", "The furthest that a follower is behind a leader on this broker.", float64(s.MaxFollowerLag))
	out.counter("replication_received_bytes_total", "Bytes copied from leaders.", float64(s.ReplicationBytesIn))
	out.counter("replication_sent_bytes_total", "Bytes sent to followers.", float64(s.ReplicationBytesOut))
	out.counter("insync_shrinks_total", "Times that a follower left an in-sync set.", float64(s.InSyncShrinks))
	out.counter("insync_growths_total", "Times that a follower joined one.", float64(s.InSyncGrowths))
	out.counter("replication_truncations_total", "Times that a follower cut records that its leader lacks.", float64(s.Truncations))
	out.counter("replication_restarted_copies_total", "Times that a follower discarded its copy and began again.", float64(s.CopiesRestarted))
	out.gauge("fetch_sessions", "Incremental fetch sessions.", float64(s.FetchSessions))
}
