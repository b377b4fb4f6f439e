"""The paper's process: split, search, test once, then refit on everything."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from batch_trainer.data.dataset import Dataset, Problem
from batch_trainer.data.ranges import Stretches, trained_ranges, usual_steps
from batch_trainer.data.splits import Split, at_most, ratio_interval, split
from batch_trainer.fitting.boosting import (
    BOUND,
    MAX_SIDE_ROWS,
    Binned,
    bound_heads,
    for_context,
    uncapped,
)
from batch_trainer.fitting.growing import MAX_ROWS
from batch_trainer.fitting.horizons import Fitted, fit_horizons
from batch_trainer.fitting.tuning import CrossValidation, Progress, Search
from throughput_core.accuracy import BOOSTED, LAST_VALUE, Figures, ratio
from throughput_core.errors import StoppedError, UserError, setting
from throughput_core.features.history import FOLLOWS
from throughput_core.fields import ACTIVE, TIME
from throughput_core.fingerprint import fingerprint_of
from throughput_core.forest.model import MEAN, Model, ModelInfo, Settings, Source
from throughput_core.forest.trees import Forest
from throughput_core.jit import Array
from throughput_core.misfit import capped_errors
from throughput_core.samples import numbers
from throughput_core.threads import together

FEWEST_ROWS = 30

_MEDIAN = uncapped(learning_rate=0.12, trees=60, max_splits=31, min_leaf=40)
_FIRST_SAMPLES = uncapped(learning_rate=0.25, trees=16, max_splits=7, min_leaf=20)


@dataclass(frozen=True)
class HeldOut:
    """The one test, of a forest that saw only the training part."""

    problem: Problem
    forest: Forest
    rows: Array
    predicted: Array
    last: Array  # NaN where there is none, which only a planning model is tested on.
    units: Array

    @property
    def measured(self) -> Array:
        measured: Array = self.problem.measured[self.rows]
        return measured

    @property
    def figures(self) -> dict[str, Figures]:
        """On the samples that have a last value, if any do."""
        shared = ~np.isnan(self.last)
        if not shared.any():
            return {BOOSTED: Figures.of(self.measured, self.predicted)}
        predictions = {BOOSTED: self.predicted, LAST_VALUE: self.last}
        return {name: Figures.of(self.measured[shared], each[shared]) for name, each in predictions.items()}

    @property
    def mae_ratio_interval(self) -> tuple[float, float] | None:
        shared = ~np.isnan(self.last)
        own, baseline = (np.abs(each - self.measured)[shared] for each in (self.predicted, self.last))
        return ratio_interval(own, baseline, self.units[shared]) if shared.any() else None

    def capped_error_ratio(self, scale: Array) -> float | None:
        errors = capped_errors(np.stack([self.predicted, self.last]), self.measured, scale[self.rows])
        return ratio(*np.nansum(errors, axis=1))


@dataclass(frozen=True)
class Training:
    model: Model
    data: Dataset
    split: Split
    search: Search
    median_search: Search
    held_out: HeldOut


def split_for(data: Dataset, problem: Problem, seed: int, uses_history: bool = True) -> Split:
    parts = split(data.runs, seed, numbers(data.samples, TIME))
    which = "that follow another of their UE" if uses_history else "that are active"
    if len(problem.rows) < FEWEST_ROWS:
        is_hinted = uses_history and len(data.samples) >= FEWEST_ROWS
        hint = f" ({data.cadence.history_rule}; or use {setting('no_history')})" if is_hinted else ""
        raise UserError(f"training needs at least {FEWEST_ROWS} samples {which}, and has {len(problem.rows)}{hint}")
    if not all(len(problem.among(mask)) for mask in (parts.is_test, ~parts.is_test)):
        raise UserError(
            f"the runs are too short: holding out {parts.description} leaves one part with no samples {which}"
        )
    return parts


def train(
    data: Dataset,
    sources: Sequence[Source],
    *,
    trials: int | None,
    seed: int,
    uses_history: bool = True,
    horizons: Sequence[float] | None = None,
    first: Sequence[Settings] = (),
    progress: Progress = lambda _: None,
) -> Training:
    """`horizons` are in seconds, and None stands for the default ones. Without `trials`, each search ends on a stall.

    The searches begin with `first`, as far as it goes: the scores' settings, then each horizon's.
    """
    context = data.from_context(np.arange(len(data.samples)) if uses_history else _planning_rows(data))
    problem = data.from_history() if uses_history else context
    first = first if uses_history else [for_context(len(context.rows))]
    parts = split_for(data, problem, seed, uses_history)

    is_over = threading.Event()

    def report(text: str) -> None:
        if is_over.is_set():  # After an error or Ctrl-C, the other threads' searches end here.
            raise StoppedError
        progress(text)

    def for_scores() -> tuple[tuple[Search, Search], HeldOut, Forest]:
        mean = first[0] if first else Settings()
        median = _MEDIAN if uses_history else replace(mean, target_cap=np.inf)
        searches = CrossValidation(problem, parts.folds, seed).both_searches(mean, median, trials, report)
        mean, median = (each.best.settings for each in searches)
        report("testing on the held-out samples, and refitting on everything")
        held_out = _test(data, problem, parts, mean, seed)
        return searches, held_out, _fit_heads(problem, MAX_ROWS, (mean, median, BOUND), seed)

    def for_forecasts() -> Fitted:
        is_wanted = uses_history and (horizons is None or horizons)
        return fit_horizons(data, parts, horizons, first[1:], trials, seed, report) if is_wanted else Fitted(())

    try:
        ahead, scoring = together(for_forecasts, for_scores)
    finally:
        is_over.set()
    (search, median_search), held_out, main = scoring
    stretches = Stretches(data)
    info = ModelInfo(
        inputs=data.inputs,
        features=(*data.names, *(each.name for each in data.inputs)),
        typical_mbps=float(context.scale[0]),
        settings=search.best.settings,
        seed=seed,
        sources=tuple(sources),
        held_out=held_out.figures,
        held_out_error_ratio=held_out.capped_error_ratio(data.features.scale),
        ranges=trained_ranges(data, stretches),
        cadence_s=data.cadence.step_s,
        scale_floor_mbps=data.floor_mbps,
        direction=data.direction,
        worst_error_ratio=_worst_error_ratio(data, main, held_out, stretches),
        usual_steps_s=usual_steps(data, stretches),
        fingerprint=fingerprint_of(data.samples),
        horizons=ahead.horizons,
        outlook_features=ahead.features,
    )
    if uses_history:
        model = Model(info, _fit_heads(context, MAX_SIDE_ROWS, (_FIRST_SAMPLES,) * 3, seed), main, ahead.forests)
    else:
        model = Model(info, main, None)
    return Training(model, data, parts, search, median_search, held_out)


def _planning_rows(data: Dataset) -> Array:
    """A pause in the traffic says nothing about what a place can deliver."""
    if not data.inputs:
        raise UserError(f"{setting('no_history')} needs context, such as radio readings, and the logs have none")
    if not len(rows := np.flatnonzero(numbers(data.samples, ACTIVE) != 0)):
        raise UserError("a planning model learns from active samples, and all of these are idle")
    return rows


def _test(data: Dataset, problem: Problem, parts: Split, settings: Settings, seed: int) -> HeldOut:
    trees = Binned(problem, at_most(problem.among(~parts.is_test), MAX_ROWS, seed)).fit(settings, seed)
    forest, rows = Forest.of_heads([trees], len(problem.x)), problem.among(parts.is_test)
    chunks = np.array_split(rows, len(rows) // 100_000 + 1)
    change = np.concatenate([forest.predict(problem.x.take(chunk, axis=1))[0] for chunk in chunks])
    last = np.where(data.features.status[rows] == FOLLOWS, data.features.last[rows], np.nan)
    return HeldOut(problem, forest, rows, problem.mbps(rows, change), last, parts.units[rows])


def _worst_error_ratio(data: Dataset, forest: Forest, held_out: HeldOut, stretches: Stretches) -> float | None:
    """Of the final trees anywhere, and of the tested ones on runs that they never saw."""
    problem, features = held_out.problem, data.features
    rows, unseen = stretches.rows, np.full(len(problem.measured), np.nan)
    unseen[held_out.rows] = held_out.predicted
    seen = problem.mbps(rows, forest.predict(problem.x.take(rows, axis=1))[MEAN])
    *own, baseline = capped_errors(
        np.stack([seen, unseen[rows], features.last[rows]]), problem.measured[rows], features.scale[rows]
    )
    worst = np.fmax.reduce([stretches.worst_ratio(errors, baseline) for errors in own])
    return None if np.isnan(worst) else float(worst)


def _fit_heads(problem: Problem, max_rows: int, settings: tuple[Settings, Settings, Settings], seed: int) -> Forest:
    mean, median, bound = settings
    heads = [Binned(problem, at_most(problem.rows, max_rows, seed)).fit(mean, seed)]
    side = Binned(problem, at_most(problem.rows, MAX_SIDE_ROWS, seed))
    heads += [side.fit(median, seed, 0.5), *bound_heads(side, seed, bound)]
    return Forest.of_heads(heads, len(problem.x))
