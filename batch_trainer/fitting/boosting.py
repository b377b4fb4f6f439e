"""Fits scikit-learn's histogram boosting, and takes its trees over into the compiled forest."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from threadpoolctl import ThreadpoolController

from batch_trainer.data.dataset import Problem
from throughput_core.accuracy import COVERAGE
from throughput_core.forest.model import Settings
from throughput_core.forest.trees import NODE
from throughput_core.jit import Array

MAX_FIT_ROWS = 1_000_000
MAX_SIDE_ROWS = 200_000  # For all but the least-squares trees that score a sample.
_MAX_DEPTH = 9
_ROWS_WORTH_THREADS = 150_000
_THREADS = ThreadpoolController()

uncapped = partial(Settings, feature_share=0.5, target_cap=np.inf)
BOUND = uncapped(learning_rate=0.25, trees=24, max_splits=11, min_leaf=80)


def for_context(rows: int) -> Settings:
    """Readings change slowly, so small leaves would learn single stretches of road by heart."""
    return Settings(max_splits=5, min_leaf=min(max(rows // 30, 5), 500), feature_share=0.5, target_cap=16.0)


class Binned:
    """Some rows of a problem, binned once for any number of fits.

    scikit-learn's own binning is slow with weights, but quick on values that are already bins.
    """

    def __init__(self, problem: Problem, rows: Array) -> None:
        self.target, self.weights = problem.target(rows), problem.weights(rows)
        self._bins = problem.bins
        sampled = rows[:: len(rows) // 100_000 + 1]
        edges = {int(feature): _edges(problem.x[feature, sampled], self._bins) for feature in problem.features}
        self.edges = {feature: each for feature, each in edges.items() if each is not None}
        self.matrix = self.bins(problem.x, rows)

    def bins(self, x: Array, rows: Array) -> Array:
        matrix = np.empty((len(rows), len(self.edges)), order="F")
        for column, (feature, edges) in enumerate(self.edges.items()):
            values = x[feature, rows]
            matrix[:, column] = np.where(np.isnan(values), np.nan, np.searchsorted(edges, values))
        return matrix

    def fit(self, settings: Settings, seed: int, quantile: float | None = None) -> list[Array]:
        """Least-squares trees, or trees for a quantile."""
        if self.edges:
            return self.trees_of(self.regressor(settings, seed, quantile))
        constant = np.zeros(1, NODE)
        mean = np.average(self.target, weights=self.weights)
        constant["value"] = mean if quantile is None else np.quantile(self.target, quantile)
        return [constant]

    def regressor(self, settings: Settings, seed: int, quantile: float | None = None) -> Any:
        regressor = HistGradientBoostingRegressor(
            loss="squared_error" if quantile is None else "quantile",
            quantile=quantile,
            learning_rate=settings.learning_rate,
            max_iter=settings.trees,
            max_leaf_nodes=settings.max_splits + 1,
            max_depth=_MAX_DEPTH,
            min_samples_leaf=settings.min_leaf,
            max_features=float(settings.feature_share),
            l2_regularization=1.0,
            max_bins=self._bins + 1,
            early_stopping=False,  # It would shuffle neighbouring samples into its validation set.
            random_state=seed,
        )
        threads = None if len(self.target) > _ROWS_WORTH_THREADS else 1
        with _THREADS.limit(limits=threads, user_api="openmp"):
            return regressor.fit(self.matrix, np.minimum(self.target, settings.target_cap), self.weights)

    def trees_of(self, regressor: Any) -> list[Array]:
        features = np.array(list(self.edges))
        # A split that only parts missing from present values has an infinite threshold.
        thresholds = np.full((len(features), self._bins + 1), np.inf, np.float32)
        for column, edges in enumerate(self.edges.values()):
            thresholds[column, : len(edges)] = edges
        trees: list[Array] = []
        for (predictor,) in regressor._predictors:
            fitted, tree = predictor.nodes, np.zeros(len(predictor.nodes), NODE)
            last_bin_left = np.clip(fitted["num_threshold"], 0, self._bins).astype(int)
            tree["feature"] = features[fitted["feature_idx"]]
            tree["threshold"] = thresholds[fitted["feature_idx"], last_bin_left]
            tree["missing_left"] = fitted["missing_go_to_left"]
            tree["left"], tree["right"] = fitted["left"], fitted["right"]
            tree["value"] = fitted["value"] + (0 if trees else regressor._baseline_prediction.item())
            trees.append(tree)
        return trees


def bound_heads(binned: Binned, seed: int, settings: Settings = BOUND) -> list[list[Array]]:
    tail = (1 - COVERAGE) / 2
    return [binned.fit(settings, seed, level) for level in (tail, 1 - tail)]


def _edges(values: Array, bins: int) -> Array | None:
    """Bin edges at quantiles, each halfway to the next value. None if the feature tells nothing."""
    present = np.sort(values[~np.isnan(values)])
    distinct = np.unique(present)
    if len(distinct) + (0 < len(present) < len(values)) < 2:
        return None
    below = np.arange(len(distinct) - 1)
    if len(distinct) > bins:
        below = np.intersect1d(below, np.searchsorted(distinct, present[len(present) * np.arange(1, bins) // bins]))
    edges: Array = distinct[below] / 2 + distinct[below + 1] / 2
    return edges
