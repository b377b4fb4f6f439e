"""The features beyond the core ones. A new group is added here, and models find its features by name."""

from throughput_core.defaults import DEFAULT_MAX_UES
from throughput_core.features.daily import Daily
from throughput_core.features.history import FeatureGroup, History
from throughput_core.features.lagged import Lagged

FEATURE_GROUPS: tuple[type[FeatureGroup], ...] = (Daily, Lagged)


def standard_history(max_ues: int = DEFAULT_MAX_UES) -> History:
    return History(max_ues, FEATURE_GROUPS)
