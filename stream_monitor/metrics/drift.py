"""The model's identity, whether it still fits, and River's own signals."""

import math

from stream_monitor.daemon import Daemon
from stream_monitor.drift import REASONS
from stream_monitor.metrics.page import Page
from throughput_core.errors import printable


def collect(daemon: Daemon, page: Page) -> None:
    monitor, status = daemon.monitor, daemon.status
    if challenger := monitor.scorer.challenger:
        page.counter("river_drifts", "Trees that River has replaced. This is no alarm.")(challenger.drifts)
        page.counter("river_warnings", "Background trees that River has started.")(challenger.warnings)
        page.counter("river_skipped_samples", "Samples chosen for River that it had no time for.")(challenger.skipped)
    if not (monitor.scorer.model and monitor.drift):
        return

    model = monitor.scorer.model
    about = page.gauge("model_info", "The model in use: the start of its SHA-256, and its kind.")
    about(1, model=model.identity, kind="history" if model.history else "planning")
    page.gauge("model_loaded_timestamp_seconds", "When the model was loaded.")(status.model_loaded_at)
    reloads = page.counter("model_reloads", "Reloads on SIGHUP, by result.")
    for result, count in status.reloads.items():
        reloads(count, result=result)
    page.counter("drift_alarms", "Times that the drift alarm has come on.")(monitor.drift_alarms)
    if status.is_stale:
        return

    missing = page.gauge("input_missing", "1 while the feed lacks an input that the model was trained on.")
    for name, is_missing in monitor.missing_inputs().items():
        missing(is_missing, input=name)
    reading, limit = monitor.drift.read(), monitor.drift.error_limit
    page.gauge("drift", "1 while the model no longer fits the feed.")(bool(reading.reasons))
    reason = page.gauge("drift_reason", "1 for each reason that the drift alarm is on for.")
    for name in REASONS:
        reason(name in reading.reasons, reason=name)
    page.gauge("drift_error_ratio", "Capped error of boosted over the last value's.")(reading.error_ratio)
    page.gauge("drift_error_limit_ratio", "What that ratio may not lastingly exceed.")(
        limit if limit < math.inf else None
    )
    outside = page.gauge("drift_outside_ratio", "Share of throughput's or an input's values outside the trained range.")
    shift = page.gauge("drift_shift", "Distance of its mean from training's, in standard deviations.")
    for signal in reading.signals:
        outside(signal.outside, input=printable(signal.name))
        shift(signal.shift, input=printable(signal.name))
