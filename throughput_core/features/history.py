"""The one definition of the features, used by training, replay and live scoring.

Throughput history is expressed as `(value - last) / scale`, where `scale` is the UE's recent level.
The forest predicts the next sample in the same terms, so what it learns at 10 Mbit/s holds at 1,000.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from throughput_core import fields
from throughput_core.features.inputs import Input
from throughput_core.jit import Array, Record, inline, kernel
from throughput_core.samples import Samples, keys, numbers, series_keys, texts
from throughput_core.state.keytable import KeyTable
from throughput_core.state.stored import Stored

EXPIRY_S = 300.0
HISTORY_RULE = f"a UE's rows must be oldest first, and at most {EXPIRY_S:.0f} s apart"
SCALE_FLOOR_MBPS = 1.0
_PAUSE = 0.1  # A sample below this share of the UE's level is a pause in its traffic.
IDLE_MBPS = 0.01  # Keep-alives and signalling stay below this, whatever the `active` field says.
_LATE_PATIENCE = 3  # This many late samples in a row mean that the UE's clock was set back.

# What a sample is to its UE's history.
FOLLOWS, FIRST, LATE = 0, 1, 2

TRACKED = ("rsrp_dbm", "rsrq_db", "sinr_db", "cqi", "rssi_dbm")
_LAGS = 8
_AVERAGING = (0.5, 0.2, 0.05, 0.01)

HISTORY_FEATURES = (
    *(f"lag_{lag}" for lag in range(2, 7)),
    *("average_2", "average_5", "average_20", "average_100"),
    *("median_3", "median_5", "recent_max", "recent_min"),
    *("level", "last_to_level", "volatility_fast", "volatility_slow", "change_autocorrelation", "momentum"),
    "last",
    *("samples_seen", "gap_s", "previous_gap_s", "unchanged_s"),
    *("since_pause_s", "paused_s", "burst_mbit", "burst_left"),
    *("moved", "moved_before", "since_handover_s", "readings_changed", "readings_changed_before"),
    *(f"{name}_{view}" for name in TRACKED for view in ("change", "change_before", "to_average")),
)
_TIMING_AT = HISTORY_FEATURES.index("samples_seen")
_PLACE_AT = HISTORY_FEATURES.index("moved")
_READINGS_AT = len(HISTORY_FEATURES) - 3 * len(TRACKED)

_HISTORY = np.dtype(
    [
        *((name, "f8") for name in ("time", "last", "latitude", "longitude")),
        ("cell", "u8"),
        ("lags", "f4", _LAGS),
        ("averages", "f4", len(_AVERAGING)),
        *((name, "f4") for name in ("volatility_fast", "volatility_slow", "covariance", "variance", "change")),
        *((name, "f4") for name in ("gap", "unchanged", "since_pause", "paused", "burst", "last_burst")),
        *((name, "f4") for name in ("moved", "since_handover", "readings_changed")),
        *((name, "f4", len(TRACKED)) for name in ("readings", "reading_changes", "reading_averages")),
        ("count", "u4"),
        ("late", "u4"),
        ("was_idle", "?"),
    ],
    align=True,
)


class Features(NamedTuple):
    values: Array  # float32, a row for each feature: HISTORY_FEATURES, then the inputs.
    last: Array  # The UE's previous throughput; NaN unless the sample FOLLOWS.
    scale: Array
    status: Array
    follows_active: Array  # Whether the previous sample carried traffic.
    slots: Array  # The UE's row in the table, for others who keep something for each UE.


def feature_names(inputs: Sequence[Input]) -> list[str]:
    return [*HISTORY_FEATURES, *(each.name for each in inputs)]


class History(Stored):
    """What is remembered of each series. It does not depend on the model, so it outlives a reload."""

    STORED = ("ues",)

    def __init__(self, max_ues: int = fields.DEFAULT_MAX_UES) -> None:
        self.ues = KeyTable(_HISTORY, max_ues, idle_s=EXPIRY_S)

    def advance(self, samples: Samples, now: Array, inputs: Sequence[Input]) -> Features:
        """Give each sample's features from what came before it, then remember the sample."""
        count = len(samples)
        slots, is_new = self.ues.find(series_keys(samples), now)
        values = np.empty((len(HISTORY_FEATURES) + len(inputs), count), np.float32)
        for row, each in enumerate(inputs, len(HISTORY_FEATURES)):
            values[row] = each.encode(samples)
        features = Features(
            values, np.empty(count), np.empty(count), np.empty(count, np.uint8), np.empty(count, np.bool_), slots
        )
        _advance(
            self.ues.rows,
            is_new,
            numbers(samples, fields.TIME),
            numbers(samples, fields.THROUGHPUT),
            numbers(samples, fields.ACTIVE),
            numbers(samples, fields.LATITUDE),
            numbers(samples, fields.LONGITUDE),
            keys(texts(samples, fields.CELL)),
            np.array([numbers(samples, name) for name in TRACKED], np.float32),
            features,
        )
        return features

    def forget(self, slots: Array) -> None:
        self.ues.rows["count"][slots] = 0


@kernel
def _advance(
    histories: Array,
    is_new: Array,
    time: Array,
    throughput: Array,
    active: Array,
    latitude: Array,
    longitude: Array,
    cell: Array,
    readings: Array,
    out: Features,
) -> None:
    # Rows are gathered in a small block and then turned, which keeps the writes in cache.
    block = np.empty((64, len(HISTORY_FEATURES)), np.float32)
    for start in range(0, len(time), len(block)):
        size = min(len(block), len(time) - start)
        for j in range(size):
            i, x = start + j, block[j]
            ue = histories[out.slots[i]]
            gap = np.rint((time[i] - ue.time) * 1000) / 1000
            out.status[i] = status = FIRST if is_new[i] else _judge(ue, gap)
            out.follows_active[i] = status == FOLLOWS and not ue.was_idle
            if status == FOLLOWS:
                scale = 0.4 * ue.last + 0.3 * (ue.averages[1] + ue.averages[2]) + SCALE_FLOOR_MBPS
                out.last[i], out.scale[i] = ue.last, scale
                _describe_throughput(ue, scale, x)
                _describe_timing(ue, gap, scale, x)
                _follow_place(ue, gap, latitude[i], longitude[i], cell[i], x)
                _follow_readings(ue, readings, i, x)
                _remember(ue, gap, scale, throughput[i])  # Only now is the target touched.
            else:
                out.last[i] = out.scale[i] = np.nan
                x[:] = np.nan
                if status == LATE:
                    continue
                _begin(ue, throughput[i], readings, i)
            ue.time, ue.last = time[i], throughput[i]
            ue.was_idle = active[i] == 0 or throughput[i] <= IDLE_MBPS
            ue.latitude, ue.longitude, ue.cell = latitude[i], longitude[i], cell[i]
        for feature in range(len(HISTORY_FEATURES)):
            column = out.values[feature, start : start + size]
            for j in range(size):
                column[j] = block[j, feature]


@inline
def _judge(ue: Record, gap: float) -> int:
    ue.late = ue.late + 1 if gap < 0 else 0
    if ue.count == 0 or gap > EXPIRY_S:
        return FIRST
    if gap >= 0:
        return FOLLOWS
    # A history of one far-future sample is dropped at once.
    return FIRST if ue.late >= _LATE_PATIENCE or (ue.count == 1 and gap < -EXPIRY_S) else LATE


@inline
def _begin(ue: Record, throughput: float, readings: Array, i: int) -> None:
    ue.count, ue.late = 1, 0
    for k in range(_LAGS):
        ue.lags[k] = throughput
    for k in range(len(_AVERAGING)):
        ue.averages[k] = throughput
    for k in range(len(TRACKED)):
        ue.readings[k] = ue.reading_averages[k] = readings[k, i]
        ue.reading_changes[k] = np.nan
    ue.volatility_fast = ue.volatility_slow = ue.covariance = ue.variance = ue.change = 0
    ue.unchanged = ue.since_pause = ue.paused = ue.since_handover = 0
    ue.gap = ue.moved = ue.readings_changed = ue.last_burst = np.nan
    ue.burst = throughput


@inline
def _median(a: float, b: float, c: float) -> float:
    return max(min(a, b), min(max(a, b), c))


@inline
def _describe_throughput(ue: Record, scale: float, x: Array) -> None:
    last, per_scale = ue.lags[0], np.float32(1 / scale)
    for k in range(5):
        x[k] = (ue.lags[k + 1] - last) * per_scale
    for k in range(len(_AVERAGING)):
        x[5 + k] = (ue.averages[k] - last) * per_scale
    b, c, d, e = ue.lags[1], ue.lags[2], ue.lags[3], ue.lags[4]
    highest = lowest = last
    for k in range(1, _LAGS):
        highest, lowest = max(highest, ue.lags[k]), min(lowest, ue.lags[k])
    autocorrelation = ue.covariance / (ue.variance + 1e-6)
    x[9] = (_median(last, b, c) - last) * per_scale
    x[10] = (_median(last, max(min(b, c), min(d, e)), min(max(b, c), max(d, e))) - last) * per_scale
    x[11] = (highest - last) * per_scale
    x[12] = (lowest - last) * per_scale
    x[13] = scale
    x[14] = last * per_scale
    x[15] = ue.volatility_fast * per_scale
    x[16] = ue.volatility_slow * per_scale
    x[17] = autocorrelation
    x[18] = autocorrelation * ue.change
    x[19] = last


@inline
def _describe_timing(ue: Record, gap: float, scale: float, x: Array) -> None:
    """Downloads and video come in bursts, and a pause ends on a schedule."""
    x[_TIMING_AT] = min(ue.count, 30)
    x[_TIMING_AT + 1] = gap
    x[_TIMING_AT + 2] = ue.gap
    x[_TIMING_AT + 3] = min(ue.unchanged + gap, 10)
    x[_TIMING_AT + 4] = min(ue.since_pause + gap, 120)
    x[_TIMING_AT + 5] = min(ue.paused + gap, 60)
    x[_TIMING_AT + 6] = ue.burst
    x[_TIMING_AT + 7] = (ue.last_burst - ue.burst) / scale


@inline
def _follow_place(ue: Record, gap: float, latitude: float, longitude: float, cell: int, x: Array) -> None:
    moved = abs(latitude - ue.latitude) + abs(longitude - ue.longitude)
    ue.since_handover = min(ue.since_handover + gap, 30) if cell == ue.cell else 0
    x[_PLACE_AT] = moved
    x[_PLACE_AT + 1] = ue.moved
    x[_PLACE_AT + 2] = ue.since_handover if cell else np.nan
    ue.moved = moved


@inline
def _follow_readings(ue: Record, readings: Array, i: int, x: Array) -> None:
    changed = 0
    for k in range(len(TRACKED)):
        reading, average = readings[k, i], ue.reading_averages[k]
        change = reading - ue.readings[k]
        x[_READINGS_AT + 3 * k] = change
        x[_READINGS_AT + 3 * k + 1] = ue.reading_changes[k]
        x[_READINGS_AT + 3 * k + 2] = reading - average
        changed += abs(change) > 0
        ue.readings[k], ue.reading_changes[k] = reading, change
        if not math.isnan(reading):
            ue.reading_averages[k] = reading if math.isnan(average) else average + 0.2 * (reading - average)
    x[_PLACE_AT + 3] = changed
    x[_PLACE_AT + 4] = ue.readings_changed
    ue.readings_changed = changed


@inline
def _remember(ue: Record, gap: float, scale: float, throughput: float) -> None:
    ue.count = min(ue.count + 1, 1000)
    for k in range(_LAGS - 1, 0, -1):
        ue.lags[k] = ue.lags[k - 1]
    ue.lags[0] = throughput
    # Until an average has seen enough samples, it is their plain mean.
    young = 1 / ue.count
    for k, rate in enumerate(_AVERAGING):
        ue.averages[k] += max(rate, young) * (throughput - ue.averages[k])
    step = throughput - ue.last
    change = min(step / scale, 3.0)
    ue.volatility_fast += max(0.3, 2 * young) * (abs(step) - ue.volatility_fast)
    ue.volatility_slow += max(0.05, 2 * young) * (abs(step) - ue.volatility_slow)
    ue.covariance += 0.05 * (change * ue.change - ue.covariance)
    ue.variance += 0.05 * (change * change - ue.variance)
    ue.change, ue.gap = change, gap
    ue.unchanged = ue.unchanged + gap if step == 0 else 0
    if throughput < _PAUSE * scale:
        if ue.burst > 10 * min(scale, 50):
            ue.last_burst = ue.burst
        ue.since_pause, ue.paused, ue.burst = 0, ue.paused + gap, 0
    else:
        ue.since_pause, ue.paused = ue.since_pause + gap, 0
        ue.burst += throughput if step != 0 or gap > 0 else 0
