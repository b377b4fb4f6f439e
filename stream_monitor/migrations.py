"""Brings a checkpoint of an earlier format version up to date."""

import msgspec
import numpy as np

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

    features = np.frombuffer(msgspec.json.encode(_FEATURES_OF_1.split()), np.uint8)
    return {renamed(name): array for name, array in arrays.items()} | {"river.features": features}
