"""Searches the boosting settings by cross-validation on the training runs."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import msgspec
import numpy as np
import optuna

from batch_trainer.data.dataset import Problem
from batch_trainer.data.splits import at_most
from batch_trainer.fitting.boosting import Binned
from throughput_core.forest.model import Settings
from throughput_core.forest.trees import Forest
from throughput_core.jit import Array

MAX_FOLD_ROWS = 60_000
_USUAL_MOST_IN_LEAF = 200
_STAGE = 10  # Trees.

# The paper's three settings, then those that also paid in cross-validation.
_PAPER_SPACE: dict[str, optuna.distributions.BaseDistribution] = {
    "learning_rate": optuna.distributions.FloatDistribution(0.02, 0.3, log=True),
    "trees": optuna.distributions.IntDistribution(20, 200, log=True),
    "max_splits": optuna.distributions.IntDistribution(3, 47, log=True),
}
_SPACE = _PAPER_SPACE | {
    "min_leaf": optuna.distributions.IntDistribution(5, _USUAL_MOST_IN_LEAF, log=True),
    "feature_share": optuna.distributions.FloatDistribution(0.15, 0.8),
    "target_cap": optuna.distributions.FloatDistribution(1.5, 16, log=True),
}

Progress = Callable[[str], None]


@contextmanager
def _quietly() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)


class Trial(NamedTuple):
    settings: Settings
    score: float | None  # None if it was pruned.


class Search(NamedTuple):
    trials: list[Trial]

    @property
    def best(self) -> Trial:
        return min(self.trials, key=lambda trial: np.inf if trial.score is None else trial.score)


class CrossValidation:
    """Scores settings by three parts RMSE and one part MAE, each as a ratio to the anchor's own."""

    def __init__(self, problem: Problem, folds: Iterable[tuple[Array, Array]], seed: int) -> None:
        self._problem, self._seed = problem, seed
        self._folds = []
        for fitted, scored in folds:
            fit_rows, rows = (at_most(problem.among(mask), MAX_FOLD_ROWS, seed) for mask in (fitted, scored))
            if len(fit_rows) and len(rows):
                self._folds.append((Binned(problem, fit_rows), rows, problem.x.take(rows, axis=1)))

    def bayesian_search(self, trials: int, progress: Progress, first: Settings | None = None) -> Search:
        """It begins with `first`, and leaves the target uncapped throughout if that does."""
        sampler = optuna.samplers.TPESampler(
            seed=self._seed, n_startup_trials=min(max(trials // 3, 2), 8), multivariate=True
        )
        return self._search(sampler, [first or Settings()], trials, progress)

    def grid_search(self, side: int, progress: Progress) -> Search:
        """Every combination of `side` values of the paper's three settings."""
        rates, trees, splits = (np.geomspace(low, high, side) for low, high in ((0.03, 0.25), (30, 200), (4, 47)))
        grid = [Settings(round(float(r), 3), round(t), round(s)) for r in rates for t in trees for s in splits]
        order = np.random.default_rng(self._seed).permutation(len(grid))
        return self._search(optuna.samplers.RandomSampler(), [grid[at] for at in order], len(grid), progress)

    @property
    def scored_rows(self) -> Array:
        return np.concatenate([rows for _, rows, _ in self._folds]) if self._folds else np.empty(0, np.int64)

    def out_of_fold(self, settings: Settings) -> Array:
        """For each of `scored_rows`, the change that is predicted by trees which never saw it."""
        return np.concatenate([self._predict(binned, x, settings) for binned, _, x in self._folds])

    def best_median(self, longest: Settings) -> tuple[Settings, Array]:
        """As many median trees as err least, read off one fit for each fold, and what they predict out of fold."""
        stages = []
        for binned, _, x in self._folds:
            trees = binned.fit(longest, self._seed, 0.5)
            heads = [trees[start : start + _STAGE] for start in range(0, len(trees), _STAGE)]
            sums = Forest.of_heads(heads, len(x)).predict(x).cumsum(axis=0)
            stages.append(np.broadcast_to(sums, (longest.trees // _STAGE, x.shape[1])))  # One tree, if nothing varies.
        changes, rows = np.hstack(stages), self.scored_rows
        errors = np.abs(self._problem.mbps(rows, changes) - self._problem.measured[rows]).sum(axis=1)
        # The final trees get more rows than a fold's, and so can do with a stage more.
        best = min(int(errors.argmin()) + 1, len(errors) - 1)
        return msgspec.structs.replace(longest, trees=_STAGE * (best + 1)), changes[best]

    def _predict(self, binned: Binned, x: Array, settings: Settings) -> Array:
        change: Array = Forest.of_heads([binned.fit(settings, self._seed)], len(x)).predict(x)[0]
        return change

    @_quietly()
    def _search(
        self, sampler: optuna.samplers.BaseSampler, first: list[Settings], count: int, progress: Progress
    ) -> Search:
        space = {name: each for name, each in _SPACE.items() if math.isfinite(getattr(first[0], name))}
        if first[0].min_leaf > _USUAL_MOST_IN_LEAF:
            space["min_leaf"] = optuna.distributions.IntDistribution(20, 2 * first[0].min_leaf, log=True)
        study = optuna.create_study(sampler=sampler, pruner=optuna.pruners.PercentilePruner(35, n_startup_trials=2))
        for settings in first:
            study.enqueue_trial({name: getattr(settings, name) for name in space})
        search = Search([])
        for number in range(1, count + 1):
            trial = study.ask(space)
            settings = msgspec.structs.replace(first[0], **trial.params)
            score = self._score(settings, trial)
            study.tell(trial, score, optuna.trial.TrialState.PRUNED if score is None else None)
            search.trials.append(Trial(settings, score))
            progress(f"trial {number} of {count}, best cross-validated score {search.best.score:.4f}")
        return search

    def _score(self, settings: Settings, trial: optuna.Trial) -> float | None:
        problem = self._problem
        errors = np.zeros((2, 2))  # The forest's and the anchor's, absolute and squared.
        score = 1.0
        for step, (binned, rows, x) in enumerate(self._folds):
            if step and trial.should_prune():
                return None
            predicted = problem.mbps(rows, self._predict(binned, x, settings))
            error = np.stack([predicted, problem.anchor[rows]]) - problem.measured[rows]
            errors += np.stack([np.abs(error).sum(axis=1), np.square(error).sum(axis=1)], axis=1)
            absolute, squared = (errors[0] + 1e-9) / (errors[1] + 1e-9)
            score = float(absolute + 3 * np.sqrt(squared)) / 4
            trial.report(score, step)
        return score
