"""`compare`: every model of the paper on one split, with uncertainties that let a tie look like a tie."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import msgspec
import numpy as np
from sklearn.exceptions import ConvergenceWarning

from batch_trainer.data.dataset import Dataset, Problem
from batch_trainer.data.groups import Groups
from batch_trainer.data.splits import at_most, ratio_interval
from batch_trainer.fitting.boosting import Binned
from batch_trainer.fitting.training import split_for
from batch_trainer.fitting.tuning import CrossValidation, Progress, Search, titled
from batch_trainer.studies.other_models import OTHER_MODELS, OtherModel, Predict
from throughput_core.accuracy import Figures, ratio
from throughput_core.forest.model import Settings
from throughput_core.forest.trees import Forest
from throughput_core.jit import Array

LAST, UNTUNED, GRID, BAYES = "Last value", "Untuned LS-Boost", "Grid-tuned LS-Boost", "RF-LS-BPT"
MAX_SCORED_ROWS = 30_000
MAX_BOOSTING_ROWS = 200_000
LIBRARY_DEFAULTS = Settings(
    learning_rate=0.1, trees=100, max_splits=30, min_leaf=20, feature_share=1, target_cap=np.inf
)

Predictor = Callable[[Array], Array]  # From rows to Mbit/s.


class Part(msgspec.Struct):
    """One model on all samples, or on one group of them."""

    train: Figures | None
    test: Figures
    mae_ratio: float | None  # To the last value's, on the test rows,
    mae_ratio_interval: tuple[float, float] | None  # with its 95% interval.


class Result(Part):
    seconds: float
    fitted_rows: int
    groups: dict[str, Part]
    ties_with_best: bool = False


@dataclass(frozen=True)
class Comparison:
    held_out: str
    training_rows: int
    by: str | None
    results: dict[str, Result]  # The lowest test MAE comes first.
    searches: dict[str, Search]


def compare(data: Dataset, groups: Groups | None, *, grid_side: int, seed: int, progress: Progress) -> Comparison:
    problem = data.from_history()
    parts = split_for(data, problem, seed)
    training = problem.among(~parts.is_test)
    training = training[np.argsort(data.runs[training], kind="stable")]  # GLS needs each run's rows together.
    test = at_most(problem.among(parts.is_test), MAX_SCORED_ROWS, seed)
    validation = CrossValidation(problem, parts.folds, seed)
    searches: dict[str, Search] = {}

    def fit(name: str, rows: Array) -> Predictor:
        if name == LAST:
            return lambda rows: problem.anchor[rows]
        if name in others:
            return _fit_other(others[name], problem, rows, seed)
        if name == GRID:
            searches[name] = validation.grid_search(grid_side, titled(progress, name))
        if name == BAYES:
            searches[name] = validation.bayesian_search(Settings(), grid_side**3, titled(progress, name))
        settings = searches[name].best.settings if name in searches else LIBRARY_DEFAULTS
        forest = Forest.of_heads([Binned(problem, rows).fit(settings, seed)], len(problem.x))
        return lambda rows: problem.mbps(rows, forest.predict(problem.x.take(rows, axis=1))[0])

    others = {other.name: other for other in OTHER_MODELS}
    test_set = _TestSet(problem, test, parts.units[test])
    results, errors = {}, {}
    for name in (LAST, *others, UNTUNED, GRID, BAYES):
        progress(f"fitting {name}")
        limit = others[name].max_rows if name in others else MAX_BOOSTING_ROWS
        rows, began = training[at_most(np.arange(len(training)), limit, seed)], time.perf_counter()
        predict = fit(name, rows)
        seconds, shown = time.perf_counter() - began, at_most(rows, MAX_SCORED_ROWS, seed)
        fitted, predicted = predict(shown), predict(test)
        errors[name] = np.abs(predicted - problem.measured[test])
        by_group = test_set.by_group(groups, shown, fitted, predicted) if groups else {}
        whole = test_set.part(Figures.of(problem.measured[shown], fitted), predicted, slice(None))
        results[name] = Result(**msgspec.structs.asdict(whole), seconds=seconds, fitted_rows=len(rows), groups=by_group)

    results = dict(sorted(results.items(), key=lambda item: item[1].test.mae))
    best = errors[next(iter(results))]
    for name, result in results.items():
        bounds = ratio_interval(errors[name], best, test_set.units)
        result.ties_with_best = bounds[0] <= 1 if bounds else bool(errors[name].sum() <= best.sum())
    return Comparison(parts.description, len(training), groups.name if groups else None, results, searches)


def _fit_other(other: OtherModel, problem: Problem, rows: Array, seed: int) -> Predictor:
    x = problem.x[:, rows].T
    varies = np.array([len(np.unique(column)) > 1 for column in x.T])
    varies[0] = True
    target = np.minimum(problem.target(rows), Settings().target_cap)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        warnings.filterwarnings("error", "Training interrupted")  # The perceptron swallows Ctrl-C.
        try:
            predict: Predict = other.fit(x[:, varies], target, problem.weights(rows), seed)
        except UserWarning:
            raise KeyboardInterrupt from None
    return lambda rows: problem.mbps(rows, predict(problem.x[:, rows].T[:, varies]))


@dataclass(frozen=True)
class _TestSet:
    problem: Problem
    test: Array
    units: Array

    def part(self, train: Figures | None, predicted: Array, places: Array | slice) -> Part:
        rows = self.test[places]
        measured = self.problem.measured[rows]
        own, baseline = np.abs(predicted[places] - measured), np.abs(self.problem.anchor[rows] - measured)
        bounds = ratio_interval(own, baseline, self.units[places])
        return Part(train, Figures.of(measured, predicted[places]), ratio(own.sum(), baseline.sum()), bounds)

    def by_group(self, groups: Groups, fitted_rows: Array, fitted: Array, predicted: Array) -> dict[str, Part]:
        measured = self.problem.measured[fitted_rows]
        train = {label: Figures.of(measured[at], fitted[at]) for label, at in groups.members(fitted_rows).items()}
        return {label: self.part(train.get(label), predicted, at) for label, at in groups.members(self.test).items()}
