"""`adaptive`: the boosted forest, corrected by every sample, with an interval around it.

It starts from the median trees, which suit absolute error, and adds four terms whose weights it learns:
the least-squares forest's opinion; corrections to the leaves that the sample reached; a few coarse
grids, which can learn where the trees have no splits; and the median itself, by which it leans
towards or away from the last value.
Every step follows the sign of the error and not its size, so no one sample can do harm.
"""

import math
from typing import NamedTuple

import numpy as np

from throughput_core.accuracy import COVERAGE
from throughput_core.features.history import FIRST, FOLLOWS, HISTORY_FEATURES, Features
from throughput_core.forest.model import LOWER, MEAN, MEDIAN, UPPER, Forecast, Model
from throughput_core.jit import Array, inline, kernel
from throughput_core.state.keytable import KeyTable, SideTable
from throughput_core.state.stored import Stored

_GRID_FEATURES = ("last", "lag_2", "lag_3", "average_5", "average_20", "median_5", "recent_max")
_GRID_ROWS = tuple(map(HISTORY_FEATURES.index, _GRID_FEATURES))
_GRIDS = ((0, 1), (0, 3), (1, 2), (1, 4), (5, 6))  # Pairs of those features.
_GRID_SIDE = 32
_GAP = HISTORY_FEATURES.index("gap_s")
_FIRST_WEIGHTS = (0.15, 0.6, 0.6, 0.0)

_LEAST_WIDTH = 0.01  # In units of the UE's level, like every error here.
_SIGN_FROM = 0.1  # Smaller errors get proportionally smaller steps.
_WIDEST = 3.0  # The logarithm of the most that calibration may stretch or shrink an interval.

_USUAL_ERROR = 0.2  # Before anything has been seen.
_TRUSTED_ERROR = 1.5  # Times the fleet's.
_FLOOD_GAP_S = 0.1


class Rates(NamedTuple):
    """Step sizes, chosen by cross-validation on training runs."""

    leaves: float = 0.01
    grids: float = 0.005
    weights: float = 0.015
    fleet_width: float = 0.008
    ue_width: float = 0.03
    ue_memory: float = 0.05
    fleet_memory: float = 0.003


# `error` and `gap` are running means. A width is the logarithm of a stretch; after an idle sample another one
# applies, as idle UEs are so easy to cover that they would hide the misses of active ones.
_UE = np.dtype([(name, "f4") for name in ("width", "idle_width", "error", "gap")])
_FLEET = np.dtype([("weights", "f8", len(_FIRST_WEIGHTS)), ("width", "f8"), ("idle_width", "f8"), ("error", "f8")])


class Adaptive(Stored):
    STORED = ("leaves", "grids", "fleet", "ues")

    def __init__(self, model: Model, ues: KeyTable) -> None:
        self.rates = Rates()
        self.leaves = np.zeros_like(model.main.leaf_values[model.median_trees])
        self.grids = np.zeros((len(_GRIDS), _GRID_SIDE, _GRID_SIDE), np.float32)
        self.fleet = np.array([(_FIRST_WEIGHTS, 0, 0, _USUAL_ERROR)], _FLEET)
        self.ues = SideTable(_UE, ues)

    def advance(self, features: Features, forecast: Forecast, measured: Array) -> Array:
        """Predict each sample, then learn from it. Gives rows of prediction, lower and upper bound."""
        out = np.empty((3, len(measured)))
        state = self.leaves, self.grids, self.fleet, self.ues.rows
        _advance(*state, self.rates, features, forecast, _grid_places(features.values), measured, out)
        return out


@inline
def _clipped(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@kernel
def _grid_places(x: Array) -> Array:
    """Roots make the steps fine near zero and coarse far from it. Without history, all share step 0."""
    places = np.zeros((len(_GRID_ROWS), x.shape[1]), np.uint8)
    middle = np.float32(_GRID_SIDE / 2)
    for k, row in enumerate(_GRID_ROWS):
        for i in range(x.shape[1]):
            value = x[row, i]
            root = np.sqrt(abs(value))
            step = np.float32(3) * np.sqrt(root) if k == 0 else middle + np.copysign(np.float32(4) * root, value)
            places[k, i] = np.int32(min(step, np.float32(_GRID_SIDE - 1)) if step > 0 else np.float32(0))
    return places


@kernel
def _advance(
    corrections: Array,
    grids: Array,
    state: Array,
    ues: Array,
    rates: Rates,
    features: Features,
    forecast: Forecast,
    places: Array,
    measured: Array,
    out: Array,
) -> None:
    fleet, heads, leaves = state[0], forecast.heads, forecast.leaves
    weights = fleet.weights
    for i in range(len(measured)):
        ue = ues[features.slots[i]]
        if features.status[i] == FIRST or ue.error == 0:  # Zero after a change of model.
            ue.width, ue.idle_width, ue.error, ue.gap = 0, 0, fleet.error, _FLOOD_GAP_S
        learns, is_active = forecast.is_main[i], features.follows_active[i]
        anchor, scale, median = forecast.anchor[i], forecast.scale[i], np.float64(heads[MEDIAN, i])

        # Predict.
        change, stretch = median, 1.0
        mean_term, leaf_term, grid_term = _clipped(heads[MEAN, i] - median, 2.0), np.float32(0), np.float32(0)
        if learns:
            for tree in range(len(corrections)):
                leaf_term += corrections[tree, leaves[tree, i]]
            for k, (across, down) in enumerate(_GRIDS):
                grid_term += grids[k, places[across, i], places[down, i]]
            change += weights[0] * mean_term + weights[1] * leaf_term + weights[2] * grid_term
            change += weights[3] * median
            stretch = math.exp(fleet.width + ue.width if is_active else fleet.idle_width + ue.idle_width)
        below, above = max(median - heads[LOWER, i], _LEAST_WIDTH), max(heads[UPPER, i] - median, _LEAST_WIDTH)
        out[0, i] = max(anchor + scale * change, 0.0)
        out[1, i] = max(anchor + scale * (change - stretch * below), 0.0)
        out[2, i] = max(anchor + scale * (change + stretch * above), 0.0)
        if not learns:
            continue

        # Learn. A UE that errs far more than the fleet, or floods the feed, teaches it little.
        error = (measured[i] - anchor) / scale - change
        calm = min(ue.gap * (1 / _FLOOD_GAP_S), 1.0)
        trust = (min(_TRUSTED_ERROR * fleet.error / ue.error, 1.0) * calm) ** 2
        size = min(max(abs(error), _LEAST_WIDTH), 1.0)
        ue.error += rates.ue_memory * (size - ue.error)
        if features.status[i] == FOLLOWS:
            ue.gap += rates.ue_memory * (min(features.values[_GAP, i], 1.0) - ue.gap)
        fleet.error += trust * rates.fleet_memory * (size - fleet.error)

        direction = trust * _clipped(error * (1 / _SIGN_FROM), 1.0)
        nudge = np.float32(rates.leaves / len(corrections) * direction)
        for tree in range(len(corrections)):
            corrections[tree, leaves[tree, i]] += nudge
        for k, (across, down) in enumerate(_GRIDS):
            grids[k, places[across, i], places[down, i]] += rates.grids / len(_GRIDS) * direction
        for k, term in enumerate((mean_term, 4.0 * float(leaf_term), 4.0 * float(grid_term), median)):
            # A learned term keeps some weight, or its table would never see its own effect.
            least = (0.0, 0.1, 0.1, -1.0)[k]
            weights[k] = min(max(weights[k] + rates.weights * direction * _clipped(term, 1.0), least), 1.5)
        excess = (not out[1, i] <= measured[i] <= out[2, i]) - (1 - COVERAGE)
        # Active UEs err more than a mostly idle fleet, so here a UE loses its say only by being far too wide.
        own_width = ue.width if is_active else ue.idle_width
        own_step, fleet_step = rates.ue_width * excess, (own_width < 1) * calm**2 * rates.fleet_width * excess
        if is_active:
            ue.width = _clipped(ue.width + own_step, _WIDEST)
            fleet.width = _clipped(fleet.width + fleet_step, _WIDEST)
        else:
            ue.idle_width = _clipped(ue.idle_width + own_step, _WIDEST)
            fleet.idle_width = _clipped(fleet.idle_width + fleet_step, _WIDEST)
