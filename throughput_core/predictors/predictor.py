"""What the pipeline asks of a predictor."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np

from throughput_core.cadence import EACH_SECOND, Cadence
from throughput_core.features.history import Features
from throughput_core.forest.model import Evaluation, Model
from throughput_core.jit import Array
from throughput_core.state.stored import Stored


@dataclass(slots=True)
class Questions:
    """Samples to predict, without what they measured."""

    features: Features
    names: tuple[str, ...]  # Of the features' rows, before the inputs.
    now: Array  # Elapsed feed time.
    cadence: Cadence = EACH_SECOND
    _evaluations: dict[str, Evaluation] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.now)

    def __getitem__(self, rows: slice) -> "Questions":
        return Questions(
            Features(*(each[..., rows].copy() for each in self.features)), self.names, self.now[rows], self.cadence
        )

    def evaluated_by(self, model: Model) -> Evaluation:
        """Predictors that build on the same trees share one pass through them."""
        if model.identity not in self._evaluations:
            self._evaluations[model.identity] = model.evaluate(self.features, self.names)
        return self._evaluations[model.identity]


class Count(NamedTuple):
    name: str
    meaning: str
    value: int


class Predictor(Stored):
    """Predicting and learning are separate steps. tests/throughput_core/test_predictors.py checks each one."""

    name: str  # Of its label and its part of the checkpoint.
    further_outputs: ClassVar[tuple[str, ...]] = ()  # Columns beside its own, such as an interval's bounds.
    # One that is too slow for every sample chooses some. It is compared on those, and sits out a warm-up.
    sees_every_sample: ClassVar[bool] = True

    @abstractmethod
    def predict(self, questions: Questions) -> Array:
        """A row of Mbit/s, and one for each further output; NaN where it has no answer. Nothing changes."""

    @abstractmethod
    def learn(self, questions: Questions, measured: Array) -> None:
        """Learn from the samples in order, but not from one whose measurement is NaN."""

    def predict_then_learn(self, questions: Questions, measured: Array) -> Array:
        """Each sample in turn. An override may only be faster."""
        answers = np.empty((1 + len(self.further_outputs), len(questions)))
        for at in range(len(questions)):
            one = slice(at, at + 1)
            answers[:, one] = self.predict(questions[one])
            self.learn(questions[one], measured[one])
        return answers

    def use(self, model: Model) -> None:
        """Go on under another model."""

    def counts(self) -> Iterable[Count]:
        """What it has to say about itself since the start."""
        return ()


class Frozen(Predictor):
    """A predictor that never learns."""

    def learn(self, questions: Questions, measured: Array) -> None:
        pass

    def predict_then_learn(self, questions: Questions, measured: Array) -> Array:
        return self.predict(questions)
