"""`adaptive`: the boosted forest, corrected by every sample, with an interval around it.

It starts from the median trees, which suit absolute error, and adds four terms whose weights it learns:
the least-squares forest's opinion; corrections to the leaves that the sample reached; a few coarse
grids, which can learn where the trees have no splits; and the median itself, by which it leans
towards or away from the last value.
Every step follows the sign of the error and not its size, so no one sample can do harm.
"""

import math

import numpy as np

from throughput_core.accuracy import ADAPTIVE, BOUNDS
from throughput_core.features.context import unmeasured
from throughput_core.features.history import CORE_FEATURES, FIRST, FOLLOWS, Features
from throughput_core.features.scaling import Scaling
from throughput_core.forest.model import LOWER, MEAN, MEDIAN, UPPER, Evaluation, Model
from throughput_core.jit import Array, Record, inline, kernel
from throughput_core.predictors import fallback, interval
from throughput_core.predictors.predictor import Predictor, Questions
from throughput_core.state.keytable import KeyTable, SideTable
from throughput_core.target import clipped, to_change, to_mbps

_GRIDS = (
    ("last", "lag_2"),
    ("last", "average_5"),
    ("lag_2", "lag_3"),
    ("lag_2", "average_20"),
    ("median_5", "recent_max"),
)
_GRID_FEATURES = tuple(dict.fromkeys(name for grid in _GRIDS for name in grid))
_GRID_AXES = tuple((_GRID_FEATURES.index(across), _GRID_FEATURES.index(down)) for across, down in _GRIDS)
_GRID_ROWS = tuple(map(CORE_FEATURES.index, _GRID_FEATURES))
_GRID_SIDE = 32
_LAST_ROW = CORE_FEATURES.index("last")

_MEAN_TERM, _LEAF_TERM, _GRID_TERM, _MEDIAN_TERM = range(4)
_FIRST_WEIGHTS = (0.15, 0.6, 0.6, 0.0)
_LEAST_WEIGHTS = (0.0, 0.1, 0.1, -1.0)  # A learned term keeps some, or its table would never see its own effect.
_PREDICTION, _LOWER_BOUND, _UPPER_BOUND = range(3)

# Step sizes, chosen by cross-validation on training runs.
_LEAF_RATE, _GRID_RATE, _WEIGHT_RATE = 0.01, 0.005, 0.015
_SERIES_MEMORY, _FLEET_MEMORY = 0.05, 0.003

_LEAST_ERROR = 0.01  # In units of the scale, like every error here.
_SIGN_FROM = 0.1  # Smaller errors get proportionally smaller steps.
_USUAL_ERROR = 0.2  # Before anything has been seen.
_TRUSTED_ERROR = 1.5  # Times the fleet's.
_FLOOD_GAP = 0.1  # In steps of the cadence.

# `error` and `gap` are running means.
_SERIES = np.dtype([(name, "f4") for name in (*interval.STATE, "error", "gap")])
_FLEET = np.dtype(
    [("weights", "f8", len(_FIRST_WEIGHTS)), *((name, "f8") for name in (*interval.STATE, *fallback.STATE, "error"))]
)


class Adaptive(Predictor):
    name, further_outputs = ADAPTIVE, BOUNDS
    STORED, depends_on_model = ("leaves", "grids", "fleet", "series"), True

    def __init__(self, model: Model, series: KeyTable) -> None:
        self._table = series
        self.use(model)

    def use(self, model: Model) -> None:
        """Corrections to other trees mean nothing, so it starts afresh."""
        self._model, self._scaling = model, model.scaling
        self.leaves = np.zeros_like(model.main.leaf_values[model.median_trees])
        self.grids = np.zeros((len(_GRIDS), _GRID_SIDE, _GRID_SIDE), np.float32)
        self.fleet = np.zeros(1, _FLEET)
        self.fleet["weights"], self.fleet["error"] = _FIRST_WEIGHTS, _USUAL_ERROR
        self.series = SideTable(_SERIES, self._table)

    def predict(self, questions: Questions) -> Array:
        return self.predict_then_learn(questions, unmeasured(len(questions)))

    def learn(self, questions: Questions, measured: Array) -> None:
        self.predict_then_learn(questions, measured)  # Each step is away from its own error.

    def predict_then_learn(self, questions: Questions, measured: Array) -> Array:
        answers = np.empty((1 + len(BOUNDS), len(questions)))
        state = self.leaves, self.grids, self.fleet, self.series.rows
        model = bool(self._model.history), self._scaling
        _predict_then_learn(*state, questions.features, questions.evaluated_by(self._model), *model, measured, answers)
        return answers


@kernel
def _predict_then_learn(
    corrections: Array,
    grids: Array,
    state: Array,
    table: Array,
    features: Features,
    trees: Evaluation,
    from_history: bool,
    scaling: Scaling,
    measured: Array,
    answers: Array,
) -> None:
    fleet, heads, leaves, places = (
        state[0],
        trees.heads,
        trees.leaves,
        _grid_places(features.values, scaling.floor_mbps),
    )
    for i in range(len(measured)):
        series, follows_active = table[features.slots[i]], features.follows_active[i]
        is_new = features.status[i] == FIRST or series.error == 0  # Zero after a change of model.
        anchor, scale, median = trees.anchor[i], trees.scale[i], float(np.float64(heads[MEDIAN, i]))

        change, stretch, terms = median, 1.0, (0.0, 0.0, 0.0, 0.0)
        if trees.is_main[i]:
            leaf_term, grid_term = _corrections(corrections, grids, leaves, places, i)
            terms = clipped(heads[MEAN, i] - median, 2.0), leaf_term, grid_term, median
            change = _corrected(fleet.weights, terms)
            stretch = interval.stretch(fleet, series, follows_active, is_new)
        has_last = from_history and trees.is_main[i]
        answer = 0.0 if has_last and fleet.is_fallen_back else change
        low, high = interval.bounds(answer, median - heads[LOWER, i], heads[UPPER, i] - median, stretch)
        answers[_PREDICTION, i] = to_mbps(anchor, scale, answer, 0.0)
        answers[_LOWER_BOUND, i] = lower = to_mbps(anchor, scale, low, 0.0)
        answers[_UPPER_BOUND, i] = upper = to_mbps(anchor, scale, high, 0.0)

        if not math.isfinite(measured[i]):
            continue
        if is_new:
            series.error, series.gap = fleet.error, _FLOOD_GAP
            interval.begin(series)
        if trees.is_main[i]:
            error = to_change(anchor, scale, measured[i]) - change
            # A series that errs far more than the fleet, or floods the feed, teaches it little.
            calm = min(series.gap * (1 / _FLOOD_GAP), 1.0)
            trust = (min(_TRUSTED_ERROR * fleet.error / series.error, 1.0) * calm) ** 2
            _follow_error(fleet, series, error, trust)
            if features.status[i] == FOLLOWS:
                series.gap += _SERIES_MEMORY * (min(np.float32(features.gap[i] / scaling.step_s), 1.0) - series.gap)
            if has_last:
                own_error = abs(to_mbps(anchor, scale, change, 0.0) - measured[i])
                fallback.learn(
                    fleet, trust * own_error, trust * abs(anchor - measured[i]), features.gap[i] / scaling.step_s
                )
            direction = trust * clipped(error * (1 / _SIGN_FROM), 1.0)
            _step_corrections(corrections, grids, leaves, places, i, direction)
            _step_weights(fleet.weights, terms, direction)
            interval.learn(fleet, series, follows_active, lower <= measured[i] <= upper, calm**2)


@kernel
def _grid_places(x: Array, floor_mbps: float) -> Array:
    """Roots make the steps fine near zero and coarse far from it. Without history, all share step 0."""
    places = np.zeros((len(_GRID_ROWS), x.shape[1]), np.uint8)
    middle = np.float32(_GRID_SIDE / 2)
    for k, row in enumerate(_GRID_ROWS):
        for i in range(x.shape[1]):
            value = x[row, i]
            root = np.sqrt(abs(value))
            if row == _LAST_ROW:
                step = np.float32(3) * np.sqrt(root / np.float32(np.sqrt(floor_mbps)))
            else:
                step = middle + np.copysign(np.float32(4) * root, value)
            places[k, i] = np.int32(min(step, np.float32(_GRID_SIDE - 1)) if step > 0 else np.float32(0))
    return places


@inline
def _corrections(corrections: Array, grids: Array, leaves: Array, places: Array, i: int) -> tuple[float, float]:
    leaf_term = grid_term = np.float32(0)
    for tree in range(len(corrections)):
        leaf_term += corrections[tree, leaves[tree, i]]
    for k, (across, down) in enumerate(_GRID_AXES):
        grid_term += grids[k, places[across, i], places[down, i]]
    return np.float64(leaf_term), np.float64(grid_term)


@inline
def _corrected(weights: Array, terms: tuple[float, float, float, float]) -> float:
    learned = 0.0
    for k in (_MEAN_TERM, _LEAF_TERM, _GRID_TERM):
        learned += weights[k] * terms[k]
    change: float = terms[_MEDIAN_TERM] + learned + weights[_MEDIAN_TERM] * terms[_MEDIAN_TERM]
    return change


@inline
def _follow_error(fleet: Record, series: Record, error: float, trust: float) -> None:
    size = min(max(abs(error), _LEAST_ERROR), 1.0)
    series.error += _SERIES_MEMORY * (size - series.error)
    fleet.error += trust * _FLEET_MEMORY * (size - fleet.error)


@inline
def _step_corrections(corrections: Array, grids: Array, leaves: Array, places: Array, i: int, direction: float) -> None:
    nudge = np.float32(_LEAF_RATE / len(corrections) * direction)
    for tree in range(len(corrections)):
        corrections[tree, leaves[tree, i]] += nudge
    for k, (across, down) in enumerate(_GRID_AXES):
        grids[k, places[across, i], places[down, i]] += _GRID_RATE / len(_GRID_AXES) * direction


@inline
def _step_weights(weights: Array, terms: tuple[float, float, float, float], direction: float) -> None:
    for k, term in enumerate(terms):
        gain = 4.0 if k in (_LEAF_TERM, _GRID_TERM) else 1.0  # Those two are small.
        weights[k] = min(max(weights[k] + _WEIGHT_RATE * direction * clipped(gain * term, 1.0), _LEAST_WEIGHTS[k]), 1.5)
