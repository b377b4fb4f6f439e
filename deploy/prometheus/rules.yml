# The whole fleet's figures. Gauges of several daemons cannot be averaged, so these come from counters.
groups:
  - name: stream-monitor-fleet
    rules:
      - record: job_scope:stream_monitor_scored_samples:rate5m
        expr: sum by (job, scope) (rate(stream_monitor_scored_samples_total[5m]))

      - record: job_scope_predictor:stream_monitor_mae_bytes_per_second:rate5m
        expr: |
          sum by (job, scope, predictor) (rate(stream_monitor_absolute_error_bytes_per_second_total[5m]))
          / on (job, scope) group_left ()
          (job_scope:stream_monitor_scored_samples:rate5m > 0)

      - record: job_scope_predictor:stream_monitor_r2:rate5m
        expr: |
          1 - sum by (job, scope, predictor) (rate(stream_monitor_squared_error_bytes_per_second_total[5m]))
          / on (job, scope) group_left ()
          (
            sum by (job, scope) (rate(stream_monitor_squared_measured_bytes_per_second_total[5m]))
            - sum by (job, scope) (rate(stream_monitor_measured_bytes_per_second_total[5m])) ^ 2
              / job_scope:stream_monitor_scored_samples:rate5m
            > 0
          )

      - record: job_horizon_predictor:stream_monitor_forecast_mae_bytes_per_second:rate5m
        expr: |
          sum by (job, horizon, predictor) (rate(stream_monitor_forecast_absolute_error_bytes_per_second_total[5m]))
          / on (job, horizon) group_left ()
          (sum by (job, horizon) (rate(stream_monitor_forecast_graded_total[5m])) > 0)
