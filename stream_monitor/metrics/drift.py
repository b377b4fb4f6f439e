"""Whether the model still fits the feed."""

import math

from stream_monitor.metrics.page import Page
from stream_monitor.monitoring.drift import REASONS, Drift
from stream_monitor.monitoring.inputs import Inputs
from throughput_core.errors import printable


def collect(page: Page, drift: Drift, inputs: Inputs, alarms: int, is_stale: bool) -> None:
    page.counter("drift_alarms", "Times that the drift alarm has come on.")(alarms)
    if is_stale:
        return

    missing = page.gauge("input_missing", "1 while the feed lacks an input that the model was trained on.")
    for name, is_missing in inputs.missing().items():
        missing(is_missing, input=name)
    reading, limit = drift.read(), drift.error_limit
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
