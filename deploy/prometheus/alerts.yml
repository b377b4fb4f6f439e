# Each alert has a section of its name in docs/runbook.md.
groups:
  # Where the alerts' links point. Put your own addresses here.
  - name: stream-monitor-links
    rules:
      - record: stream_monitor:links
        expr: vector(1)
        labels:
          dashboard: http://localhost:3000/d/stream-monitor
          runbook: docs/runbook.md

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
          description: >-
            Prometheus gets no answer from {{ or $labels.instance "any daemon" }}.
          runbook: '{{ range query "stream_monitor:links" }}{{ .Labels.runbook }}{{ end }}#streammonitordown'
          dashboard: &dashboard '{{ range query "stream_monitor:links" }}{{ .Labels.dashboard }}{{ end }}?var-job={{ urlquery $labels.job }}'

      - alert: StreamMonitorNotReady
        expr: stream_monitor_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A daemon is waiting for Kafka, or for an output.
          description: >-
            /readyz on {{ $labels.instance }} says what it waits for.
          runbook: '{{ range query "stream_monitor:links" }}{{ .Labels.runbook }}{{ end }}#streammonitornotready'
          dashboard: *dashboard

      # The least age, as a spare daemon without partitions hears nothing.
      - alert: StreamMonitorFeedSilent
        expr: |
          min by (job) (stream_monitor_last_sample_age_seconds) > 180
          unless min by (job) (stream_monitor_last_sample_age_seconds) <= 2 * max by (job) (stream_monitor_cadence_seconds) + 60
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No daemon has had a sample for five minutes, or for two steps of a slow feed.
          description: >-
            The last sample came {{ humanizeDuration $value }} ago.
          runbook: '{{ range query "stream_monitor:links" }}{{ .Labels.runbook }}{{ end }}#streammonitorfeedsilent'
          dashboard: *dashboard

      - alert: StreamMonitorLagGrowing
        expr: |
          sum by (job) (stream_monitor_lag_messages) > 10000
          and sum by (job) (deriv(stream_monitor_lag_messages[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The daemons are falling behind the feed.
          description: >-
            {{ humanize $value }} messages wait and their number grows; normally it is near 0.
          runbook: '{{ range query "stream_monitor:links" }}{{ .Labels.runbook }}{{ end }}#streammonitorlaggrowing'
          dashboard: *dashboard

      # Not increase(): a daemon finds the loss as it starts, before its first scrape.
      - alert: StreamMonitorSamplesLost
        expr: |
          stream_monitor_lost_messages_total > 0
          unless stream_monitor_lost_messages_total == stream_monitor_lost_messages_total offset 30m
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Retention deleted messages before they were read.
          description: >-
            {{ humanize $value }} messages were lost since the daemon started.
          runbook: '{{ range query "stream_monitor:links" }}{{ .Labels.runbook }}{{ end }}#streammonitorsampleslost'
          dashboard: *dashboard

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
          description: >-
            {{ printf "%.3g" $value }} a second are rejected, mostly as
            {{ range printf "topk(1, sum by (reason) (rate(stream_monitor_rejected_samples_total{job=%q}[3h])))" $labels.job | query }}{{ .Labels.reason }}{{ end }}.
          runbook: '{{ range query "stream_monitor:links" }}{{ .Labels.runbook }}{{ end }}#streammonitormanyrejected'
          dashboard: *dashboard

  # These hold back while a backlog is read, as they would describe the past.
  - name: stream-monitor-quality
    rules:
      - alert: StreamMonitorDrift
        expr: stream_monitor_drift == 1 unless on (job, instance) stream_monitor_catching_up == 1
        for: 30s # The daemon has already waited for the drift to last.
        labels: {severity: warning}
        annotations:
          summary: The model no longer fits the feed.
          description: >-
            Reasons:{{ range printf "stream_monitor_drift_reason{job=%q,instance=%q} == 1" $labels.job $labels.instance | query }} {{ .Labels.reason }}{{ end }}.
            Its error is {{ range printf "stream_monitor_drift_error_ratio{job=%q,instance=%q}" $labels.job $labels.instance | query }}{{ printf "%.3g" .Value }}{{ end }}
            times the last value's, with a limit of
            {{ range printf "stream_monitor_drift_error_limit_ratio{job=%q,instance=%q}" $labels.job $labels.instance | query }}{{ printf "%.3g" .Value }}{{ end }}.
          runbook: '{{ range query "stream_monitor:links" }}{{ .Labels.runbook }}{{ end }}#streammonitordrift'
          dashboard: *dashboard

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
          description: >-
            Its skill is
            {{ range printf "max(stream_monitor_skill{job=%q,scope=`all`,predictor=`adaptive`})" $labels.job | query }}{{ printf "%.3g" .Value }}{{ end }};
            normally it is above 0.
          runbook: '{{ range query "stream_monitor:links" }}{{ .Labels.runbook }}{{ end }}#streammonitorworsethanlastvalue'
          dashboard: *dashboard

  - name: stream-monitor-network
    rules:
      - alert: StreamMonitorNetworkDegraded
        expr: |
          max by (job) (stream_monitor_network_degraded == 1 unless on (job, instance) stream_monitor_catching_up == 1)
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: Most of the network's UEs get far less than normal, or have gone idle.
          description: >-
            Active UEs get
            {{ range printf "avg(stream_monitor_network_throughput_bytes_per_second{job=%q} or on (instance) 0 * stream_monitor_network_alarm{job=%q}) * 8e-6" $labels.job $labels.job | query }}{{ printf "%.3g" .Value }}{{ end }}
            Mbit/s, and normally
            {{ range printf "avg(stream_monitor_network_level_bytes_per_second{job=%q}) * 8e-6" $labels.job | query }}{{ printf "%.3g" .Value }}{{ end }}.
            Likely cause:
            {{ range printf "topk(1, stream_monitor_network_alarm{job=%q})" $labels.job | query }}{{ .Labels.cause }}{{ end }}.
          runbook: '{{ range query "stream_monitor:links" }}{{ .Labels.runbook }}{{ end }}#streammonitornetworkdegraded'
          dashboard: *dashboard

      # The network's alert holds these back.
      - alert: StreamMonitorCellCollapsed
        expr: |
          max by (job, cell_id) (
            stream_monitor_cell_collapsed == 1 unless on (job, instance) stream_monitor_catching_up == 1
          )
          unless on (job) stream_monitor_network_degraded == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A cell's active UEs get far less than it lately gave.
          description: &cell-figures >-
            Its active UEs get
            {{ range printf "avg(stream_monitor_cell_throughput_bytes_per_second{job=%q,cell_id=%q}) * 8e-6" $labels.job $labels.cell_id | query }}{{ printf "%.3g" .Value }}{{ end }}
            Mbit/s, and normally
            {{ range printf "avg(stream_monitor_cell_level_bytes_per_second{job=%q,cell_id=%q}) * 8e-6" $labels.job $labels.cell_id | query }}{{ printf "%.3g" .Value }}{{ end }}.
            Likely cause:
            {{ range printf "topk(1, stream_monitor_cell_alarm{job=%q,cell_id=%q})" $labels.job $labels.cell_id | query }}{{ .Labels.cause }}{{ end }}.
          runbook: '{{ range query "stream_monitor:links" }}{{ .Labels.runbook }}{{ end }}#streammonitorcellcollapsed'
          dashboard: &cell-dashboard '{{ range query "stream_monitor:links" }}{{ .Labels.dashboard }}{{ end }}?var-job={{ urlquery $labels.job }}&var-cell={{ urlquery $labels.cell_id }}'

      - alert: StreamMonitorCellDegraded
        expr: |
          max by (job, cell_id) (
            stream_monitor_cell_alarm{state="degraded"} == 1 unless on (job, instance) stream_monitor_catching_up == 1
          )
          unless on (job) stream_monitor_network_degraded == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A cell's active UEs get clearly less than normal.
          description: *cell-figures
          runbook: '{{ range query "stream_monitor:links" }}{{ .Labels.runbook }}{{ end }}#streammonitorcelldegraded'
          dashboard: *cell-dashboard

      - alert: StreamMonitorCellSilent
        expr: |
          max by (job, cell_id) (
            stream_monitor_cell_alarm{state="silent"} == 1 unless on (job, instance) stream_monitor_catching_up == 1
          )
          unless on (job) stream_monitor_network_degraded == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A cell that is normally busy has no active UEs.
          description: >-
            It has next to none, and normally
            {{ range printf "max(stream_monitor_cell_usual_ues{job=%q,cell_id=%q})" $labels.job $labels.cell_id | query }}{{ printf "%.3g" .Value }}{{ end }}.
            The rest of the feed is alive.
          runbook: '{{ range query "stream_monitor:links" }}{{ .Labels.runbook }}{{ end }}#streammonitorcellsilent'
          dashboard: *cell-dashboard
