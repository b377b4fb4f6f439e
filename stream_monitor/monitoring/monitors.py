"""Hands each batch of scores to every monitor, and logs what they find."""

import logging
import threading
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from stream_monitor.monitoring.cells import Cells
from stream_monitor.monitoring.drift import Drift, Reading
from stream_monitor.monitoring.forecast_windows import ForecastWindows
from stream_monitor.monitoring.inputs import Inputs
from stream_monitor.monitoring.radios import radios_of
from stream_monitor.monitoring.score_windows import ScoreWindows
from stream_monitor.pipeline import Observer, Scores
from stream_monitor.throttle import THROTTLED
from throughput_core.cadence import EACH_SECOND, Cadence
from throughput_core.errors import printable
from throughput_core.features.history import LATE
from throughput_core.forest.model import Model
from throughput_core.state.stored import Stored

log = logging.getLogger(__name__)

_REASON_TEXTS = {
    "error": "its error is lastingly worse than on its held-out runs",
    "throughput_range": "throughput has left the range it was trained on",
    "input_range": "an input has left the range it was trained on",
    "cadence": "its samples do not come at the cadence it was trained on (retrain, or resample them)",
}


@dataclass
class Counts:
    samples: int = 0
    late_samples: int = 0
    too_late_samples: int = 0
    future_samples: int = 0
    drift_alarms: int = 0
    watermark: float | None = None


class Monitors(Observer):
    def __init__(self, windows: ScoreWindows, forecasts: ForecastWindows, cells: Cells) -> None:
        self.windows, self.forecasts, self.cells, self.cadence = windows, forecasts, cells, EACH_SECOND
        self.drift: Drift | None = None
        self.inputs: Inputs | None = None
        self.lock = threading.Lock()  # Held by whoever reads or changes the figures.
        self.counts = Counts()

    def parts(self) -> Mapping[str, Stored]:
        always = {"windows": self.windows, "forecast_windows": self.forecasts, "cells": self.cells}
        return always | ({"drift": self.drift} if self.drift else {})

    def use(self, model: Model | None, cadence: Cadence) -> None:
        with self.lock:
            self.cadence = cadence
            self.windows.use(cadence)
            self.forecasts.use(cadence)
            self.forecasts.follow(model)
            self.cells.use(cadence)
            is_new = model and not (self.drift and self.drift.info is model.info)
            if model and is_new:
                self.inputs = Inputs(model.info)
            if model and (is_new or (self.drift and self.drift.cadence.drift_tick_s != cadence.drift_tick_s)):
                self.drift = Drift(model.info, cadence)

    def observe(self, scores: Scores) -> None:
        radios, count, timing = radios_of(scores.samples), len(scores.samples), scores.timing
        with self.lock:
            is_misfit, changes = self.drift.observe(scores, radios) if self.drift else (np.zeros(count, np.bool_), [])
            collapsed = self.cells.record(scores, is_misfit)
            self.windows.record(scores, radios)
            self.forecasts.record(scores)
            self.counts.drift_alarms += sum(bool(change.reasons) for change in changes)
            self.counts.watermark = float(timing.watermark[-1])
            if not scores.is_repeat:
                self.counts.samples += count
                self.counts.late_samples += int(np.count_nonzero(scores.features.status == LATE))
                self.counts.too_late_samples += int(np.count_nonzero(timing.time < timing.watermark))
                self.counts.future_samples += int(np.count_nonzero(timing.time > timing.lead + self.cadence.lateness_s))
            if self.inputs:
                self.inputs.record(scores.features.inputs)
        for change in changes:
            self._announce(change)
        for cell in collapsed:
            message = "cell %s has collapsed: its active UEs get far less than its recent %.1f Mbit/s"
            log.warning(message, cell.name, cell.level_mbps, extra=THROTTLED)

    def _announce(self, change: Reading) -> None:
        if not change.reasons:
            log.info("drift alarm cleared: the model fits the feed again")
            return
        moved = [
            f"{printable(each.name)} ({each.outside:.0%} out of range"
            + (")" if each.shift is None else f", mean {each.shift:+.1f} sd)")
            for each in change.signals[:3]
        ]
        details = {
            "Moved most": moved,
            "Radio types most affected": change.radio_types[:2],
            "Cells most affected": self.cells.most_misfit(3),
        }
        log.warning(
            "drift alarm: the model no longer fits this feed, as %s. %s",
            " and ".join(_REASON_TEXTS[reason] for reason in change.reasons),
            " ".join(f"{title}: {', '.join(names)}." for title, names in details.items() if names),
        )
