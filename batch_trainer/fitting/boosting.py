"""Gradient boosting, for the mean or a quantile: each tree learns what those before it have left."""

import math
from functools import partial

import numpy as np

from batch_trainer.data.dataset import Problem
from batch_trainer.data.splits import at_most
from batch_trainer.fitting.growing import RIDGE, Packing, Rules, grow, pack
from throughput_core.accuracy import COVERAGE
from throughput_core.forest.model import Settings
from throughput_core.forest.trees import NODE
from throughput_core.jit import Array, kernel

MAX_SIDE_ROWS = 200_000  # For all but the least-squares trees that score a sample.
BOUND_LEVELS = (1 - COVERAGE) / 2, (1 + COVERAGE) / 2
_MOST_ROWS_FOR_EDGES = 100_000
_MEAN = -1.0  # In place of a quantile.

uncapped = partial(Settings, feature_share=0.5, target_cap=np.inf)
BOUND = uncapped(learning_rate=0.25, trees=24, max_splits=11, min_leaf=80)


def for_context(rows: int) -> Settings:
    """Readings change slowly, so small leaves would learn single stretches of road by heart."""
    return Settings(max_splits=5, min_leaf=min(max(rows // 30, 5), 500), feature_share=0.5, target_cap=16.0)


class Binned:
    """Some rows of a problem, binned once for any number of fits."""

    def __init__(self, problem: Problem, rows: Array) -> None:
        self.target, self.weights = problem.target(rows), problem.weights(rows)
        sampled = at_most(rows, _MOST_ROWS_FOR_EDGES, seed=0)
        found = {int(feature): _edges(problem.x[feature, sampled], problem.bins) for feature in problem.features}
        edges = {feature: each for feature, each in found.items() if each is not None}
        self._features = np.array(list(edges))
        # Each bin's upper edge. The last is infinite: a split there only parts missing from present values.
        self._edges = np.full((len(edges), problem.bins), np.inf, np.float32)
        self._matrix = np.empty((len(edges), len(rows)), np.uint8)
        for column, (feature, own) in enumerate(edges.items()):
            self._edges[column, : len(own)] = own
            self._matrix[column] = np.searchsorted(self._edges[column], problem.x[feature, rows])  # NaN sorts last.

    def fit(self, settings: Settings, seed: int, quantile: float | None = None) -> list[Array]:
        """Least-squares trees, or trees for a quantile."""
        target, weights = np.minimum(self.target, settings.target_cap), self.weights
        start = _quantile(target.copy(), weights.copy(), quantile) if quantile else np.average(target, weights=weights)
        trees, sizes = np.zeros((settings.trees, 2 * settings.max_splits + 1), NODE), np.ones(settings.trees, np.int64)
        if width := len(self._features):
            rules = Rules(settings.min_leaf, math.ceil(settings.feature_share * width), np.random.default_rng(seed))
            sums = np.empty((settings.max_splits + 1, width, self._edges.shape[1] + 1), np.int64)
            loss = target - start, weights, quantile or _MEAN, settings.learning_rate
            _boost(self._matrix, *loss, Packing.of(weights), rules, sums, trees, sizes)
            trees["threshold"] = self._edges[trees["feature"], trees["threshold"].astype(int)]
            trees["feature"] = self._features[trees["feature"]]
        trees[0]["value"] += start
        return [tree[:size] for tree, size in zip(trees, sizes, strict=True)]


def bound_heads(binned: Binned, seed: int, settings: Settings = BOUND) -> list[list[Array]]:
    return [binned.fit(settings, seed, level) for level in BOUND_LEVELS]


@kernel
def _boost(
    matrix: Array,
    residuals: Array,
    weights: Array,
    level: float,
    learning_rate: float,
    packing: Packing,
    rules: Rules,
    sums: Array,
    trees: Array,
    sizes: Array,
) -> None:
    count = len(residuals)
    gradients, packed, rows = np.empty(count), np.empty(count, np.int64), np.empty(count, np.uint32)
    own_residuals, own_weights = np.empty(count), np.empty(count)
    for number, tree in enumerate(trees):
        for row in range(count):
            gradients[row] = weights[row] * (residuals[row] if level == _MEAN else level - (residuals[row] < 0))
        pack(gradients, weights, packing, packed)
        leaves = grow(matrix, packed, packing, rules, sums, rows, tree)
        for leaf in leaves:
            own, total, weight = rows[leaf.start : leaf.end], 0.0, RIDGE
            for at, row in enumerate(own):
                own_residuals[at], own_weights[at] = residuals[row], weights[row]
                total, weight = total + gradients[row], weight + weights[row]
            value = total / weight if level == _MEAN else _quantile(own_residuals[: len(own)], own_weights, level)
            tree[leaf.node].value = step = learning_rate * value
            for row in own:
                residuals[row] -= step
        sizes[number] = 2 * len(leaves) - 1


@kernel
def _quantile(values: Array, weights: Array, level: float) -> float:
    """The least value that has so much of the weight at or below it. Quickselect, which spoils both arrays.

    >>> _quantile(np.array([3.0, 1, 2]), np.array([5.0, 1, 1]), 0.5)
    3.0
    """
    count, wanted = len(values), level * weights[: len(values)].sum()
    while True:
        pivot, below, equal = values[int(0.618 * count)], 0.0, 0.0
        for at in range(count):
            below, equal = below + weights[at] * (values[at] < pivot), equal + weights[at] * (values[at] == pivot)
        side, kept = (-1.0 if wanted <= below else 1.0 if wanted > below + equal else 0.0), np.uint64(0)
        for at in range(count):
            value = values[at]
            values[kept], weights[kept] = value, weights[at]
            kept += np.uint64(side * (value - pivot) > 0)
        if not kept:
            return float(pivot)
        count, wanted = int(kept), wanted - (below + equal) * (side > 0)


def _edges(values: Array, bins: int) -> Array | None:
    """Bin edges at quantiles, each halfway to the next value. None if the feature tells nothing."""
    present = np.sort(values[~np.isnan(values)])
    distinct = np.unique(present)
    if len(distinct) + (0 < len(present) < len(values)) < 2:
        return None
    below = np.arange(len(distinct) - 1)
    if len(distinct) > bins:
        at = np.searchsorted(distinct, present[len(present) * np.arange(1, bins) // bins])
        common = at[1:][np.diff(at) == 0]  # A value that fills a bin gets one to itself.
        below = np.intersect1d(below, np.append(at, common - 1))
    edges: Array = distinct[below] / 2 + distinct[below + 1] / 2
    return edges
