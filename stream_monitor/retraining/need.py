"""Whether the model wants retraining, and whether what ails it may be a fault that must not be learned."""

import math
from collections import deque

import numpy as np

from stream_monitor.monitoring.cells.health import Fault
from stream_monitor.monitoring.cells.judge import NEW_NORMAL_S
from stream_monitor.monitoring.drift import Drift
from stream_monitor.pipeline import Scores
from throughput_core.accuracy import ADAPTIVE, BOOSTED
from throughput_core.cadence import Cadence
from throughput_core.misfit import DRIFT_TICKS, capped_errors

LASTING_TICKS = 30
_LEFT_BEHIND = 0.8  # The error of `adaptive` over that of `boosted`. Under a model that fits, it is above 0.85.
_FEWEST_SAMPLES, _GAP_TICKS = 2000, 180
_NOTICED_TICKS = 2 * DRIFT_TICKS  # A slump has begun this long before the alarm shows it.


class Need:
    def __init__(self) -> None:
        self._slumps: deque[Fault] = deque(maxlen=1000)
        self._slump: tuple[float, float] | None = None  # Since when, as played and as elapsed.
        self._is_accepted, self._tick_s = False, math.inf
        self.start_afresh()

    def start_afresh(self) -> None:
        self._drift_s = self._gap_from = 0.0
        self._errors, self._samples, self._is_left_behind = np.zeros(2), 0, False
        self._elapsed: float | None = None

    def note(self, scores: Scores) -> None:
        predicted = np.stack([scores.of(ADAPTIVE), scores.of(BOOSTED)])
        self._errors += np.nansum(capped_errors(predicted, scores.outcome.mbps, scores.features.scale), axis=1)
        self._samples += len(scores.samples)

    def review(self, drift: Drift, played: float, elapsed: float, cadence: Cadence) -> None:
        if self._elapsed is None:
            self._elapsed = self._gap_from = elapsed
        passed, self._elapsed, self._tick_s = elapsed - self._elapsed, elapsed, cadence.drift_tick_s
        lasting_s = LASTING_TICKS * self._tick_s
        self._drift_s = min(max(self._drift_s + (passed if drift.is_on else -passed), 0), 2 * lasting_s)
        if self._samples >= _FEWEST_SAMPLES and elapsed - self._gap_from >= _GAP_TICKS * self._tick_s:
            self._is_left_behind = bool(self._errors[0] < _LEFT_BEHIND * self._errors[1])
            self._errors, self._samples, self._gap_from = np.zeros(2), 0, elapsed

        # Too few UEs can raise no alarm on the network, so throughput below the trained range is taken for a fault too.
        if drift.is_on and drift.is_below_range():
            self._slump = self._slump or (played - _NOTICED_TICKS * self._tick_s, elapsed)
            self._is_accepted |= elapsed - self._slump[1] >= NEW_NORMAL_S
        elif self._slump:
            if elapsed - self._slump[1] >= lasting_s and not self._is_accepted:
                self._slumps.append(Fault(None, self._slump[0], played))
            self._slump, self._is_accepted = None, False

    def accept(self) -> None:
        self._is_accepted = self._slump is not None

    @property
    def is_in_slump(self) -> bool:
        return self._slump is not None and not self._is_accepted

    @property
    def slumps(self) -> list[Fault]:
        return [*self._slumps, *([Fault(None, self._slump[0], math.inf)] if self._slump and self.is_in_slump else [])]

    @property
    def why(self) -> str | None:
        if self._drift_s >= LASTING_TICKS * self._tick_s:
            return "drift"
        return "adaptive_far_ahead" if self._is_left_behind else None
