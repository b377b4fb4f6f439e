"""Samples in, predictions out. Nothing here does I/O or reads the wall clock."""

from typing import NamedTuple

import numpy as np

from stream_monitor.adaptive import Adaptive
from stream_monitor.challenger import Challenger
from stream_monitor.plans import RiverMode
from throughput_core.accuracy import ADAPTIVE, BOOSTED, LAST_VALUE, PREDICTORS, RIVER
from throughput_core.clock import FeedClock
from throughput_core.features.history import Features, History
from throughput_core.features.inputs import Input
from throughput_core.fields import DEFAULT_MAX_UES, FIELDS, RADIO, RADIO_TYPES, THROUGHPUT, UE
from throughput_core.forest.model import MEAN, Model
from throughput_core.jit import Array
from throughput_core.samples import Samples, codes, keys, numbers

# The rows of `Scores.mbps`.
SCORE_NAMES = (*PREDICTORS, "lower", "upper")
LAST_ROW, BOOSTED_ROW, ADAPTIVE_ROW, RIVER_ROW, LOWER_ROW, UPPER_ROW = range(len(SCORE_NAMES))

RADIO_NAMES = (*RADIO_TYPES, "unknown")

_INPUTS_WITHOUT_MODEL = tuple(Input(f.name) for f in FIELDS.values() if f.is_input and f.kind == "number")


class Scores(NamedTuple):
    samples: Samples
    now: Array  # Feed time.
    measured: Array
    radios: Array  # Places in RADIO_NAMES.
    features: Features
    mbps: Array  # NaN where a predictor gave nothing.
    drift: Array


class Scorer:
    def __init__(
        self,
        model: Model | None,
        river: RiverMode = "off",
        max_ues: int = DEFAULT_MAX_UES,
        is_replay: bool = True,
    ) -> None:
        self.clock, self.history, self.model = FeedClock(), History(max_ues), model
        self.adaptive = Adaptive(model, self.history.ues) if model else None
        self.challenger = None if river == "off" else Challenger(river, self.history.ues, is_replay)

    @property
    def inputs(self) -> tuple[Input, ...]:
        return self.model.info.inputs if self.model else _INPUTS_WITHOUT_MODEL

    @property
    def predictors(self) -> tuple[str, ...]:
        return (
            LAST_VALUE,
            *((BOOSTED, ADAPTIVE) if self.model else ()),
            *((RIVER,) if self.challenger else ()),
        )

    def use(self, model: Model) -> None:
        """Change the model. UEs keep their history; corrections to the old trees are dropped."""
        if self.challenger and model.info.inputs != self.inputs:
            self.challenger.start_afresh()
        self.model, self.adaptive = model, Adaptive(model, self.history.ues)

    def score(self, samples: Samples, times: Array) -> Scores:
        """Predict each sample, then learn from it. `times` drive the feed's clock."""
        scores = self._predict(samples, self.clock.advance(times, keys(samples[UE])))
        if self.challenger:
            scores.mbps[RIVER_ROW] = self.challenger.advance(scores.features, scores.now, scores.measured)
        return scores

    def rehearse(self, samples: Samples) -> Scores:
        """Learn from samples that were scored before, without moving the clock."""
        return self._predict(samples, np.full(len(samples), self.clock.now))

    def _predict(self, samples: Samples, now: Array) -> Scores:
        measured = numbers(samples, THROUGHPUT)
        features = self.history.advance(samples, now, self.inputs)
        mbps = np.full((len(SCORE_NAMES), len(samples)), np.nan)
        mbps[LAST_ROW] = features.last
        if self.model and self.adaptive:
            forecast = self.model.forecast(features)
            mbps[BOOSTED_ROW] = forecast.mbps(MEAN)
            mbps[[ADAPTIVE_ROW, LOWER_ROW, UPPER_ROW]] = self.adaptive.advance(features, forecast, measured)
        radios = codes(samples, RADIO, RADIO_TYPES, other=len(RADIO_TYPES))
        return Scores(samples, now, measured, radios, features, mbps, np.zeros(len(samples), np.uint8))
