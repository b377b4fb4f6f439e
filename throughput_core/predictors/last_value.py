"""`last_value`: the baseline that every figure stands beside."""

import numpy as np

from throughput_core.accuracy import LAST_VALUE
from throughput_core.jit import Array
from throughput_core.predictors.predictor import Frozen, Questions


class LastValue(Frozen):
    name = LAST_VALUE

    def predict(self, questions: Questions) -> Array:
        return questions.features.last[np.newaxis]
