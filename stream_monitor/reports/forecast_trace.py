"""One UE's graded forecasts beside their outcomes, for the report of `run`."""

from collections.abc import Iterator

import numpy as np

from stream_monitor.pipeline import Scores
from stream_monitor.reports import plots
from stream_monitor.reports.page import Section
from throughput_core.accuracy import ADAPTIVE
from throughput_core.cadence import spelled
from throughput_core.fields import TIME
from throughput_core.jit import Array
from throughput_core.samples import numbers

_POINTS = 80


class ForecastTrace:
    def __init__(self) -> None:
        self._series: int | None = None
        self._traces: dict[float, Array] = {}  # By horizon: rows of times, dates, outcomes, forecasts and their bounds.

    def add(self, scores: Scores) -> None:
        for seconds, (rows, measured, answers) in scores.forecasts.grades.items():
            trace = self._traces.get(seconds, np.empty((6, 0)))
            if len(rows) and trace.shape[1] < _POINTS:
                series = scores.series[rows]
                self._series = self._series or series[0]
                times = scores.timing.elapsed[rows], numbers(scores.samples, TIME)[rows]
                more = np.vstack([*times, measured, answers[-3:]])[:, series == self._series]
                self._traces[seconds] = np.hstack([trace, more])[:, :_POINTS]

    def sections(self) -> Iterator[Section]:
        for seconds, (times, dates, measured, forecast, lower, upper) in self._traces.items():
            if len(times) > 2:
                yield plots.lines(
                    f"Forecasts {spelled(seconds)} ahead",
                    (times, "Time (UTC)"),
                    {"measured": measured, ADAPTIVE: forecast},
                    plots.THROUGHPUT_AXIS,
                    band=("90% interval", lower, upper),
                    dates=dates,
                    note=f"The first UE's mean over each {spelled(seconds)}, and what was forecast before it began.",
                )
