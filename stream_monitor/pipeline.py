"""The path of a sample, whatever its source. Nothing here does I/O."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from throughput_core.clock import FeedClock
from throughput_core.features.context import Context, Outcome
from throughput_core.features.history import Features, History
from throughput_core.features.inputs import INPUTS_WITHOUT_MODEL, Input
from throughput_core.fields import UE
from throughput_core.forest.model import Model
from throughput_core.jit import Array
from throughput_core.predictors.predictor import Predictor, Questions
from throughput_core.samples import Samples, keys
from throughput_core.state.stored import Stored


class Scores(NamedTuple):
    samples: Samples
    now: Array  # Feed time.
    outcome: Outcome
    features: Features
    mbps: dict[str, Array]  # By the name of a predictor or of a further output. NaN where it gave nothing.
    drift: Array  # 1 while the alarm is on.

    def of(self, name: str) -> Array:
        """All NaN if there is no such predictor."""
        return self.mbps[name] if name in self.mbps else np.full(len(self.now), np.nan)


class Observer(Stored):
    @abstractmethod
    def observe(self, scores: Scores) -> None: ...

    @abstractmethod
    def use(self, model: Model) -> None: ...


class Pipeline(Stored):
    def __init__(
        self, model: Model | None, history: History, predictors: Sequence[Predictor], observer: Observer
    ) -> None:
        self.model, self.history, self._predictors, self._observer = model, history, predictors, observer
        self._clock = FeedClock()
        if model:
            self.check(model)

    @property
    def inputs(self) -> tuple[Input, ...]:
        return self.model.info.inputs if self.model else INPUTS_WITHOUT_MODEL

    def process(self, samples: Samples, times: Array) -> Scores:
        """Predict each sample, learn from it, and record how that went. `times` drive the feed's clock."""
        scores = self._score(samples, self._clock.advance(times, keys(samples[UE])), self._predictors)
        self._observer.observe(scores)
        return scores

    def warm_up(self, samples: Samples) -> Scores:
        """Learn from samples that were scored before, and leave no other trace."""
        quick = [each for each in self._predictors if each.sees_every_sample]
        return self._score(samples, np.full(len(samples), self._clock.now), quick)

    def _score(self, samples: Samples, now: Array, predictors: Sequence[Predictor]) -> Scores:
        outcome = Outcome.of(samples)
        features = self.history.advance(Context.of(samples, self.inputs), outcome, now)
        questions = Questions(features, self.history.names, now)
        mbps: dict[str, Array] = {}
        for predictor in predictors:
            answers = predictor.predict_then_learn(questions, outcome.mbps)
            mbps |= dict(zip((predictor.name, *predictor.further_outputs), answers, strict=True))
        return Scores(samples, now, outcome, features, mbps, np.zeros(len(samples), np.uint8))

    def check(self, model: Model) -> None:
        """Raise if the model needs features that are not computed here."""
        model.forests_for(self.history.names)

    def use(self, model: Model) -> None:
        """Change the model. Each series keeps its history."""
        self.model = model
        for predictor in self._predictors:
            predictor.use(model)
        self._observer.use(model)

    def parts(self) -> Mapping[str, Array | Stored]:
        predictors = {each.name: each for each in self._predictors}
        return {"clock": self._clock, "history": self.history, **predictors, **self._observer.parts()}
