"""Measures the cadence of logs and feeds."""

import numpy as np

from throughput_core.cadence import OFF_CADENCE, Cadence
from throughput_core.jit import Array
from throughput_core.state.stored import Stored

_WATCHED_SERIES, _MOST_SAMPLES = 256, 20_000
_TELLING_STEPS, _ENOUGH_STEPS = 20, 200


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
    """Follows a feed's first series until it is sure, and again after each restart, as the feed may have changed."""

    STORED = ("step", "evidence")

    def __init__(self) -> None:
        self.step, self.evidence = np.ones(1), np.zeros(1, np.int64)  # A second, until any series has repeated.
        self._is_sure = False
        self._series, self._times = np.empty(0, np.uint64), np.empty(0)

    @property
    def cadence(self) -> Cadence:
        return Cadence.of(self.step[0])

    def expecting(self, step_s: float) -> Cadence:
        """That cadence, unless the feed plainly has another."""
        is_other = self.evidence[0] >= _TELLING_STEPS and not 1 / OFF_CADENCE <= self.step[0] / step_s <= OFF_CADENCE
        return self.cadence if is_other else Cadence.of(step_s)

    def follow(self, series: Array, times: Array) -> Cadence:
        if not self._is_sure:
            series, times = np.r_[self._series, series], np.r_[self._times, times]
            # The lowest keys are a fair choice, and stay the same whichever series come first.
            is_watched = series <= np.unique(series)[:_WATCHED_SERIES].max(initial=0)
            self._series, self._times = series[is_watched][-_MOST_SAMPLES:], times[is_watched][-_MOST_SAMPLES:]
            steps = _steps(self._series, self._times)
            if len(steps) > min(self.evidence[0], _TELLING_STEPS):
                self.step[0], self.evidence[0] = _typical(steps), len(steps)
                self._is_sure = len(steps) >= _ENOUGH_STEPS
        return self.cadence
