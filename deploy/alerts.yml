# Example Prometheus alert rules. They expect the scrape job to be named winnow.
groups:
  - name: winnow-cleanup
    rules:
      - alert: WinnowCleanupOverdue
        expr: winnow_cleanup_overdue_seconds > 60
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} holds data past its deadline"
          description: Run winnow explain on the topics with winnow_topic_cleanup_overdue_seconds above 0.
      - alert: WinnowCleaningFails
        expr: winnow_cleaner_failing_partitions > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Cleanings keep failing on {{ $labels.instance }}"
      - alert: WinnowRecordsArriveExpired
        expr: increase(winnow_topic_expired_on_arrival_records_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "Records written to {{ $labels.topic }} are already past its retention"
          description: A producer may be sending timestamps in seconds.
      - alert: WinnowNullTextForTombstone
        expr: increase(winnow_topic_null_text_records_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.topic }} receives the text null, which deletes nothing"
      - alert: WinnowGroupWillLoseData
        expr: winnow_group_time_to_loss_seconds < 3600
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.group }} loses unread data of {{ $labels.topic }} within an hour"

  - name: winnow-health
    rules:
      - alert: WinnowDown
        expr: up{job="winnow"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is down, and a stopped broker deletes nothing"
      - alert: WinnowMetadataUnreachable
        expr: winnow_metadata_connected == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot reach the metadata quorum"
      - alert: WinnowMetadataStoreFull
        expr: max by (job) (winnow_metadata_store_full) == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: etcd is out of space, so no leader, topic or setting can change
          description: On an outside etcd, run etcdctl compact, defrag and alarm disarm. Otherwise read the voters' logs.
      - alert: WinnowPartitionsOffline
        expr: max by (job) (winnow_cluster_offline_partitions) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value }} partitions have no leader"
      - alert: WinnowUnderReplicated
        expr: winnow_under_replicated_partitions > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} partitions led by {{ $labels.instance }} have a replica out of sync"
      - alert: WinnowDiskFilling
        expr: winnow_disk_free_bytes / winnow_disk_size_bytes < 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.dir }} on {{ $labels.instance }} is over 90% full"
      - alert: WinnowDiskFull
        expr: winnow_disk_full == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} refuses writes to {{ $labels.dir }}"
      - alert: WinnowDamagedData
        expr: winnow_topic_damaged_bytes > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.topic }} has damaged batches on {{ $labels.instance }}"
      - alert: WinnowPartitionsLost
        expr: winnow_partitions_restarted_empty > 0 and time() - process_start_time_seconds < 3600
        labels: { severity: critical }
        annotations:
          summary: "{{ $value }} partitions on {{ $labels.instance }} lost their only copy and started again empty"
