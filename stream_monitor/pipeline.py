"""The path of a sample, whatever its source. Nothing here does I/O."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from throughput_core.cadence import Cadence, spelled
from throughput_core.cadence_meter import CadenceMeter
from throughput_core.clock import FeedClock, Timing
from throughput_core.errors import UserError, setting
from throughput_core.features.context import Context, Outcome
from throughput_core.features.history import Features, History
from throughput_core.features.inputs import INPUTS_WITHOUT_MODEL, Input
from throughput_core.features.scaling import Scaling
from throughput_core.fields import TIME
from throughput_core.forecasting.horizons import NO_FORECASTS, Forecasts, Horizons
from throughput_core.forest.model import Model
from throughput_core.jit import Array
from throughput_core.predictors.predictor import Predictor, Questions
from throughput_core.samples import Samples
from throughput_core.state.stored import Parts, Stored
from throughput_core.threads import ROWS_WORTH_A_THREAD, together


class Scores(NamedTuple):
    samples: Samples
    series: Array  # Keys.
    timing: Timing
    outcome: Outcome
    features: Features
    mbps: dict[str, Array]  # By the name of a predictor or of a further output. NaN where it gave nothing.
    forecasts: Forecasts
    drift: Array  # 1 while the alarm is on.
    is_repeat: bool = False  # Scored once already, between a checkpoint and a crash.

    def of(self, name: str) -> Array:
        """All NaN if there is no such predictor."""
        return self.mbps[name] if name in self.mbps else np.full(len(self.samples), np.nan)

    def recorded_lead(self, at: int) -> float:
        """How far the feed had got with a sample, by the clock of that sample's own log."""
        return round(float(self.timing.lead[at] - self.timing.time[at] + self.samples[TIME][at].as_py()), 3)


class Observer(Stored):
    @abstractmethod
    def observe(self, scores: Scores) -> None: ...

    @abstractmethod
    def use(self, model: Model | None, cadence: Cadence) -> None:
        """Called at the start, and whenever either changes."""


class Unobserved(Observer):
    def observe(self, scores: Scores) -> None:
        pass

    def use(self, model: Model | None, cadence: Cadence) -> None:
        pass


class Pipeline(Stored):
    def __init__(
        self,
        model: Model | None,
        history: History,
        predictors: Sequence[Predictor],
        horizons: Horizons,
        observer: Observer,
        step_s: float | None = None,
    ) -> None:
        """`step_s` is the feed's cadence. Without it, that is the model's, unless the feed plainly has another."""
        self.model, self.history, self._predictors, self._observer = model, history, predictors, observer
        self._horizons, self._clock, self._meter, self._given_step_s = horizons, FeedClock(), CadenceMeter(), step_s
        if model:
            self.check(model)
            horizons.use(model)
        self._configure()

    @property
    def inputs(self) -> tuple[Input, ...]:
        return self.model.info.inputs if self.model else INPUTS_WITHOUT_MODEL

    @property
    def series_held(self) -> int:
        return len(self.history.series)

    @property
    def most_series(self) -> int:
        return self.history.series.capacity

    def process(self, samples: Samples, times: Array, is_repeat: bool = False) -> Scores:
        """Predict each sample, learn from it, forecast from it, and record how that went at its place in `times`."""
        context, outcome = self._context(samples), Outcome.of(samples)
        timing = self._clock.advance(times, context.series, self.cadence)
        features, mbps, forecasts = self._advance(context, outcome, timing.elapsed, is_warm_up=is_repeat)
        drift = np.zeros(len(samples), np.uint8)
        scores = Scores(samples, context.series, timing, outcome, features, mbps, forecasts, drift, is_repeat)
        self._observer.observe(scores)
        return scores

    def warm_up(self, samples: Samples) -> Features:
        """Learn from samples that were scored elsewhere, and leave no other trace."""
        outcome, now = Outcome.of(samples), np.full(len(samples), self._clock.elapsed)
        return self._advance(self._context(samples), outcome, now, is_warm_up=True)[0]

    def _context(self, samples: Samples) -> Context:
        context = Context.of(samples, self.inputs)
        self._meter.follow(context.series, context.time)
        if self._feed_cadence() != self.cadence:
            self._configure()
        return context

    def _advance(
        self, context: Context, outcome: Outcome, now: Array, is_warm_up: bool
    ) -> tuple[Features, dict[str, Array], Forecasts]:
        """The features and predictions from before each sample, and the forecasts from after it."""
        if not self._horizons:
            features = self.history.advance(context, outcome, now)
            return features, self._predict_then_learn(features, outcome, now, is_warm_up), NO_FORECASTS
        features, outlook = self.history.advance_with_outlook(context, outcome, now)
        predict = partial(self._predict_then_learn, features, outcome, now, is_warm_up)
        forecast = partial(self._horizons.advance, outlook, is_warm_up)
        mbps, forecasts = together(predict, forecast) if len(now) >= ROWS_WORTH_A_THREAD else (predict(), forecast())
        self._horizons.write_off(now[-1])
        return features, mbps, forecasts

    def _predict_then_learn(
        self, features: Features, outcome: Outcome, now: Array, is_warm_up: bool
    ) -> dict[str, Array]:
        questions = Questions(features, self.history.names, now, self.cadence)
        mbps: dict[str, Array] = {}
        for predictor in self._predictors:
            if predictor.sees_every_sample or not is_warm_up:
                answers = predictor.predict_then_learn(questions, outcome.mbps)
                mbps |= dict(zip((predictor.name, *predictor.further_outputs), answers, strict=True))
        return mbps

    def check(self, model: Model) -> None:
        """Raise if the model needs features that are not computed here, or is for another cadence than was given."""
        model.forests_for(self.history.names)
        self._horizons.check(model)
        if (own := model.info.cadence_s) and self._given_step_s not in (own, None):
            raise UserError(f"the model has a cadence of its own, {spelled(own)}: leave out {setting('cadence')}")

    def use(self, model: Model) -> None:
        """Change the model. Each series keeps its history."""
        self.model = model
        for predictor in self._predictors:
            predictor.use(model)
        self._horizons.use(model)
        self._configure()

    def _feed_cadence(self) -> Cadence:
        if self._given_step_s:
            return Cadence.of(self._given_step_s)
        trained = self.model and self.model.info.cadence_s
        return self._meter.expecting(trained) if trained else self._meter.cadence

    def _configure(self) -> None:
        self.cadence = self._feed_cadence()
        scaling = self.model.scaling if self.model else Scaling.of(self.cadence)
        self.history.rescale(scaling._replace(expiry_s=self.cadence.expiry_s))
        self._observer.use(self.model, self.cadence)

    def parts(self) -> Mapping[str, Array | Stored]:
        own = {"clock": self._clock, "cadence": self._meter, "history": self.history, "forecasts": self._horizons}
        return own | {each.name: each for each in self._predictors} | dict(self._observer.parts())

    def restore(self, arrays: Mapping[str, Array], is_same_model: bool = True) -> None:
        Parts({"cadence": self._meter}).restore(arrays)
        self._configure()  # The cadence decides which windows there are.
        super().restore(arrays, is_same_model)
