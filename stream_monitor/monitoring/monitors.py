"""Hands each batch of scores to every monitor, and announces what they find."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from stream_monitor.monitoring.cells.monitor import Cells
from stream_monitor.monitoring.drift import Drift
from stream_monitor.monitoring.drift_events import drift_event, drift_restarted
from stream_monitor.monitoring.events import Events
from stream_monitor.monitoring.forecast_windows import ForecastWindows
from stream_monitor.monitoring.inputs import Inputs
from stream_monitor.monitoring.radios import radios_of
from stream_monitor.monitoring.score_windows import ScoreWindows
from stream_monitor.pipeline import Observer, Scores
from throughput_core.cadence import EACH_SECOND, Cadence
from throughput_core.features.history import LATE
from throughput_core.forest.model import Model
from throughput_core.state.stored import Stored


@dataclass
class Counts:
    samples: int = 0
    late_samples: int = 0
    too_late_samples: int = 0
    future_samples: int = 0
    watermark: float | None = None


class Monitors(Observer):
    def __init__(self, windows: ScoreWindows, forecasts: ForecastWindows, cells: Cells) -> None:
        self.windows, self.forecasts, self.cells, self.cadence = windows, forecasts, cells, EACH_SECOND
        self.drift: Drift | None = None
        self.inputs: Inputs | None = None
        self.lock = threading.Lock()  # Held by whoever reads or changes the figures.
        self.counts, self.events = Counts(), Events()
        self._model: Model | None = None
        self._latest_time = 0.0

    def parts(self) -> Mapping[str, Stored]:
        always = {"windows": self.windows, "forecast_windows": self.forecasts, "cells": self.cells}
        return always | ({"drift": self.drift} if self.drift else {})

    def use(self, model: Model | None, cadence: Cadence) -> None:
        with self.lock:
            is_new, self._model, self.cadence = model is not self._model, model, cadence
            self.windows.use(cadence)
            self.forecasts.use(cadence)
            self.forecasts.follow(model)
            self.cells.use(cadence)
            if model and is_new:
                self.inputs = Inputs(model.info)
            if model and (is_new or (self.drift and self.drift.cadence.drift_tick_s != cadence.drift_tick_s)):
                if self.drift and self.drift.is_on:
                    self.events.announce([drift_restarted(self._latest_time, model.identity)])
                self.drift = Drift(model.info, cadence)

    def observe(self, scores: Scores) -> None:
        radios, count, timing = radios_of(scores.samples), len(scores.samples), scores.timing
        with self.lock:
            is_misfit, changes = self.drift.observe(scores, radios) if self.drift else (np.zeros(count, np.bool_), [])
            events = self.cells.record(scores, is_misfit)
            self.windows.record(scores, radios)
            self.forecasts.record(scores)
            self.counts.watermark, self._latest_time = float(timing.watermark[-1]), scores.recorded_lead(count - 1)
            if not scores.is_repeat:
                self.counts.samples += count
                self.counts.late_samples += int(np.count_nonzero(scores.features.status == LATE))
                self.counts.too_late_samples += int(np.count_nonzero(timing.time < timing.watermark))
                self.counts.future_samples += int(np.count_nonzero(timing.time > timing.lead + self.cadence.lateness_s))
            if self.inputs:
                self.inputs.record(scores.features.inputs)
            for at, reading in changes:
                model = self._model.identity if self._model else None
                events.append(drift_event(reading, scores.recorded_lead(at), model, self.cells.most_misfit(3)))
        self.events.announce(sorted(events, key=lambda event: event.time), scores.is_repeat)
