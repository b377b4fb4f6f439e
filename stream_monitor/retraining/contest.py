"""Models side by side on the same samples, and whether one is better beyond chance.

Each gets a pipeline of its own, as a model's features depend on its scaling and inputs. They all start cold, so that
none gains from what it has learned online before.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import reduce
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from stream_monitor.pipeline import Pipeline, Scores, Unobserved
from throughput_core.accuracy import ADAPTIVE, BOOSTED, LAST_VALUE
from throughput_core.cadence import spelled
from throughput_core.defaults import DEFAULT_MAX_UES
from throughput_core.features.groups import standard_history
from throughput_core.forecasting.forecaster import FORECASTERS
from throughput_core.forecasting.horizons import Horizons
from throughput_core.forest.model import Model
from throughput_core.jit import Array
from throughput_core.predictors.budget import UntilStopped
from throughput_core.predictors.standard import standard_predictors
from throughput_core.samples import Samples

NEXT_SAMPLE = "next_sample"  # The target of a score. The others are horizons.
# Neighbouring samples are alike, so chance is judged from this many long stretches.
_STRETCHES, _FEWEST_STRETCHES = 20, 8
_LEAST_GAIN, _LEAST_LOSS = 0.01, 0.02
DEVIATIONS_95 = 2.1

Verdict = Literal["better", "worse", "same", "mixed", "too_few"]


class Ratio(msgspec.Struct, frozen=True):
    """One model's error over another's, with an interval if there were enough samples."""

    value: float
    low: float | None = None
    high: float | None = None

    @property
    def is_better(self) -> bool:
        return self.high is not None and self.high < 1 and self.value < 1 - _LEAST_GAIN

    @property
    def is_worse(self) -> bool:
        return self.low is not None and self.low > 1 and self.value > 1 + _LEAST_GAIN

    @property
    def is_clearly_worse(self) -> bool:
        return self.is_worse and self.value > 1 + _LEAST_LOSS

    @property
    def verdict(self) -> Verdict:
        return "too_few" if self.low is None else "better" if self.is_better else "worse" if self.is_worse else "same"


class Errors(NamedTuple):
    samples: int
    mae: float
    rmse: float


class _Graded(NamedTuple):
    rows: Array
    measured: Array
    answers: Array  # A row for each of FORECASTERS.


class Contest:
    def __init__(self, models: Sequence[Model], max_ues: int = DEFAULT_MAX_UES) -> None:
        self.models, self._pipelines = models, [_pipeline(model, max_ues) for model in models]
        self.samples = 0
        self._counts: Counter[str] = Counter()  # By target.
        # By target and block of time: the errors of each model and of FORECASTERS.
        self._sums: defaultdict[str, dict[int, Array]] = defaultdict(dict)

    def add(self, samples: Samples, times: Array) -> None:
        scored = [pipeline.process(samples, times) for pipeline in self._pipelines]
        blocks = (scored[0].timing.elapsed // self._pipelines[0].cadence.drift_tick_s).astype(np.int64)
        by_model = list(map(_graded, scored))
        self.samples += len(samples)
        for target in (name for name in by_model[0] if all(name in each for each in by_model)):
            graded = [each[target] for each in by_model]
            rows = reduce(np.intersect1d, (each.rows for each in graded))
            errors = np.stack([(each.answers - each.measured)[:, np.isin(each.rows, rows)] for each in graded])
            losses = np.stack([np.abs(errors), np.square(errors)], axis=2)
            own, starts = np.unique(blocks[rows], return_index=True)
            self._counts[target] += len(rows)
            sums = np.add.reduceat(losses, starts, axis=-1) if len(rows) else losses
            for at, block in enumerate(own.tolist()):
                self._sums[target][block] = self._sums[target].get(block, 0) + sums[..., at]

    @property
    def targets(self) -> list[str]:
        return [target for target, sums in self._sums.items() if sums]

    @property
    def ticks(self) -> int:
        """Those that had a scored sample."""
        return len(self._sums[NEXT_SAMPLE])

    def errors(self, target: str, model: int, predictor: str) -> Errors:
        count = self._counts[target]
        absolute, squared = (
            np.sum(list(self._sums[target].values()), axis=0)[model, FORECASTERS.index(predictor)] / count
        )
        return Errors(count, float(absolute), math.sqrt(squared))

    def ratio(
        self, target: str, model: int, predictor: str, is_rmse: bool = False, deviations: float = DEVIATIONS_95
    ) -> Ratio:
        """Against the first model."""
        blocks = np.array(list(self._sums[target].values()))[:, [model, 0], FORECASTERS.index(predictor), int(is_rmse)]
        stretches = np.array([each.sum(axis=0) for each in np.array_split(blocks, min(_STRETCHES, len(blocks)))])
        (own, first), root = stretches.T + 1e-12, 0.5 if is_rmse else 1.0
        value = float(own.sum() / first.sum())
        if len(stretches) < _FEWEST_STRETCHES:
            return Ratio(value**root)
        margin = deviations * float(np.std(own - value * first, ddof=1) / math.sqrt(len(own)) / first.mean())
        return Ratio(value**root, max(value - margin, 0) ** root, (value + margin) ** root)

    def harmed(self, model: int) -> list[str]:
        """The targets at which its `adaptive` is clearly worse than the first model's."""
        return [target for target in self.targets if self.ratio(target, model, ADAPTIVE).is_clearly_worse]

    def wins(self, model: int, deviations: float) -> bool:
        """Whether its `boosted` is better by MAE or RMSE and no worse by the other, and it harms no target."""
        ratios = [self.ratio(NEXT_SAMPLE, model, BOOSTED, is_rmse, deviations) for is_rmse in (False, True)]
        return (
            any(each.is_better for each in ratios)
            and all(each.value <= 1 for each in ratios)
            and not self.harmed(model)
        )


def _pipeline(model: Model, max_ues: int) -> Pipeline:
    history = standard_history(max_ues)
    predictors = standard_predictors(model, history.series, "off", UntilStopped(), is_replay=True)
    return Pipeline(model, history, predictors, Horizons(history), Unobserved())


def _graded(scores: Scores) -> dict[str, _Graded]:
    rows = np.flatnonzero(~np.isnan(scores.of(LAST_VALUE)))
    graded = {
        NEXT_SAMPLE: _Graded(rows, scores.outcome.mbps[rows], np.stack([scores.of(n)[rows] for n in FORECASTERS]))
    }
    for seconds, (rows, measured, answers) in scores.forecasts.grades.items():
        graded[spelled(seconds)] = _Graded(rows, measured, answers[: len(FORECASTERS)])
    return graded
