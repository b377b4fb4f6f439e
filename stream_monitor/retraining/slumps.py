"""Falls of the whole feed, which may be faults although it has too few UEs for the network's alarm."""

import math
from collections import deque

import numpy as np

from stream_monitor.monitoring.cells.health import Fault
from stream_monitor.monitoring.cells.judge import NEW_NORMAL_S
from stream_monitor.monitoring.drift import Drift
from stream_monitor.pipeline import Scores
from throughput_core.cadence import SLOW_FROM_S, Cadence
from throughput_core.misfit import DRIFT_TICKS

_FALLEN, _BACK = 0.2, 0.4  # Shares of the usual rate.
_USUAL_TICKS, _CALM_TICKS, _NOTICED_TICKS = 720, 30, 2 * DRIFT_TICKS


class Slumps:
    """One begins when the rate is far below the feed's own earlier one, or below the trained range."""

    def __init__(self) -> None:
        self._ended: deque[Fault] = deque(maxlen=1000)
        self._start: float | None = None  # In played time.
        self._roots = self._count = self._level = self._usual = self._learned_s = self._lasted_s = self._calm_s = 0.0
        self._is_accepted = False

    @property
    def is_on(self) -> bool:
        return self._start is not None

    @property
    def faults(self) -> list[Fault]:
        return [*self._ended, *([] if self._start is None else [Fault(None, self._start, math.inf)])]

    def note(self, scores: Scores) -> None:
        rates = scores.outcome.mbps[scores.outcome.active != 0]
        self._roots, self._count = self._roots + float(np.sqrt(rates).sum()), self._count + len(rates)

    def review(self, drift: Drift, played: float, passed_s: float, cadence: Cadence) -> None:
        tick_s, latest = cadence.drift_tick_s, self._roots / self._count if self._count else self._level
        self._roots = self._count = 0.0
        self._level += (1 - math.exp(-passed_s / (DRIFT_TICKS * tick_s)) if self._learned_s else 1) * (
            latest - self._level
        )
        is_out_of_range = drift.is_on and drift.is_below_range()
        self._is_accepted &= drift.is_on
        # Counters fall every night, and have alarms of their own.
        share = (self._level / self._usual) ** 2 if self._usual and cadence.step_s < SLOW_FROM_S else 1.0
        is_low = share < (_BACK if self.is_on else _FALLEN) or (is_out_of_range and not self._is_accepted)
        if self._start is None:
            if is_low:
                self._start, self._lasted_s, self._calm_s = played - passed_s - _NOTICED_TICKS * tick_s, 0, 0
            elif passed_s:
                self._learned_s = min(self._learned_s + passed_s, max(_USUAL_TICKS * tick_s, passed_s))
                self._usual += passed_s / self._learned_s * (latest - self._usual)
            return
        self._lasted_s, self._calm_s = self._lasted_s + passed_s, 0 if is_low else self._calm_s + passed_s
        if self._calm_s >= _CALM_TICKS * tick_s:
            self._ended.append(Fault(None, self._start, played - self._calm_s))
            self._start = None
        elif self._lasted_s >= NEW_NORMAL_S:
            self.accept()

    def accept(self) -> None:
        self._start, self._usual, self._learned_s, self._is_accepted = None, 0.0, 0.0, True
