rule_files: [rules.yml, alerts.yml]
evaluation_interval: 1m
group_eval_order: [stream-monitor-links, stream-monitor-fleet, stream-monitor-feed, stream-monitor-quality, stream-monitor-network]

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
              description: "Prometheus gets no answer from a."
              dashboard: http://localhost:3000/d/stream-monitor?var-job=stream-monitor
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
              description: "Prometheus gets no answer from a."
              dashboard: http://localhost:3000/d/stream-monitor?var-job=north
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
              description: "Prometheus gets no answer from any daemon."
              dashboard: http://localhost:3000/d/stream-monitor?var-job=south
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
              description: "/readyz on a says what it waits for."
              dashboard: http://localhost:3000/d/stream-monitor?var-job=stream-monitor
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
              description: "The last sample came 7m 0s ago."
              dashboard: http://localhost:3000/d/stream-monitor?var-job=stream-monitor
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
              description: "820k messages wait and their number grows; normally it is near 0."
              dashboard: http://localhost:3000/d/stream-monitor?var-job=stream-monitor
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
              description: "500 messages were lost since the daemon started."
              dashboard: http://localhost:3000/d/stream-monitor?var-job=stream-monitor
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
              description: "1.67 a second are rejected, mostly as malformed."
              dashboard: http://localhost:3000/d/stream-monitor?var-job=stream-monitor
              runbook: docs/runbook.md#streammonitormanyrejected

  - name: drift in a backlog is quiet, and in the live feed it fires
    interval: 1m
    input_series:
      - series: stream_monitor_drift_reason{job="stream-monitor", instance="a", reason="error"}
        values: 1x24
      - series: stream_monitor_drift_error_ratio{job="stream-monitor", instance="a"}
        values: 2.1x24
      - series: stream_monitor_drift_error_limit_ratio{job="stream-monitor", instance="a"}
        values: 1.4x24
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
              description: "Reasons: error. Its error is 2.1 times the last value's, with a limit of 1.4."
              dashboard: http://localhost:3000/d/stream-monitor?var-job=stream-monitor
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
      - series: stream_monitor_skill{job="stream-monitor", instance="a", scope="all", predictor="adaptive", window="5m"}
        values: 0.1x20 -0.2x49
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
              description: "Its skill is -0.2; normally it is above 0."
              dashboard: http://localhost:3000/d/stream-monitor?var-job=stream-monitor
              runbook: docs/runbook.md#streammonitorworsethanlastvalue

  - name: a healthy cell and a backlog are quiet, and a collapse fires once
    interval: 1m
    input_series:
      - series: stream_monitor_cell_collapsed{job="stream-monitor", instance="a", cell_id="7"}
        values: 0x4 1x20
      - series: stream_monitor_cell_alarm{job="stream-monitor", instance="a", cell_id="7", state="collapsed", cause="coverage"}
        values: _x5 1x19
      - series: stream_monitor_cell_throughput_bytes_per_second{job="stream-monitor", instance="a", cell_id="7"}
        values: 250000x24
      - series: stream_monitor_cell_level_bytes_per_second{job="stream-monitor", instance="a", cell_id="7"}
        values: 5000000x24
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
              description: "Its active UEs get 2 Mbit/s, and normally 40. Likely cause: coverage."
              dashboard: http://localhost:3000/d/stream-monitor?var-job=stream-monitor&var-cell=7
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
              description: "The last sample came 35m 0s ago."
              dashboard: http://localhost:3000/d/stream-monitor?var-job=counters
              runbook: docs/runbook.md#streammonitorfeedsilent

  - name: a slow feed's rejections and errors fire although most minutes hold no sample
    interval: 1m
    input_series:
      - series: stream_monitor_cadence_seconds{job="counters", instance="a"}
        values: 900x60
      - series: stream_monitor_samples_total{job="counters", instance="a"}
        values: 0x14 100x14 200x14 300x14
      - series: stream_monitor_rejected_samples_total{job="counters", instance="a", reason="negative"}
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
              description: "Its skill is -0.05; normally it is above 0."
              dashboard: http://localhost:3000/d/stream-monitor?var-job=counters
              runbook: docs/runbook.md#streammonitorworsethanlastvalue
      - eval_time: 40m
        alertname: StreamMonitorManyRejected
        exp_alerts:
          - exp_labels: {severity: warning, job: counters}
            exp_annotations:
              summary: More than one sample in fifty is rejected.
              description: "0.00185 a second are rejected, mostly as negative."
              dashboard: http://localhost:3000/d/stream-monitor?var-job=counters
              runbook: docs/runbook.md#streammonitormanyrejected

  - name: a degraded and a silent cell fire, until a fault of the whole network holds them back
    interval: 1m
    input_series:
      - series: stream_monitor_cell_alarm{job="north", instance="a", cell_id='a"b&c', state="degraded", cause="interference"}
        values: _x3 1x20
      - series: stream_monitor_cell_throughput_bytes_per_second{job="north", instance="a", cell_id='a"b&c'}
        values: 2000000x24
      - series: stream_monitor_cell_level_bytes_per_second{job="north", instance="a", cell_id='a"b&c'}
        values: 5000000x24
      - series: stream_monitor_cell_alarm{job="north", instance="a", cell_id="8", state="silent", cause="unknown"}
        values: _x3 1x20
      - series: stream_monitor_cell_usual_ues{job="north", instance="a", cell_id="8"}
        values: 40x24
      - series: stream_monitor_network_degraded{job="north", instance="a"}
        values: 0x9 1x14
      - series: stream_monitor_network_alarm{job="north", instance="a", cause="capacity"}
        values: _x10 1x14
      - series: stream_monitor_network_throughput_bytes_per_second{job="north", instance="a"}
        values: 1500000x24
      - series: stream_monitor_network_level_bytes_per_second{job="north", instance="a"}
        values: 4000000x24
    alert_rule_test:
      - {eval_time: 8m, alertname: StreamMonitorNetworkDegraded, exp_alerts: []}
      - {eval_time: 12m, alertname: StreamMonitorCellDegraded, exp_alerts: []}
      - {eval_time: 12m, alertname: StreamMonitorCellSilent, exp_alerts: []}
      - eval_time: 8m
        alertname: StreamMonitorCellDegraded
        exp_alerts:
          - exp_labels: {severity: warning, job: north, cell_id: 'a"b&c'}
            exp_annotations:
              summary: A cell's active UEs get clearly less than normal.
              description: "Its active UEs get 16 Mbit/s, and normally 40. Likely cause: interference."
              dashboard: http://localhost:3000/d/stream-monitor?var-job=north&var-cell=a%22b%26c
              runbook: docs/runbook.md#streammonitorcelldegraded
      - eval_time: 8m
        alertname: StreamMonitorCellSilent
        exp_alerts:
          - exp_labels: {severity: warning, job: north, cell_id: "8"}
            exp_annotations:
              summary: A cell that is normally busy has no active UEs.
              description: "It has next to none, and normally 40. The rest of the feed is alive."
              dashboard: http://localhost:3000/d/stream-monitor?var-job=north&var-cell=8
              runbook: docs/runbook.md#streammonitorcellsilent
      - eval_time: 12m
        alertname: StreamMonitorNetworkDegraded
        exp_alerts:
          - exp_labels: {severity: critical, job: north}
            exp_annotations:
              summary: Most of the network's UEs get far less than normal, or have gone idle.
              description: "Active UEs get 12 Mbit/s, and normally 32. Likely cause: capacity."
              dashboard: http://localhost:3000/d/stream-monitor?var-job=north
              runbook: docs/runbook.md#streammonitornetworkdegraded
