"""The paper's process again for each horizon, and where `adaptive` starts from."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np

from batch_trainer.data.dataset import Dataset, Problem
from batch_trainer.data.splits import Split, at_most
from batch_trainer.data.timeline import Timeline
from batch_trainer.fitting.anchors import fit_anchor
from batch_trainer.fitting.boosting import BOUND, MAX_SIDE_ROWS, Binned, bound_heads, uncapped
from batch_trainer.fitting.tuning import CrossValidation, Progress, titled
from throughput_core.accuracy import ADAPTIVE, BOOSTED, LAST_VALUE, Figures
from throughput_core.cadence import spelled
from throughput_core.errors import UserError, setting
from throughput_core.fields import TIME
from throughput_core.forecasting import distribution
from throughput_core.forecasting.anchor import anchored
from throughput_core.forecasting.forecaster import SCALE_ROW, boosted_and_start
from throughput_core.forest.model import ERROR_LEVELS, MEDIAN, Horizon, Settings
from throughput_core.forest.trees import Forest
from throughput_core.jit import Array
from throughput_core.samples import numbers
from throughput_core.threads import together

log = logging.getLogger(__name__)

MOVING_AVERAGE, HARMONIC_MEAN = "moving_average", "harmonic_mean_5"
DEFAULT_STEPS = (1, 5, 30)
_FEWEST_ROWS = 20  # In each part of the split.
_MOST_ORIGINS = 500_000
_AVERAGE_LENGTHS = (2, 3, 5, 10, 20, 30, 50, 100)
_SPANS_IN_LEAF, _SPANS_IN_BOUND_LEAF = 20, 60
_MOST_IN_LEAF = 1500
_MOST_WIDENING = 1.2
_WEIGHT_POWER = 0.25  # Weighted by the whole scale, the trees learn a few fast runs by heart.
_MEDIAN = uncapped(learning_rate=0.1, trees=100, max_splits=27, min_leaf=50, feature_share=0.6)


class Fitted(NamedTuple):
    features: tuple[str, ...]
    horizons: tuple[Horizon, ...] = ()
    forests: tuple[Forest, ...] = ()


def fit_horizons(
    data: Dataset,
    parts: Split,
    lengths: Sequence[float] | None,
    firsts: Sequence[Settings],
    trials: int | None,
    seed: int,
    progress: Progress,
) -> Fitted:
    """Without `lengths`, it fits those of the default horizons that the runs are long enough for."""
    origins = at_most(np.arange(len(data.samples)), _MOST_ORIGINS, seed)
    names, x = data.outlooks(origins)
    times = numbers(data.samples, TIME)
    timeline = Timeline(data.features.slots, data.features.status, times, data.measured)
    horizons: list[Horizon] = []
    forests, mean, median = [], Settings(), _MEDIAN
    for seconds, problem in list(_problems(data, parts, lengths, timeline, origins, x)):
        fitting = _Fitting(problem, times[origins], parts, seconds / data.cadence.step_s, seed)
        # Neighbouring horizons want like settings, so a search begins where the last ended.
        mean = firsts[len(horizons)] if len(horizons) < len(firsts) else mean
        mean, median = fitting.search(mean, median, trials, titled(progress, f"{spelled(seconds)} ahead"))
        horizon, forest = fitting.refit(seconds, fitting.test() | _baselines(problem, parts, timeline, origins))
        horizons.append(horizon)
        forests.append(forest)
    return Fitted(names, tuple(horizons), tuple(forests))


def _problems(
    data: Dataset, parts: Split, lengths: Sequence[float] | None, timeline: Timeline, origins: Array, x: Array
) -> Iterator[tuple[float, Problem]]:
    step_s, last, scale = data.cadence.step_s, data.measured[origins], x[SCALE_ROW].astype(np.float64)
    for seconds in sorted(set(lengths or [round(steps * step_s, 3) for steps in DEFAULT_STEPS])):
        measured, ends = timeline.means_ahead(origins, seconds)
        rows, spans = np.flatnonzero(~np.isnan(measured)), np.stack([origins, ends])
        problem = Problem(x, np.arange(len(x)), rows, measured, last, scale, spans=spans)
        sizes = [min(len(problem.among(mask)) for mask in fold) for fold in parts.folds]
        if min(max(sizes), len(problem.among(parts.is_test))) >= _FEWEST_ROWS:
            yield seconds, problem
            continue
        why = f"samples come every {spelled(step_s)}" if seconds < step_s else "the runs are too short"
        if lengths:
            raise UserError(f"{setting('horizon', spelled(seconds))} leaves too little to train and test on, as {why}")
        log.warning("the model will not forecast %s ahead, as %s", spelled(seconds), why)


class _Fitting:
    """One horizon. Until the refit, everything is chosen and fitted within the training part."""

    def __init__(self, problem: Problem, times: Array, parts: Split, steps: float, seed: int) -> None:
        self._parts, self._times, self._seed, self._all_rows = parts, times, seed, problem.rows
        # Long spans overlap, so some of them say as much as all.
        rows = at_most(problem.rows, max(int(len(problem.rows) * 10 / max(steps, 10)), 5000), seed)
        self._rows_a_span = max(steps * len(rows) / len(problem.rows), 1)
        self._problem = replace(problem, rows=rows, weight_power=_WEIGHT_POWER)
        self._anchor_to(problem.among(~parts.is_test))
        # A mean of more samples is less skewed. The search may find that this share does not pay.
        self._mean_share = round(0.25 * min(math.log(max(steps, 1), 30), 1), 3)

    def search(
        self, mean: Settings, median: Settings, trials: int | None, progress: Progress
    ) -> tuple[Settings, Settings]:
        problem = self._problem
        validation = CrossValidation(problem, self._parts.folds, self._seed)
        mean, median = (self._with_leaves_of(each, _SPANS_IN_LEAF) for each in (mean, median))
        searches = validation.both_searches(mean, median, trials, progress)
        self._settings, self._median = (each.best.settings for each in searches)
        rows, heads = validation.scored_rows, np.stack([each.out_of_fold for each in searches])
        mixed, alone = self._forecasts(rows, heads)[ADAPTIVE], problem.mbps(rows, heads[MEDIAN])
        if np.abs(mixed - problem.measured[rows]).sum() > np.abs(alone - problem.measured[rows]).sum():
            self._mean_share, mixed = 0.0, alone
        start = np.zeros(len(problem.measured))
        start[rows] = mixed
        self._errors = replace(problem, rows=rows, anchor=start)
        return self._settings, self._median

    def test(self) -> dict[str, Figures]:
        problem = self._problem
        rows = replace(problem, rows=self._all_rows).among(self._parts.is_test)
        forest = Forest.of_heads(self._heads(problem.among(~self._parts.is_test)), len(problem.x))
        forecasts = self._forecasts(rows, forest.predict(problem.x.take(rows, axis=1)))
        return {name: Figures.of(problem.measured[rows], each) for name, each in forecasts.items()}

    def refit(self, seconds: float, held_out: dict[str, Figures]) -> tuple[Horizon, Forest]:
        bounds = self._bounds(self._errors.rows)
        quantiles = self._quantiles(bounds)
        self._anchor_to(self._all_rows)
        horizon = Horizon(seconds, self._anchor, self._mean_share, tuple(quantiles.tolist()), self._settings, held_out)
        return horizon, Forest.of_heads([*self._heads(self._problem.rows), *bounds], len(self._problem.x))

    def _bounds(self, rows: Array) -> list[list[Array]]:
        """They are fitted to errors on unseen runs, as those on seen ones are too small."""
        settings = self._with_leaves_of(BOUND, _SPANS_IN_BOUND_LEAF)
        return bound_heads(Binned(self._errors, rows), self._seed, settings)

    def _quantiles(self, bounds: list[list[Array]]) -> Array:
        """Of the standardised errors, widened by what bounds miss on rows that they never saw.

        That has a limit, as two halves of a few unlike runs say little about each other.
        """
        first, second = np.array_split(rows := self._errors.rows, 2)
        crossed = np.append(
            self._standardised(self._bounds(first), second), self._standardised(self._bounds(second), first)
        )
        seen, unseen = (np.quantile(each, ERROR_LEVELS) for each in (self._standardised(bounds, rows), crossed))
        quantiles: Array = np.sort(np.clip(unseen, *np.sort([seen, _MOST_WIDENING * seen], axis=0)))
        return quantiles

    def _standardised(self, bounds: list[list[Array]], rows: Array) -> Array:
        heads = Forest.of_heads(bounds, len(self._errors.x)).predict(self._errors.x.take(rows, axis=1))
        errors: Array = distribution.standardised(self._errors.target(rows), *distribution.spreads(*heads))
        return errors

    def _anchor_to(self, rows: Array) -> None:
        x = self._problem.x
        self._anchor = fit_anchor(x, self._times, self._problem.measured, rows)
        self._problem = replace(self._problem, anchor=anchored(self._anchor, x, self._times))

    def _forecasts(self, rows: Array, heads: Array) -> dict[str, Array]:
        both = boosted_and_start(self._problem.anchor[rows], self._problem.scale[rows], heads, self._mean_share)
        return dict(zip((BOOSTED, ADAPTIVE), both, strict=True))

    def _with_leaves_of(self, settings: Settings, spans: float) -> Settings:
        """Rows whose spans overlap are as good as one."""
        return msgspec.structs.replace(
            settings, min_leaf=max(settings.min_leaf, min(round(spans * self._rows_a_span), _MOST_IN_LEAF))
        )

    def _heads(self, rows: Array) -> list[list[Array]]:
        binned = Binned(self._problem, at_most(rows, MAX_SIDE_ROWS, self._seed))
        return [
            *together(lambda: binned.fit(self._settings, self._seed), lambda: binned.fit(self._median, self._seed, 0.5))
        ]


def _baselines(problem: Problem, parts: Split, timeline: Timeline, origins: Array) -> dict[str, Figures]:
    seen, rows = problem.among(~parts.is_test), problem.among(parts.is_test)
    best = min(
        _AVERAGE_LENGTHS,
        key=lambda count: np.abs(timeline.moving_average(origins[seen], count) - problem.measured[seen]).sum(),
    )
    forecasts = {
        LAST_VALUE: problem.anchor[rows],
        f"{MOVING_AVERAGE}_{best}": timeline.moving_average(origins[rows], best),
        HARMONIC_MEAN: timeline.harmonic_mean(origins[rows], 5),
    }
    return {name: Figures.of(problem.measured[rows], each) for name, each in forecasts.items()}
