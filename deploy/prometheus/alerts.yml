# Each alert has a section of its name in docs/runbook.md.
groups:
  - name: stream-monitor-feed
    rules:
      # A daemon is known by its job's name, or by the metrics that it has served this week.
      - alert: StreamMonitorDown
        expr: |
          up{job=~".*stream.?monitor.*"} == 0
          or (up == 0 and on (job, instance) last_over_time(stream_monitor_ready[1w]))
          or (group by (job) (last_over_time(stream_monitor_ready[1h])) unless on (job) up)
          or absent(up{job=~".*stream.?monitor.*"} or (up and on (job) last_over_time(stream_monitor_ready[1w])))
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A daemon cannot be scraped.
          runbook: docs/runbook.md#streammonitordown

      - alert: StreamMonitorNotReady
        expr: stream_monitor_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A daemon is waiting for Kafka, or for an output.
          runbook: docs/runbook.md#streammonitornotready

      # The least age, as a spare daemon without partitions hears nothing.
      - alert: StreamMonitorFeedSilent
        expr: |
          min by (job) (stream_monitor_last_sample_age_seconds) > 180
          unless min by (job) (stream_monitor_last_sample_age_seconds) <= 2 * max by (job) (stream_monitor_cadence_seconds) + 60
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No daemon has had a sample for five minutes, or for two steps of a slow feed.
          runbook: docs/runbook.md#streammonitorfeedsilent

      - alert: StreamMonitorLagGrowing
        expr: |
          sum by (job) (stream_monitor_lag_messages) > 10000
          and sum by (job) (deriv(stream_monitor_lag_messages[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The daemons are falling behind the feed.
          runbook: docs/runbook.md#streammonitorlaggrowing

      # Not increase(): a daemon finds the loss as it starts, before its first scrape.
      - alert: StreamMonitorSamplesLost
        expr: |
          stream_monitor_lost_messages_total > 0
          unless stream_monitor_lost_messages_total == stream_monitor_lost_messages_total offset 30m
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Retention deleted messages before they were read.
          runbook: docs/runbook.md#streammonitorsampleslost

      - alert: StreamMonitorManyRejected
        expr: |
          sum by (job) (rate(stream_monitor_rejected_samples_total[5m]))
          > 0.02 * sum by (job) (rate(stream_monitor_samples_total[5m]))
          unless max by (job) (stream_monitor_cadence_seconds) > 60
          or (
            sum by (job) (rate(stream_monitor_rejected_samples_total[3h]))
            > 0.02 * sum by (job) (rate(stream_monitor_samples_total[3h]))
            and max by (job) (stream_monitor_cadence_seconds) > 60
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than one sample in fifty is rejected.
          runbook: docs/runbook.md#streammonitormanyrejected

  # These hold back while a backlog is read, as they would describe the past.
  - name: stream-monitor-quality
    rules:
      - alert: StreamMonitorDrift
        expr: stream_monitor_drift == 1 unless on (job, instance) stream_monitor_catching_up == 1
        for: 30s # The daemon has already waited for the drift to last.
        labels: {severity: warning}
        annotations:
          summary: The model no longer fits the feed.
          runbook: docs/runbook.md#streammonitordrift

      # Five minutes hold too little of a slow feed, so there it must be so in every window.
      - alert: StreamMonitorWorseThanLastValue
        expr: |
          job_scope_predictor:stream_monitor_mae_bytes_per_second:rate5m{scope="all", predictor="adaptive"}
          > on (job) 1.02 * job_scope_predictor:stream_monitor_mae_bytes_per_second:rate5m{scope="all", predictor="last_value"}
          unless on (job) (stream_monitor_catching_up == 1 or stream_monitor_cadence_seconds > 60)
          or (
            max by (job, scope, predictor) (stream_monitor_skill{scope="all", predictor="adaptive"}) < -0.02
            and on (job) stream_monitor_cadence_seconds > 60
            unless on (job) stream_monitor_catching_up == 1
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The adaptive model predicts worse than repeating the last value.
          runbook: docs/runbook.md#streammonitorworsethanlastvalue

      - alert: StreamMonitorCellCollapsed
        expr: |
          max by (job, cell_id) (
            stream_monitor_cell_collapsed == 1 unless on (job, instance) stream_monitor_catching_up == 1
          )
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A cell's active UEs get far less than it lately gave.
          runbook: docs/runbook.md#streammonitorcellcollapsed
