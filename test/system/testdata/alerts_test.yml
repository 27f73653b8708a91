# Each rule stays quiet for a sound manager, and fires for one in trouble.
rule_files: [../../../docs/examples/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="barge", manager="SOUND"}', values: 1x30}
      - {series: 'up{job="barge", manager="ILL"}', values: 0x30}
      - {series: 'barge_attention_items{manager="SOUND"}', values: 0x30}
      - {series: 'barge_attention_items{manager="ILL"}', values: 1x30}
      - {series: 'barge_channel_oldest_age_seconds{manager="SOUND"}', values: 5x30}
      - {series: 'barge_channel_oldest_age_seconds{manager="ILL"}', values: 0+60x30}
      - {series: 'barge_queue_depth{manager="SOUND"}', values: 80x30}
      - {series: 'barge_queue_depth{manager="ILL"}', values: 81x30}
      - {series: 'barge_queue_max_depth{manager="SOUND"}', values: 100x30}
      - {series: 'barge_queue_max_depth{manager="ILL"}', values: 100x30}
      - {series: 'barge_queue_oldest_age_seconds{manager="SOUND"}', values: 5x30}
      - {series: 'barge_queue_oldest_age_seconds{manager="ILL"}', values: 0+60x30}
      - {series: 'barge_queue_warn_age_seconds{manager="SOUND"}', values: 600x30}
      - {series: 'barge_queue_warn_age_seconds{manager="ILL"}', values: 600x30}
      - {series: 'barge_subscriptions_attention_items{manager="SOUND", code="subscription_full"}', values: 0x30}
      - {series: 'barge_subscriptions_attention_items{manager="ILL", code="subscription_full"}', values: 1x30}
      - {series: 'barge_subscriptions_attention_items{manager="SOUND", code="subscription_unread"}', values: 0x30}
      - {series: 'barge_subscriptions_attention_items{manager="ILL", code="subscription_unread"}', values: 1x30}
      - {series: 'barge_subscriptions_attention_items{manager="SOUND", code="subscription_dropping"}', values: 0x30}
      - {series: 'barge_subscriptions_attention_items{manager="ILL", code="subscription_dropping"}', values: 1x30}
      - {series: 'barge_dead_letters{manager="SOUND"}', values: 0x30}
      - {series: 'barge_dead_letters{manager="ILL"}', values: 1x30}
      - {series: 'barge_process_restarts_total{manager="SOUND"}', values: 7x30}
      - {series: 'barge_process_restarts_total{manager="ILL"}', values: 0+1x30}
      - {series: 'barge_sync_duration_seconds_bucket{manager="SOUND", le="0.1"}', values: 0+100x30}
      - {series: 'barge_sync_duration_seconds_bucket{manager="SOUND", le="+Inf"}', values: 0+100x30}
      - {series: 'barge_sync_duration_seconds_bucket{manager="ILL", le="0.1"}', values: 0+50x30}
      - {series: 'barge_sync_duration_seconds_bucket{manager="ILL", le="1"}', values: 0+100x30}
      - {series: 'barge_sync_duration_seconds_bucket{manager="ILL", le="+Inf"}', values: 0+100x30}
      - {series: 'barge_site_attention_items{manager="SOUND", site="A"}', values: 0x30}
      - {series: 'barge_site_attention_items{manager="ILL", site="A"}', values: 1x30}
      - {series: 'barge_site_disk_free_bytes{manager="SOUND", site="A"}', values: 10000000000x30}
      - {series: 'barge_site_disk_free_bytes{manager="ILL", site="A"}', values: 100000000x30}
      - {series: 'barge_replica_up{manager="SOUND", replica="A"}', values: 1x30}
      - {series: 'barge_replica_up{manager="ILL", replica="A"}', values: 1x30}
      - {series: 'barge_replica_up{manager="ILL", replica="B"}', values: 0x30}
      - {series: 'barge_replica_lag_bytes{manager="SOUND", replica="A"}', values: 4096x30}
      - {series: 'barge_replica_lag_bytes{manager="ILL", replica="A"}', values: 100000000x30}
      - {series: 'barge_replica_lag_bytes{manager="ILL", replica="B"}', values: 100000000x30}
    promql_expr_test:
      - expr: count by (manager) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{manager="ILL"}', value: 15}
