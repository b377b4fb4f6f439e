"""Inputs such as a cell's load, which the sample's own traffic makes. A prediction sees only their previous values."""

import math
from collections.abc import Mapping

import numpy as np

from throughput_core.features.context import Context
from throughput_core.features.history import FOLLOWS, LATE, FeatureGroup, Features
from throughput_core.features.scaling import Scaling
from throughput_core.jit import Array, kernel
from throughput_core.state.keytable import KeyTable, OptionalSideTable

MAX_LAGGED = 9

_SERIES = np.dtype([("values", "f4", MAX_LAGGED), ("is_known", "?")])


class Lagged(FeatureGroup):
    """It adds no feature, and replaces those inputs."""

    name, features = "lagged", ()

    def __init__(self, series: KeyTable) -> None:
        self._series = OptionalSideTable(_SERIES, series)

    def snapshot(self) -> dict[str, Array]:
        return self._series.snapshot()

    def restore(self, arrays: Mapping[str, Array], is_same_model: bool = True) -> None:
        if is_same_model:  # Another model's may be other inputs.
            self._series.restore(arrays)

    def advance(self, context: Context, mbps: Array, core: Features, scaling: Scaling, out: Array) -> None:
        if len(context.lagged):
            _replace(self._series.use(), context.lagged, mbps, core)


@kernel
def _replace(table: Array, lagged: Array, mbps: Array, core: Features) -> None:
    for i, slot in enumerate(core.slots):
        series, is_kept = table[slot], math.isfinite(mbps[i]) and core.status[i] != LATE
        has_previous = core.status[i] == FOLLOWS and series.is_known
        for k, row in enumerate(lagged):
            own = core.inputs[row, i]
            core.inputs[row, i] = series["values"][k] if has_previous else np.nan
            if is_kept:
                series["values"][k] = own
        series.is_known |= is_kept
