"""Searches the boosting settings by cross-validation on the training runs."""

import math
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import optuna
from msgspec.structs import replace
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution

from batch_trainer.data.dataset import Problem
from batch_trainer.data.splits import at_most
from batch_trainer.fitting.boosting import Binned
from throughput_core.forest.model import Settings
from throughput_core.forest.trees import Forest
from throughput_core.jit import Array
from throughput_core.threads import together

MAX_FOLD_ROWS = 60_000
MOST_TRIALS = 60  # Of a search that stops by itself.
_PATIENCE, _LEAST_GAIN = 8, 0.001  # It stalls when so many trials have not lowered the score by this share.
_RANDOM_TRIALS = 4
_DOUBT, _BLOCKS_A_FOLD = 2.0, 4  # Standard errors; and the stretches that they are estimated from.
_STAGE, _MOST_TREES, _MOST_MEDIAN_TREES = 10, 200, 100
_USUAL_MOST_IN_LEAF = 200

# Two of the paper's settings, then those that also paid in cross-validation. Its third is the number of trees.
_SPACE: dict[str, BaseDistribution] = {
    "learning_rate": FloatDistribution(0.03, 0.3, log=True),
    "max_splits": IntDistribution(3, 47, log=True),
    "min_leaf": IntDistribution(5, _USUAL_MOST_IN_LEAF, log=True),
    "feature_share": FloatDistribution(0.15, 0.8),
    "target_cap": FloatDistribution(1.5, 16, log=True),
}
_OPTUNA_LOG = threading.Lock()

Progress = Callable[[str], None]


class Trial(NamedTuple):
    settings: Settings
    score: float | None = None  # None if it was pruned.
    by_block: Array | None = None  # What each stretch of the scored rows adds to the score.

    def doubted(self, first: "Trial") -> float:
        """Its score, plus the luck that its lead over the first trial may owe to these few runs."""
        if self.score is None or self.by_block is None or first.by_block is None:
            return math.inf
        return self.score + _DOUBT * float(np.std(self.by_block - first.by_block)) * math.sqrt(len(self.by_block))


@dataclass
class Search:
    trials: list[Trial] = field(default_factory=list)
    out_of_fold: Array = field(default_factory=lambda: np.empty(0))  # The best trial's change for each scored row.

    @property
    def best(self) -> Trial:
        return min(self.trials, key=lambda trial: trial.doubted(self.trials[0]))

    @property
    def gain(self) -> float:
        """The share of the first trial's score that the best one saves."""
        return 1 - (self.best.score or 1) / (self.trials[0].score or 1)

    @property
    def has_stalled(self) -> bool:
        earlier = self.trials[:-_PATIENCE]
        return bool(earlier) and self.gain - Search(earlier).gain < _LEAST_GAIN


class CrossValidation:
    """Scores are ratios to the anchor's errors: the MAE for median trees, else three parts RMSE and one part MAE."""

    def __init__(self, problem: Problem, folds: Iterable[tuple[Array, Array]], seed: int) -> None:
        self._problem, self._seed = problem, seed
        self._folds = []
        for fitted, scored in folds:
            fit_rows, rows = (at_most(problem.among(mask), MAX_FOLD_ROWS, seed) for mask in (fitted, scored))
            if len(fit_rows) and len(rows):
                self._folds.append((Binned(problem, fit_rows), rows, problem.x.take(rows, axis=1)))

    @property
    def scored_rows(self) -> Array:
        return np.concatenate([rows for _, rows, _ in self._folds]) if self._folds else np.empty(0, np.int64)

    def both_searches(
        self, mean: Settings, median: Settings, trials: int | None, progress: Progress
    ) -> tuple[Search, Search]:
        return together(
            lambda: self.bayesian_search(mean, trials, progress),
            lambda: self.bayesian_search(median, trials, titled(progress, "median"), is_median=True),
        )

    def bayesian_search(
        self, first: Settings, trials: int | None, progress: Progress, is_median: bool = False
    ) -> Search:
        """It begins with `first`, and leaves the target uncapped if that does. Without `trials`, it ends on a stall."""
        space = {name: each for name, each in _SPACE.items() if math.isfinite(getattr(first, name))}
        if first.min_leaf > _USUAL_MOST_IN_LEAF:
            space["min_leaf"] = IntDistribution(20, 2 * first.min_leaf, log=True)
        study = _study(optuna.samplers.TPESampler(seed=self._seed, n_startup_trials=_RANDOM_TRIALS, multivariate=True))
        study.enqueue_trial({name: getattr(first, name) for name in space})
        search, most = Search(), _MOST_MEDIAN_TREES if is_median else _MOST_TREES
        while len(search.trials) < (trials or MOST_TRIALS) and (trials or not search.has_stalled):
            trial = study.ask(space)
            settings, best = replace(first, **trial.params), search.best.settings if search.trials else first
            # Slower learners need more trees. Half as much again leaves room to find that more is better.
            stages = math.ceil(1.5 * best.trees * best.learning_rate / settings.learning_rate / _STAGE)
            self._try(replace(settings, trees=min(_STAGE * max(stages, 3), most)), is_median, study, trial, search)
            progress(_state(search, trials))
        return search

    def grid_search(self, side: int, progress: Progress) -> Search:
        """Every combination of `side` values of the paper's three settings, with the number of trees as a limit."""
        rates, trees, splits = (np.geomspace(low, high, side) for low, high in ((0.03, 0.25), (30, 200), (4, 47)))
        grid = [Settings(round(float(r), 3), round(t), round(s)) for r in rates for t in trees for s in splits]
        study, search = _study(optuna.samplers.RandomSampler()), Search()
        for at in np.random.default_rng(self._seed).permutation(len(grid)):
            self._try(grid[at], False, study, study.ask(), search)
            progress(_state(search, len(grid)))
        return search

    def _try(
        self, longest: Settings, is_median: bool, study: optuna.Study, trial: optuna.Trial, search: Search
    ) -> None:
        """Every number of trees up to that of `longest` is read off one fit for each fold."""
        problem, counts = self._problem, [*range(_STAGE, longest.trees, _STAGE), longest.trees]
        errors, changes, shares = np.empty((2, 1 + len(counts), 0)), [], np.ones((len(counts), 1))
        for step, (binned, rows, x) in enumerate(self._folds):
            if step and trial.should_prune():
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                search.trials.append(Trial(longest))
                return
            trees = binned.fit(longest, self._seed, 0.5 if is_median else None)
            stages = [trees[start : start + _STAGE] for start in range(0, len(trees), _STAGE)]
            changes.append(Forest.of_heads(stages, len(x)).predict(x).cumsum(axis=0))
            error = np.vstack([problem.anchor[rows], problem.mbps(rows, changes[-1])]) - problem.measured[rows]
            starts = len(rows) * np.arange(_BLOCKS_A_FOLD) // _BLOCKS_A_FOLD
            errors = np.dstack([errors, np.add.reduceat([np.abs(error), np.square(error)], starts, axis=2) + 1e-9])
            absolute, squared = errors[:, 1:] / errors[:, :1].sum(axis=2, keepdims=True)
            shares = absolute if is_median else (absolute + 3 * squared / np.sqrt(squared.sum(1, keepdims=True))) / 4
            trial.report(shares.sum(axis=1).min(), step)
        least = int(shares.sum(axis=1).argmin())
        study.tell(trial, score := float(shares[least].sum()))
        # The final trees get more rows than a fold's, and so can do with a stage more.
        stage = min(least + 1, len(counts) - 1)
        search.trials.append(Trial(replace(longest, trees=counts[stage]), score, shares[least]))
        if search.best is search.trials[-1] and changes:
            search.out_of_fold = np.concatenate([each[stage] for each in changes])


def titled(progress: Progress, title: str) -> Progress:
    return lambda text: progress(f"{title}: {text}")


def _state(search: Search, trials: int | None) -> str:
    count = f"{len(search.trials)} of {trials}" if trials else len(search.trials)
    return f"trial {count}, best cross-validated score {search.best.score:.4f}"


def _study(sampler: optuna.samplers.BaseSampler) -> optuna.Study:
    """Without the line that Optuna would log. Its verbosity is the whole process's, so it is put back."""
    with _OPTUNA_LOG:
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        try:
            return optuna.create_study(sampler=sampler, pruner=optuna.pruners.PercentilePruner(35, n_startup_trials=2))
        finally:
            optuna.logging.set_verbosity(verbosity)
