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
