"""How the radio readings have changed, up to and including the sample's own."""

import math

import numpy as np

from throughput_core.jit import Array, Record, inline

TRACKED = ("rsrp_dbm", "rsrq_db", "sinr_db", "cqi", "rssi_dbm")
_VIEWS = ("change", "change_before", "to_average")
_CHANGE, _CHANGE_BEFORE, _TO_AVERAGE = range(len(_VIEWS))

STATE = (
    ("readings_changed", "f4"),
    *((name, "f4", len(TRACKED)) for name in ("readings", "reading_changes", "reading_averages")),
)
FEATURES = ("readings_changed", "readings_changed_before")
# The features that are a table, `x.readings`, and their names row by row.
TABLE = ("readings", "f4", (len(TRACKED), len(_VIEWS)))
TABLE_FEATURES = tuple(f"{name}_{view}" for name in TRACKED for view in _VIEWS)


@inline
def begin(series: Record, readings: Array, i: int) -> None:
    series.readings_changed = np.nan
    for k in range(len(TRACKED)):
        series.readings[k] = series.reading_averages[k] = readings[k, i]
        series.reading_changes[k] = np.nan


@inline
def follow(series: Record, readings: Array, i: int, x: Record) -> None:
    changed = 0
    for k in range(len(TRACKED)):
        reading, average = readings[k, i], series.reading_averages[k]
        change = reading - series.readings[k]
        x.readings[k, _CHANGE] = change
        x.readings[k, _CHANGE_BEFORE] = series.reading_changes[k]
        x.readings[k, _TO_AVERAGE] = reading - average
        changed += abs(change) > 0
        series.readings[k], series.reading_changes[k] = reading, change
        if not math.isnan(reading):
            series.reading_averages[k] = reading if math.isnan(average) else average + 0.2 * (reading - average)
    x.readings_changed_before = series.readings_changed
    x.readings_changed = series.readings_changed = changed
