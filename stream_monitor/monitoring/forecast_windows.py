"""The errors of the graded forecasts, by horizon. Each counts at the time of the sample that closed its span."""

from collections.abc import Sequence

import numpy as np

from stream_monitor.monitoring.sums import Batch, Group, Layout
from stream_monitor.monitoring.windows import Windows
from stream_monitor.pipeline import Scores
from throughput_core.cadence import spelled
from throughput_core.forecasting.forecaster import FORECASTERS
from throughput_core.forest.model import Model


class ForecastWindows(Windows):
    def __init__(self, names: Sequence[str]) -> None:
        super().__init__(names, Layout((), FORECASTERS))

    @property
    def horizons(self) -> tuple[str, ...]:
        return self._layout.groups

    def follow(self, model: Model | None) -> None:
        horizons = tuple(spelled(each.seconds) for each in model.info.horizons) if model else ()
        if horizons != self.horizons:
            self.regroup(Layout(horizons, FORECASTERS))

    def record(self, scores: Scores) -> None:
        if grades := list(scores.forecasts.grades.values()):
            rows, measured, answers = (np.concatenate(each, axis=-1) for each in zip(*grades, strict=True))
            groups = np.repeat(np.arange(len(grades), dtype=np.int8), [len(each.rows) for each in grades])
            predicted, (lower, upper) = np.split(answers.astype(np.float64, order="C"), [len(FORECASTERS)])
            batch = Batch(measured, predicted[0], lower, upper, predicted, groups[np.newaxis])
            self.add(batch, scores.timing, rows, scores.is_repeat)

    def read(self, name: str | None = None) -> dict[str, Group]:
        """By horizon, over a window or the whole run."""
        return {horizon: Group(sums, FORECASTERS) for horizon, sums in zip(self.horizons, self.sums(name), strict=True)}
