# Prometheus alert rules for managers that are scraped under the job name "barge".
groups:
  - name: barge
    rules:
      - alert: BargeDown
        expr: up{job="barge"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer: run barge status there"

      - alert: BargeNeedsAttention
        expr: barge_attention_items > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.manager }} needs attention: barge status says why"

      - alert: BargeChannelStuck
        expr: barge_channel_oldest_age_seconds > 900
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "messages have waited 15 minutes for {{ $labels.partner }}: run barge channel show {{ $labels.channel }}"

      - alert: BargeQueueNearlyFull
        expr: barge_queue_depth > 0.8 * barge_queue_max_depth
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.queue }} at {{ $labels.manager }} is over 80% full: see to its consumer"

      - alert: BargeMessageOld
        expr: barge_queue_oldest_age_seconds > barge_queue_warn_age_seconds
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.queue }} at {{ $labels.manager }} is past its warn_age: see to its consumer"

      - alert: BargeSubscriptionFull
        expr: barge_subscriptions_attention_items{code="subscription_full"} > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "a subscription at {{ $labels.manager }} refuses its publishers: barge status names it"

      - alert: BargeSubscriptionUnread
        expr: barge_subscriptions_attention_items{code="subscription_unread"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "nobody reads a subscription at {{ $labels.manager }}: barge status names it"

      - alert: BargeSubscriptionDropping
        expr: barge_subscriptions_attention_items{code="subscription_dropping"} > 0
        labels: {severity: warning}
        annotations:
          summary: "a subscription at {{ $labels.manager }} is dropping messages: barge status says why"

      - alert: BargeDeadLetters
        expr: barge_dead_letters > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.manager }} has dead letters: browse its dead-letter queue"

      - alert: BargeProcessRestarting
        expr: increase(barge_process_restarts_total[15m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.role }} {{ $labels.name }} at {{ $labels.manager }} keeps failing: run barge logs"

      - alert: BargeSlowDisk
        expr: histogram_quantile(0.99, rate(barge_sync_duration_seconds_bucket[10m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "the disk at {{ $labels.manager }} takes over 250 ms to sync, and every put waits for it"

      # This allows for each site's warn_after, which barge_site_connected does not.
      - alert: BargeSiteNeedsAttention
        expr: barge_site_attention_items > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "site {{ $labels.site }} is silent, behind or in trouble: run barge site show {{ $labels.site }}"

      - alert: BargeSiteDiskLow
        expr: barge_site_disk_free_bytes < 512 * 1024 * 1024
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "site {{ $labels.site }} has under 512 MiB of disk free: run barge --on {{ $labels.site }} status"

      - alert: BargeReplicaMissing
        expr: barge_replica_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "replica {{ $labels.replica }} of {{ $labels.manager }} is silent: start it, or replace it"

      - alert: BargeReplicaLagging
        expr: barge_replica_lag_bytes > 64 * 1024 * 1024 and barge_replica_up == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "replica {{ $labels.replica }} of {{ $labels.manager }} is far behind: barge status says why"
