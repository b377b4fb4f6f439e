"""Gaps, pauses and bursts. Downloads and video come in bursts, and a pause ends on a schedule."""

import numpy as np

from throughput_core.features.scaling import Scaling
from throughput_core.jit import Record, inline

_PAUSE = 0.1  # A sample below this share of the scale is a pause in traffic.

STATE = tuple((name, "f4") for name in ("gap", "unchanged", "since_pause", "paused", "burst", "last_burst"))
FEATURES = (
    *("samples_seen", "gap_s", "previous_gap_s", "unchanged_s"),
    *("since_pause_s", "paused_s", "burst_mbit", "burst_left"),
)


@inline
def begin(series: Record, mbps: float, scaling: Scaling) -> None:
    series.unchanged = series.since_pause = series.paused = 0
    series.gap = series.last_burst = np.nan
    series.burst = mbps * scaling.step_s


@inline
def describe(series: Record, gap: float, scale: float, scaling: Scaling, x: Record) -> None:
    stretch = max(scaling.step_s, 1.0)  # A slow feed needs longer limits, but a fast one no shorter.
    x.samples_seen = min(series.count, 30)
    x.gap_s = gap
    x.previous_gap_s = series.gap
    x.unchanged_s = min(series.unchanged + gap, 10 * stretch)
    x.since_pause_s = min(series.since_pause + gap, 120 * stretch)
    x.paused_s = min(series.paused + gap, 60 * stretch)
    x.burst_mbit = series.burst
    x.burst_left = (series.last_burst - series.burst) / scale


@inline
def remember(series: Record, gap: float, scale: float, mbps: float, scaling: Scaling) -> None:
    series.gap = gap
    series.unchanged = series.unchanged + gap if mbps == series.last else 0
    if mbps < _PAUSE * scale:
        if series.burst > 10 * max(scaling.step_s, 1.0) * min(scale, 50 * scaling.floor_mbps):
            series.last_burst = series.burst
        series.since_pause, series.paused, series.burst = 0, series.paused + gap, 0
    else:
        series.since_pause, series.paused = series.since_pause + gap, 0
        series.burst += mbps * scaling.step_s if mbps != series.last or gap > 0 else 0
