"""`adaptive`, one sample at a time, for River's pipelines and evaluators."""

import os
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
from river.base import Regressor

from stream_monitor.api.latest import LatestForecasts
from stream_monitor.api.reading import load
from stream_monitor.api.single import SingleSample
from throughput_core.defaults import DEFAULT_CEILING_MBPS, DEFAULT_MAX_UES
from throughput_core.errors import UserError, setting
from throughput_core.features.context import Context
from throughput_core.features.groups import standard_history
from throughput_core.features.history import Features
from throughput_core.fields import DIRECTION, UE
from throughput_core.forecasting.horizons import Publishing, require_horizons
from throughput_core.forest.model import Model
from throughput_core.jit import Array
from throughput_core.predictors.adaptive import Adaptive
from throughput_core.predictors.predictor import Questions
from throughput_core.state.stored import Parts

_Pickled: TypeAlias = tuple[Model, int, float | None, dict[str, Array]]

_NUMBERS = float, int, np.number, Decimal
_NOW = np.zeros(1)  # There is no feed time here, so only `max_ues` frees a series' row.


class OnlineRegressor(Regressor):
    """A River regressor that predicts what `score` calls `adaptive`.

    `x` is a sample without its throughput, under the fields' names. Without `ue_id` all samples are of one UE,
    and without `time` each follows the last at the model's cadence. An impossible throughput teaches nothing.
    `below` adds `p_below` to its forecasts: the chance of falling below so many Mbit/s.
    """

    def __init__(
        self, model: Model | str | os.PathLike[str], max_ues: int = DEFAULT_MAX_UES, below: float | None = None
    ) -> None:
        if not isinstance(max_ues, int | np.integer) or max_ues < 1:
            raise UserError(f"{setting('max_ues')} must be a whole number, at least 1")
        model = model if isinstance(model, Model) else load(model)
        self.model, self.max_ues, self.below = model, max_ues, below
        self._history, self._sample = standard_history(int(max_ues)), SingleSample(model.info.inputs)
        model.forests_for(self._history.names)
        self._history.rescale(model.scaling)
        self._adaptive = Adaptive(model, self._history.series)
        self._forecasts = LatestForecasts(model, self._history, Publishing(below_mbps=below))
        self._features = Features.empty(len(self._history.names), len(model.info.inputs), 1)
        # The sample last predicted. Learning from it need not pass through the trees again.
        self._asked: tuple[dict[Any, Any], Context, Questions] | None = None

    def predict_one(self, x: Mapping[Any, Any]) -> float:
        self._asked = None
        context = self._sample.context(x, self._next_time)
        questions = Questions(self._history.describe(context, self._features), self._history.names, _NOW)
        self._asked = dict(x), context, questions
        return float(self._adaptive.predict(questions).item(0))

    def learn_one(self, x: Mapping[Any, Any], y: Any) -> None:
        if not (isinstance(y, _NUMBERS) and 0 <= y <= DEFAULT_CEILING_MBPS):
            return
        asked, self._asked = self._asked, None
        if asked and _is_same(asked[0], x):
            _, context, questions = asked
        else:
            context, questions = (
                self._sample.context(x, self._next_time),
                Questions(self._features, self._history.names, _NOW),
            )
        outcome = self._sample.outcome(x, float(y))
        if self.model.ahead:
            self._forecasts.add(self._history.advance_with_outlook(context, outcome, _NOW, self._features)[1])
        else:
            self._history.advance(context, outcome, _NOW, self._features)
        self._adaptive.learn(questions, outcome.mbps)

    def forecast(self, ue_id: Any = None, direction: str | None = None) -> dict[float, dict[str, float]]:
        """The forecasts from a UE's latest sample, by the horizon's seconds, as `stream_monitor.forecast` names them.

        It is empty for a UE that has not been learned from.
        """
        require_horizons(self.model)
        slots, is_unknown = self._history.series.peek(self._sample.series({UE: ue_id, DIRECTION: direction}))
        return {} if is_unknown[0] else self._forecasts.of(slots[0])

    def _next_time(self, series: Array) -> float:
        return self._history.latest_time(series) + (self.model.info.cadence_s or 1)

    def _state(self) -> Parts:
        return Parts({"history": self._history, "adaptive": self._adaptive, "forecasts": self._forecasts})

    def __getstate__(self) -> _Pickled:
        """Only the rows in use, and not the room for two million UEs."""
        return self.model, self.max_ues, self.below, self._state().snapshot()

    def __setstate__(self, state: _Pickled) -> None:
        model, max_ues, below, arrays = state
        OnlineRegressor.__init__(self, model, max_ues, below)
        self._state().restore(arrays)


def _is_same(asked: Mapping[Any, Any], x: Mapping[Any, Any]) -> bool:
    try:
        return asked == (x if isinstance(x, dict) else dict(x))
    except (TypeError, ValueError):  # pandas' NA and arrays have no truth value.
        return False
