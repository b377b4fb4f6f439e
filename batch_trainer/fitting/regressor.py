"""The paper's method for any table, as a scikit-learn regressor."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.model_selection import GroupKFold, KFold
from sklearn.utils.validation import check_is_fitted, check_scalar, validate_data

from batch_trainer.data.dataset import Problem
from batch_trainer.data.splits import FOLDS, at_most
from batch_trainer.fitting.boosting import Binned
from batch_trainer.fitting.growing import MAX_ROWS
from batch_trainer.fitting.tuning import CrossValidation
from throughput_core.forest.model import Settings
from throughput_core.forest.trees import Forest
from throughput_core.jit import Array
from throughput_core.target import to_mbps

_BINS = 254  # The most that the compiled forest tells apart. Smooth targets need them.
_TABLE = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}


class BoostedRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Least-squares boosted trees, tuned by the Bayesian search that `train` uses. NaN is a missing value.

    Without `trials`, the search ends when it stalls.
    After `fit`, `settings_` has the best settings, and `cv_score_` the search's error as a ratio to the mean's.

    >>> x = np.random.default_rng(0).uniform(0, 6, (300, 1))
    >>> BoostedRegressor(trials=2).fit(x, np.sin(x[:, 0])).score(x, np.sin(x[:, 0])) > 0.99
    True
    """

    def __init__(self, trials: int | None = None, random_state: int | None = 0) -> None:
        self.trials, self.random_state = trials, random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Cross-validation keeps each of `groups` whole. Without them, its folds are blocks of consecutive rows."""
        if self.trials is not None:
            check_scalar(self.trials, "trials", Integral, min_val=1)
        table, target = validate_data(self, X, y, y_numeric=True, ensure_min_samples=2, **_TABLE)
        count, seed = len(target), int(np.random.default_rng(self.random_state).integers(2**31))
        self._origin, target = np.array(list(map(_origin_of, table.T))), target.astype(np.float64)
        self._mean, self._deviation = float(np.mean(target)), float(np.std(target)) or 1.0
        standard = (target - self._mean) / self._deviation
        x, rows = self._features(table), np.arange(count)
        problem = Problem(
            x, np.arange(len(x)), rows, standard, np.zeros(count), np.ones(count), least=-np.inf, bins=_BINS
        )

        splitter = (
            KFold(min(FOLDS, count)) if groups is None else GroupKFold(2 if len(np.unique(groups)) < FOLDS else FOLDS)
        )
        folds = [(np.isin(rows, fitted), np.isin(rows, scored)) for fitted, scored in splitter.split(table, y, groups)]
        min_leaf = int(np.clip(count // 50, 5, 60))
        first = Settings(learning_rate=0.1, min_leaf=min_leaf, feature_share=0.8, target_cap=np.inf)
        best = CrossValidation(problem, folds, seed).bayesian_search(first, self.trials, lambda _: None).best
        self.settings_, self.cv_score_ = best.settings, best.score
        trees = Binned(problem, at_most(rows, MAX_ROWS, seed)).fit(best.settings, seed)
        self._forest = Forest.of_heads([trees], len(x))
        return self

    def predict(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        table = validate_data(self, X, reset=False, **_TABLE)
        change = self._forest.predict(self._features(table))[0].astype(np.float64)
        predicted: Array = to_mbps(self._mean, self._deviation, change, least=-np.inf)
        return predicted

    def _features(self, table: Array) -> Array:
        return np.ascontiguousarray((table - self._origin).T, np.float32)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _origin_of(column: Array) -> float:
    """The trees work in single precision, which from zero could not tell one epoch second from the next."""
    distinct = np.unique(column[~np.isnan(column)])
    origins = (0.0, float(np.median(distinct))) if len(distinct) else (0.0,)
    return max(origins, key=lambda origin: len(np.unique((distinct - origin).astype(np.float32))))
