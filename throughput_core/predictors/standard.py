"""The predictors that score a feed. A new one is added here."""

import math

from throughput_core.forest.model import Model
from throughput_core.predictors.adaptive import Adaptive
from throughput_core.predictors.boosted import Boosted
from throughput_core.predictors.budget import Budget
from throughput_core.predictors.last_value import LastValue
from throughput_core.predictors.predictor import Predictor
from throughput_core.predictors.river import FREE_SAMPLES, River
from throughput_core.state.keytable import KeyTable


def standard_predictors(
    model: Model | None, series: KeyTable, river: str, budget: Budget, is_replay: bool
) -> list[Predictor]:
    predictors: list[Predictor] = [LastValue()]
    if model:
        predictors += [Boosted(model), Adaptive(model, series)]
    if river != "off":
        predictors.append(River(model, river == "all", FREE_SAMPLES if is_replay else math.inf, budget))
    return predictors
