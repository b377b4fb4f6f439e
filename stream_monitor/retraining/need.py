"""Whether the model wants retraining."""

import numpy as np

from stream_monitor.pipeline import Scores
from throughput_core.accuracy import ADAPTIVE, BOOSTED
from throughput_core.misfit import capped_errors

LASTING_TICKS = 30
_LEFT_BEHIND = 0.8  # The error of `adaptive` over that of `boosted`.
_FEWEST_SAMPLES, _GAP_TICKS = 2000, 180


class Need:
    def __init__(self) -> None:
        self._drift_ticks = self._ticks = 0.0
        self._errors, self._samples, self._is_left_behind = np.zeros(2), 0, False

    def note(self, scores: Scores) -> None:
        predicted = np.stack([scores.of(ADAPTIVE), scores.of(BOOSTED)])
        self._errors += np.nansum(capped_errors(predicted, scores.outcome.mbps, scores.features.scale), axis=1)
        self._samples += len(scores.samples)

    def review(self, is_drifting: bool, ticks: float) -> None:
        """`ticks` have passed since the last review."""
        self._drift_ticks = min(max(self._drift_ticks + (ticks if is_drifting else -ticks), 0), 2 * LASTING_TICKS)
        self._ticks += ticks
        if self._samples >= _FEWEST_SAMPLES and self._ticks >= _GAP_TICKS:
            self._is_left_behind = bool(self._errors[0] < _LEFT_BEHIND * self._errors[1])
            self._errors, self._samples, self._ticks = np.zeros(2), 0, 0.0

    @property
    def why(self) -> str | None:
        return "drift" if self._drift_ticks >= LASTING_TICKS else "adaptive_far_ahead" if self._is_left_behind else None
