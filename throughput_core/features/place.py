"""Movement and handovers, up to and including the sample's own position and cell."""

import numpy as np

from throughput_core.jit import Record, inline

STATE = (("latitude", "f8"), ("longitude", "f8"), ("cell", "u8"), ("moved", "f4"), ("since_handover", "f4"))
FEATURES = ("moved", "moved_before", "since_handover_s")


@inline
def begin(series: Record, latitude: float, longitude: float, cell: int) -> None:
    series.latitude, series.longitude, series.cell = latitude, longitude, cell
    series.moved, series.since_handover = np.nan, 0


@inline
def follow(series: Record, gap: float, latitude: float, longitude: float, cell: int, step_s: float, x: Record) -> None:
    x.moved_before = series.moved
    x.moved = series.moved = abs(latitude - series.latitude) + abs(longitude - series.longitude)
    series.since_handover = min(series.since_handover + gap, 30 * max(step_s, 1.0)) if cell == series.cell else 0
    x.since_handover_s = series.since_handover if cell else np.nan
    series.latitude, series.longitude, series.cell = latitude, longitude, cell
