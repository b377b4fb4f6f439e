rule_files: [rules.yml, alerts.yml]
evaluation_interval: 1m
group_eval_order: [stream-monitor-fleet, stream-monitor-feed, stream-monitor-quality]

tests:
  - name: one missed scrape is quiet, and a daemon that stays away fires
    interval: 1m
    input_series:
      - series: up{job="stream-monitor", instance="a"}
        values: 1 0 1 1 1 0x10
    alert_rule_test:
      - {eval_time: 2m, alertname: StreamMonitorDown, exp_alerts: []}
      - {eval_time: 6m, alertname: StreamMonitorDown, exp_alerts: []}
      - eval_time: 8m
        alertname: StreamMonitorDown
        exp_alerts:
          - exp_labels: {severity: critical, job: stream-monitor, instance: a}
            exp_annotations:
              summary: A daemon cannot be scraped.
              runbook: docs/runbook.md#streammonitordown

  - name: a daemon is watched under any job name, and other programs are not
    interval: 1m
    input_series:
      - series: up{job="north", instance="a"}
        values: 1x5 0x600
      - series: stream_monitor_ready{job="north", instance="a"}
        values: 1x5 stale
      - series: up{job="node", instance="a"}
        values: 0x605
    alert_rule_test:
      - {eval_time: 5m, alertname: StreamMonitorDown, exp_alerts: []}
      - eval_time: 10h
        alertname: StreamMonitorDown
        exp_alerts:
          - exp_labels: {severity: critical, job: north, instance: a}
            exp_annotations:
              summary: A daemon cannot be scraped.
              runbook: docs/runbook.md#streammonitordown

  - name: a job that loses its targets fires beside one that has them
    interval: 1m
    input_series:
      - series: up{job="stream-monitor", instance="a"}
        values: 1x20
      - series: up{job="south", instance="b"}
        values: 1x5 stale
      - series: stream_monitor_ready{job="south", instance="b"}
        values: 1x5 stale
    alert_rule_test:
      - eval_time: 10m
        alertname: StreamMonitorDown
        exp_alerts:
          - exp_labels: {severity: critical, job: south}
            exp_annotations:
              summary: A daemon cannot be scraped.
              runbook: docs/runbook.md#streammonitordown

  - name: a rebalance is quiet, and a long wait fires
    interval: 1m
    input_series:
      - series: stream_monitor_ready{job="stream-monitor", instance="a"}
        values: 1 0 0 1 1 0x10
    alert_rule_test:
      - {eval_time: 2m, alertname: StreamMonitorNotReady, exp_alerts: []}
      - {eval_time: 8m, alertname: StreamMonitorNotReady, exp_alerts: []}
      - eval_time: 11m
        alertname: StreamMonitorNotReady
        exp_alerts:
          - exp_labels: {severity: critical, job: stream-monitor, instance: a}
            exp_annotations:
              summary: A daemon is waiting for Kafka, or for an output.
              runbook: docs/runbook.md#streammonitornotready

  - name: an idle spare is quiet, and a silent group fires
    interval: 1m
    input_series:
      - series: stream_monitor_last_sample_age_seconds{job="stream-monitor", instance="a"}
        values: 0x10 60+60x10
      - series: stream_monitor_last_sample_age_seconds{job="stream-monitor", instance="b"}
        values: 0+60x21
    alert_rule_test:
      - {eval_time: 10m, alertname: StreamMonitorFeedSilent, exp_alerts: []}
      - {eval_time: 13m, alertname: StreamMonitorFeedSilent, exp_alerts: []}
      - eval_time: 17m
        alertname: StreamMonitorFeedSilent
        exp_alerts:
          - exp_labels: {severity: critical, job: stream-monitor}
            exp_annotations:
              summary: No daemon has had a sample for five minutes, or for two steps of a slow feed.
              runbook: docs/runbook.md#streammonitorfeedsilent

  - name: a shrinking backlog is quiet, and a growing one fires
    interval: 1m
    input_series:
      - series: stream_monitor_lag_messages{job="stream-monitor", instance="a"}
        values: 900000-40000x20 140000+40000x20
    alert_rule_test:
      - {eval_time: 19m, alertname: StreamMonitorLagGrowing, exp_alerts: []}
      - {eval_time: 28m, alertname: StreamMonitorLagGrowing, exp_alerts: []}
      - eval_time: 38m
        alertname: StreamMonitorLagGrowing
        exp_alerts:
          - exp_labels: {severity: warning, job: stream-monitor}
            exp_annotations:
              summary: The daemons are falling behind the feed.
              runbook: docs/runbook.md#streammonitorlaggrowing

  - name: a loss before the first scrape fires, and is quiet half an hour later
    interval: 1m
    input_series:
      - series: stream_monitor_lost_messages_total{job="stream-monitor", instance="a"}
        values: 500x40
      - series: stream_monitor_lost_messages_total{job="stream-monitor", instance="b"}
        values: 0x40
    alert_rule_test:
      - {eval_time: 35m, alertname: StreamMonitorSamplesLost, exp_alerts: []}
      - eval_time: 2m
        alertname: StreamMonitorSamplesLost
        exp_alerts:
          - exp_labels: {severity: critical, job: stream-monitor, instance: a}
            exp_annotations:
              summary: Retention deleted messages before they were read.
              runbook: docs/runbook.md#streammonitorsampleslost

  - name: one in a hundred is quiet, and one in ten fires
    interval: 1m
    input_series:
      - series: stream_monitor_samples_total{job="stream-monitor", instance="a"}
        values: 0+1000x40
      - series: stream_monitor_rejected_samples_total{job="stream-monitor", instance="a", reason="malformed"}
        values: 0+10x20 300+100x19
    alert_rule_test:
      - {eval_time: 20m, alertname: StreamMonitorManyRejected, exp_alerts: []}
      - {eval_time: 28m, alertname: StreamMonitorManyRejected, exp_alerts: []}
      - eval_time: 36m
        alertname: StreamMonitorManyRejected
        exp_alerts:
          - exp_labels: {severity: warning, job: stream-monitor}
            exp_annotations:
              summary: More than one sample in fifty is rejected.
              runbook: docs/runbook.md#streammonitormanyrejected

  - name: drift in a backlog is quiet, and in the live feed it fires
    interval: 1m
    input_series:
      - series: stream_monitor_drift{job="stream-monitor", instance="a"}
        values: 0x4 1x20
      - series: stream_monitor_catching_up{job="stream-monitor", instance="a"}
        values: 0x4 1x5 0x15
    alert_rule_test:
      - {eval_time: 3m, alertname: StreamMonitorDrift, exp_alerts: []}
      - {eval_time: 10m, alertname: StreamMonitorDrift, exp_alerts: []}
      - eval_time: 13m
        alertname: StreamMonitorDrift
        exp_alerts:
          - exp_labels: {severity: warning, job: stream-monitor, instance: a}
            exp_annotations:
              summary: The model no longer fits the feed.
              runbook: docs/runbook.md#streammonitordrift

  - name: a better model and a backlog are quiet, and a worse model fires
    interval: 1m
    input_series:
      - series: stream_monitor_scored_samples_total{job="stream-monitor", instance="a", scope="all"}
        values: 0+600x70
      - series: stream_monitor_absolute_error_bytes_per_second_total{job="stream-monitor", instance="a", scope="all", predictor="last_value"}
        values: 0+1000x70
      - series: stream_monitor_absolute_error_bytes_per_second_total{job="stream-monitor", instance="a", scope="all", predictor="adaptive"}
        values: 0+900x20 19200+1200x49
      - series: stream_monitor_catching_up{job="stream-monitor", instance="a"}
        values: 0x20 1x25 0x24
    alert_rule_test:
      - {eval_time: 20m, alertname: StreamMonitorWorseThanLastValue, exp_alerts: []}
      - {eval_time: 45m, alertname: StreamMonitorWorseThanLastValue, exp_alerts: []}
      - eval_time: 65m
        alertname: StreamMonitorWorseThanLastValue
        exp_alerts:
          - exp_labels: {severity: warning, job: stream-monitor}
            exp_annotations:
              summary: The adaptive model predicts worse than repeating the last value.
              runbook: docs/runbook.md#streammonitorworsethanlastvalue

  - name: a healthy cell and a backlog are quiet, and a collapse fires once
    interval: 1m
    input_series:
      - series: stream_monitor_cell_collapsed{job="stream-monitor", instance="a", cell_id="7"}
        values: 0x4 1x20
      - series: stream_monitor_cell_collapsed{job="stream-monitor", instance="b", cell_id="7"}
        values: 0x11 1x13
      - series: stream_monitor_catching_up{job="stream-monitor", instance="a"}
        values: 0x4 1x5 0x15
    alert_rule_test:
      - {eval_time: 3m, alertname: StreamMonitorCellCollapsed, exp_alerts: []}
      - {eval_time: 10m, alertname: StreamMonitorCellCollapsed, exp_alerts: []}
      - eval_time: 14m
        alertname: StreamMonitorCellCollapsed
        exp_alerts:
          - exp_labels: {severity: warning, job: stream-monitor, cell_id: "7"}
            exp_annotations:
              summary: A cell's active UEs get far less than it lately gave.
              runbook: docs/runbook.md#streammonitorcellcollapsed

  - name: counters every 15 minutes are not silent between their reports
    interval: 1m
    input_series:
      - series: stream_monitor_cadence_seconds{job="counters", instance="a"}
        values: 900x60
      - series: stream_monitor_last_sample_age_seconds{job="counters", instance="a"}
        values: 0+60x14 0+60x45
    alert_rule_test:
      - {eval_time: 14m, alertname: StreamMonitorFeedSilent, exp_alerts: []}
      - {eval_time: 44m, alertname: StreamMonitorFeedSilent, exp_alerts: []}
      - eval_time: 50m
        alertname: StreamMonitorFeedSilent
        exp_alerts:
          - exp_labels: {severity: critical, job: counters}
            exp_annotations:
              summary: No daemon has had a sample for five minutes, or for two steps of a slow feed.
              runbook: docs/runbook.md#streammonitorfeedsilent

  - name: a slow feed's rejections and errors fire although most minutes hold no sample
    interval: 1m
    input_series:
      - series: stream_monitor_cadence_seconds{job="counters", instance="a"}
        values: 900x60
      - series: stream_monitor_samples_total{job="counters", instance="a"}
        values: 0x14 100x14 200x14 300x14
      - series: stream_monitor_rejected_samples_total{job="counters", instance="a"}
        values: 0x14 10x14 20x14 30x14
      - series: stream_monitor_skill{job="counters", instance="a", scope="all", predictor="adaptive", window="1h"}
        values: -0.1x60
      - series: stream_monitor_skill{job="counters", instance="a", scope="all", predictor="adaptive", window="1d"}
        values: 0.1x29 -0.05x30
    alert_rule_test:
      - {eval_time: 29m, alertname: StreamMonitorWorseThanLastValue, exp_alerts: []}
      - eval_time: 50m
        alertname: StreamMonitorWorseThanLastValue
        exp_alerts:
          - exp_labels: {severity: warning, job: counters, scope: all, predictor: adaptive}
            exp_annotations:
              summary: The adaptive model predicts worse than repeating the last value.
              runbook: docs/runbook.md#streammonitorworsethanlastvalue
      - eval_time: 40m
        alertname: StreamMonitorManyRejected
        exp_alerts:
          - exp_labels: {severity: warning, job: counters}
            exp_annotations:
              summary: More than one sample in fifty is rejected.
              runbook: docs/runbook.md#streammonitormanyrejected
