"""Measures the cadence of logs and feeds."""

import numpy as np

from throughput_core.cadence import EACH_SECOND, Cadence
from throughput_core.jit import Array
from throughput_core.state.stored import Stored

_WATCHED_SERIES, _ENOUGH_STEPS, _MOST_SAMPLES = 256, 200, 20_000


def _steps(series: Array, times: Array) -> Array:
    order = np.lexsort((times, series))
    steps = np.round(np.diff(times[order]), 3)
    distinct: Array = steps[(steps > 0) & (np.diff(series[order]) == 0)]
    return distinct


def _typical(steps: Array) -> float:
    """Rounded, so that jitter does not show: to three digits, and to a whole second above 100."""
    median = float(np.quantile(steps, 0.5, method="lower"))
    return float(round(median)) if median >= 100 else float(f"{median:.3g}")


def measure_step(series: Array, times: Array) -> float | None:
    """The median step between a series' distinct times. None if no series has two.

    >>> measure_step(np.array([1, 2, 1, 1, 2, 1]), np.array([0, 7, 0, 60, 67, 900]))
    60.0
    """
    return _typical(steps) if len(steps := _steps(series, times)) else None


class CadenceMeter(Stored):
    """Follows a feed's first series until it is sure. Before any has repeated, the step is taken for a second."""

    STORED = ("step",)

    def __init__(self) -> None:
        self.step = np.zeros(1)  # Once it is sure.
        self._estimate = EACH_SECOND
        self._series, self._times = np.empty(0, np.uint64), np.empty(0)

    @property
    def cadence(self) -> Cadence:
        return Cadence.of(self.step[0]) if self.step[0] else self._estimate

    def follow(self, series: Array, times: Array) -> Cadence:
        if not self.step[0]:
            series, times = np.r_[self._series, series], np.r_[self._times, times]
            # The lowest keys are a fair choice, and stay the same whichever series come first.
            is_watched = series <= np.unique(series)[:_WATCHED_SERIES].max(initial=0)
            self._series, self._times = series[is_watched][-_MOST_SAMPLES:], times[is_watched][-_MOST_SAMPLES:]
            if len(steps := _steps(self._series, self._times)):
                self._estimate = Cadence.of(_typical(steps))
                self.step[0] = self._estimate.step_s if len(steps) >= _ENOUGH_STEPS else 0
        return self.cadence
