"""`boosted`: RF-LS-BPT as it was trained."""

import numpy as np

from throughput_core.accuracy import BOOSTED
from throughput_core.forest.model import MEAN, Model
from throughput_core.jit import Array
from throughput_core.predictors.predictor import Frozen, Questions


class Boosted(Frozen):
    name = BOOSTED

    def __init__(self, model: Model) -> None:
        self._model = model

    def predict(self, questions: Questions) -> Array:
        return questions.evaluated_by(self._model).mbps(MEAN)[np.newaxis]

    def use(self, model: Model) -> None:
        self._model = model
