package metrics

func (c collector) collectCleanup(out *sink) {
	s := c.Cleaner.Stats()
	out.gauge("cleanup_overdue_seconds", "How late this broker's latest cleanup duty is; 0 when all are on time.", seconds(s.OverdueMs))
	out.gauge("cleanup_overdue_partitions", "Replicas with a late duty.", float64(s.OverduePartitions))
	if s.OverdueMs > 0 {
		out.with("cause", string(s.Cause)).gauge("cleanup_overdue_cause", "1 for what holds the latest duty back; absent when on time.", 1)
	}
	out.gauge("cleaner_running", "Cleanings under way.", float64(s.Running))
	out.gauge("cleaner_failing_partitions", "Replicas whose last cleaning failed and will be tried again.", float64(s.Failing))
	out.counter("cleaner_failures_total", "Cleanings that failed.", float64(s.Failures))
	out.counter("cleaner_sweeps_total", "Compactions, record-level expiries and erasures.", float64(s.Sweeps))
	out.counter("cleaner_sweep_seconds_total", "Time spent in sweeps.", s.SweepTime.Seconds())
	out.counter("cleaner_deletions_total", "Times that retention deleted whole segments.", float64(s.Deletions))
	out.counter("cleaner_removed_records_total", "Records that cleanings removed.", float64(s.RecordsRemoved))
	out.counter("cleaner_read_bytes_total", "Bytes that sweeps read.", float64(s.BytesRead))
	out.counter("cleaner_written_bytes_total", "Bytes that sweeps wrote.", float64(s.BytesWritten))
	out.counter("cleaner_freed_bytes_total", "Disk space that cleanings gave back.", float64(s.BytesFreed))
}

// topicFigures sums a topic's replicas on this broker. Series are per topic,
// since per partition there could be a hundred thousand.
type topicFigures struct {
	bytes, damagedBytes, records, tombstones, overdueMs int64
	dirtyRatio                                          float64
}

func (c collector) collectTopics(out *sink) {
	c.traffic.Lock()
	defer c.traffic.Unlock()
	topics, readings := map[string]topicFigures{}, map[replicaKey]traffic{}
	for _, partition := range c.Replicas.Partitions() {
		handle, ok := c.Cleaner.Lookup(partition.Name())
		if !ok {
			continue
		}
		t, status, stats := topics[partition.Name().Topic], handle.Status(), partition.Stats()
		totals := status.State.Totals()
		t.bytes += totals.Bytes
		t.damagedBytes += totals.DamagedBytes
		t.overdueMs = max(t.overdueMs, status.OverdueMs)
		if status.Settings.Compact {
			t.dirtyRatio = max(t.dirtyRatio, status.State.DirtyRatio())
		}
		if stats.Leading {
			t.records += totals.Records
			t.tombstones += totals.Tombstones
		}
		readings[replicaKey{partition.Name().Topic, partition.Name().Partition}] = trafficOf(stats.Traffic)
		topics[partition.Name().Topic] = t
	}
	for name, total := range c.traffic.update(readings) {
		topics[name].emit(out.with("topic", name))
		total.emit(out.with("topic", name))
	}
}

func (t topicFigures) emit(out *sink) {
	out.gauge("topic_size_bytes", "Size of the topic's replicas on this broker.", float64(t.bytes))
	out.gauge("topic_damaged_bytes", "Bytes of them that failed their checksum.", float64(t.damagedBytes))
	out.gauge("topic_records", "Records, tombstones included, in the partitions that this broker leads.", float64(t.records))
	out.gauge("topic_tombstones", "Tombstones in the partitions that this broker leads.", float64(t.tombstones))
	out.gauge("topic_dirty_ratio", "The highest dirty ratio of a compacted topic's replicas.", t.dirtyRatio)
	out.gauge("topic_cleanup_overdue_seconds", "How late the topic's latest duty is.", seconds(t.overdueMs))
}
