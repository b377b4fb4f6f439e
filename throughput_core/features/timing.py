"""Gaps, pauses and bursts. Downloads and video come in bursts, and a pause ends on a schedule."""

import numpy as np

from throughput_core.jit import Record, inline

_PAUSE = 0.1  # A sample below this share of the scale is a pause in traffic.

STATE = tuple((name, "f4") for name in ("gap", "unchanged", "since_pause", "paused", "burst", "last_burst"))
FEATURES = (
    *("samples_seen", "gap_s", "previous_gap_s", "unchanged_s"),
    *("since_pause_s", "paused_s", "burst_mbit", "burst_left"),
)


@inline
def begin(series: Record, mbps: float) -> None:
    series.unchanged = series.since_pause = series.paused = 0
    series.gap = series.last_burst = np.nan
    series.burst = mbps


@inline
def describe(series: Record, gap: float, scale: float, x: Record) -> None:
    x.samples_seen = min(series.count, 30)
    x.gap_s = gap
    x.previous_gap_s = series.gap
    x.unchanged_s = min(series.unchanged + gap, 10)
    x.since_pause_s = min(series.since_pause + gap, 120)
    x.paused_s = min(series.paused + gap, 60)
    x.burst_mbit = series.burst
    x.burst_left = (series.last_burst - series.burst) / scale


@inline
def remember(series: Record, gap: float, scale: float, mbps: float) -> None:
    series.gap = gap
    series.unchanged = series.unchanged + gap if mbps == series.last else 0
    if mbps < _PAUSE * scale:
        if series.burst > 10 * min(scale, 50):
            series.last_burst = series.burst
        series.since_pause, series.paused, series.burst = 0, series.paused + gap, 0
    else:
        series.since_pause, series.paused = series.since_pause + gap, 0
        series.burst += mbps if mbps != series.last or gap > 0 else 0
