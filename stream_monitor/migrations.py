"""Brings a checkpoint of an earlier format version up to date."""

from typing import Any

import msgspec
import numpy as np

from stream_monitor.monitoring import drift
from stream_monitor.monitoring.buckets import NO_STAMP
from stream_monitor.monitoring.cells.judge import COLLAPSED, HEALTH, WELL
from throughput_core.jit import Array

_RENAMED_SINCE_1 = {
    "history.ues.": "history.series.",
    "adaptive.ues.": "adaptive.series.",
    "homes.": "ue_partitions.",
    "river.seats": "river.followed",
}
# River's forest knew the features by their places in this list.
_FEATURES_OF_1 = """
    lag_2 lag_3 lag_4 lag_5 lag_6 average_2 average_5 average_20 average_100 median_3 median_5 recent_max recent_min
    level last_to_level volatility_fast volatility_slow change_autocorrelation momentum last samples_seen gap_s
    previous_gap_s unchanged_s since_pause_s paused_s burst_mbit burst_left moved moved_before since_handover_s
    readings_changed readings_changed_before rsrp_dbm_change rsrp_dbm_change_before rsrp_dbm_to_average
    rsrq_db_change rsrq_db_change_before rsrq_db_to_average sinr_db_change sinr_db_change_before sinr_db_to_average
    cqi_change cqi_change_before cqi_to_average rssi_dbm_change rssi_dbm_change_before rssi_dbm_to_average
"""


def checkpoint_from_version_1(arrays: dict[str, Array]) -> dict[str, Array]:
    def renamed(name: str) -> str:
        old = next((old for old in _RENAMED_SINCE_1 if name.startswith(old)), None)
        return name.replace(old, _RENAMED_SINCE_1[old], 1) if old else name

    arrays = {renamed(name): array for name, array in arrays.items()}
    arrays["river.features"] = np.frombuffer(msgspec.json.encode(_FEATURES_OF_1.split()), np.uint8)
    # Its clock counted from 0, as elapsed time does now, and ran `shift` ahead of the timestamps.
    now, shift = (float(arrays["clock.state"][name][0]) for name in ("now", "shift"))
    lead = now - shift
    if arrays["clock.state"]["started"][0]:
        times = dict.fromkeys(("lead", "highest", "began"), lead) | {"watermark": lead}
        arrays["clock.state"] = _table(1, samples=1, elapsed=now, reviewed_at=now, **times)
    return arrays | _cells_from_1(arrays, shift) | (_drift_from_1(arrays, shift) if "drift.state" in arrays else {})


def _cells_from_1(arrays: dict[str, Array], shift: float) -> dict[str, Array]:
    """Each cell had a plain mean for its level. That stands for its normal until one is learned from votes."""
    rows, nodes = arrays["cells.table.rows"], arrays["cells.table.nodes"]
    fields, seen = {name: rows[name] for name in rows.dtype.names or ()}, nodes["seen"]
    faded = dict.fromkeys(("faded_at", "rate_faded_at"), 30.0 * rows["period"])
    health, judged_at = np.zeros(len(rows), HEALTH), 30.0 * (rows["active_period"] + 1) - shift
    health["key"], health["state"] = nodes["key"], np.where(rows["is_collapsed"], COLLAPSED, WELL)
    health["normals"] = np.sqrt(rows["level"] * (rows["periods"] > 0))[:, np.newaxis]
    health["periods"] = rows["periods"] * rows["is_collapsed"]
    health["daily_level"] = health["least_daily_level"] = health["least_daily_ues"] = np.nan
    for name in ("since", "judged_at"):
        health[name] = judged_at
    return {
        "cells.table.rows": _table(
            len(rows), **fields, **faded, heard_at=seen, active_at=30.0 * (rows["active_period"] + 1)
        ),
        "cells.health.cells.rows": health,
    }


def _drift_from_1(arrays: dict[str, Array], shift: float) -> dict[str, Array]:
    """It had a ring of the last 18 ticks of 10 s, of which the newest was open."""
    tick, began, disputed, reasons = arrays["drift.state"][0].tolist()
    ticks, later = np.arange(tick - 17, tick + 1), round(-shift / 10)
    errors, radios, signals = (
        arrays[f"drift.{name}"][ticks % 18].reshape(18, -1) for name in ("errors", "radios", "signals")
    )
    steps = np.zeros((18, drift.FIRST_RADIO - errors.shape[1]))
    judged, dispute = tick - 1 + later, disputed - 1 + later if disputed else NO_STAMP
    return {
        "drift.state": _table(1, judged=judged, latest=judged, began=began + later, disputed=dispute, reasons=reasons),
        "drift.stamps": ticks + later,
        "drift.sums": np.hstack([errors, steps, radios, signals]),
        "drift.lead_tick": np.array([tick + later]),
    }


def _table(length: int, **fields: Any) -> Array:
    table = np.zeros(length, [(name, np.asarray(values).dtype) for name, values in fields.items()])
    for name, values in fields.items():
        table[name] = values
    return table
