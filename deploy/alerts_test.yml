# Run with: promtool test rules alerts_test.yml
rule_files: [alerts.yml]
tests:
  - name: only a broker that stays late alerts
    interval: 1m
    input_series:
      - { series: 'winnow_cleanup_overdue_seconds{instance="late"}', values: 0+60x10 }
      - { series: 'winnow_cleanup_overdue_seconds{instance="recovered"}', values: 0 0 90 0x8 }
    alert_rule_test:
      - eval_time: 5m
        alertname: WinnowCleanupOverdue
        exp_alerts:
          - exp_labels: { severity: critical, instance: late }
            exp_annotations:
              summary: late holds data past its deadline
              description: Run winnow explain on the topics with winnow_topic_cleanup_overdue_seconds above 0.
  - name: offline partitions are counted once, though every broker reports them
    interval: 1m
    input_series:
      - { series: 'winnow_cluster_offline_partitions{job="winnow",instance="a"}', values: 3x5 }
      - { series: 'winnow_cluster_offline_partitions{job="winnow",instance="b"}', values: 3x5 }
    alert_rule_test:
      - eval_time: 3m
        alertname: WinnowPartitionsOffline
        exp_alerts:
          - exp_labels: { severity: critical, job: winnow }
            exp_annotations: { summary: 3 partitions have no leader }
  - name: a full etcd alerts once, and not if the voters make room in time
    interval: 30s
    input_series:
      - { series: 'winnow_metadata_store_full{job="stuck",instance="a"}', values: 1x6 }
      - { series: 'winnow_metadata_store_full{job="stuck",instance="b"}', values: 1x6 }
      - { series: 'winnow_metadata_store_full{job="mended",instance="c"}', values: 0 0 0 0 1 0 0 }
    alert_rule_test:
      - eval_time: 2m
        alertname: WinnowMetadataStoreFull
        exp_alerts:
          - exp_labels: { severity: critical, job: stuck }
            exp_annotations:
              summary: etcd is out of space, so no leader, topic or setting can change
              description: On an outside etcd, run etcdctl compact, defrag and alarm disarm. Otherwise read the voters' logs.
  - name: lost partitions alert for an hour after the start
    interval: 1m
    input_series:
      - { series: 'winnow_partitions_restarted_empty{instance="a"}', values: 2x70 }
      - { series: 'process_start_time_seconds{instance="a"}', values: 0x70 }
    alert_rule_test:
      - eval_time: 1m
        alertname: WinnowPartitionsLost
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations: { summary: 2 partitions on a lost their only copy and started again empty }
      - { eval_time: 65m, alertname: WinnowPartitionsLost, exp_alerts: [] }
