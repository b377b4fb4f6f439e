"""A model's forecasts for all of its horizons."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from throughput_core.cadence import spelled
from throughput_core.errors import UserError, setting
from throughput_core.features.history import FIRST, FOLLOWS, History, Outlook
from throughput_core.forecasting.forecaster import Forecaster, Grades
from throughput_core.forecasting.spans import UNGRADED_REASONS, Spans
from throughput_core.forest.model import Model
from throughput_core.jit import Array
from throughput_core.state.stored import Stored


@dataclass(frozen=True)
class Publishing:
    """Which forecasts are handed out."""

    every_s: float | None = None  # Only a series' first in each period of this length.
    below_mbps: float | None = None

    def __post_init__(self) -> None:
        if self.below_mbps is not None and not 0 < self.below_mbps < math.inf:
            raise UserError(f"{setting('below')} is a rate above 0, in Mbit/s")

    def chooses(self, outlook: Outlook) -> Array:
        if not self.every_s:
            return np.ones(len(outlook.time), np.bool_)
        period, before = (
            np.rint(1000 * each) // round(1000 * self.every_s) for each in (outlook.time, outlook.time - outlook.gap)
        )
        is_chosen: Array = (outlook.status == FIRST) | ((outlook.status == FOLLOWS) & (period != before))
        return is_chosen


class Forecasts(NamedTuple):
    rows: Array  # The samples whose forecasts are handed out.
    answers: dict[float, dict[str, Array]]  # By the horizon's seconds and the column's name.
    grades: dict[float, Grades]


NO_FORECASTS = Forecasts(np.empty(0, np.int64), {}, {})


def require_horizons(model: Model) -> None:
    if not model.ahead:
        raise UserError("this model has no horizons, so it cannot forecast: retrain it")


class _Horizon(Stored):
    STORED = ("spans", "forecaster")

    def __init__(self, spans: Spans, forecaster: Forecaster) -> None:
        self.spans, self.forecaster = spans, forecaster


class Horizons(Stored):
    """Without `publishing`, it makes only the forecasts that will be graded."""

    def __init__(self, history: History, publishing: Publishing | None = None) -> None:
        self._history, self._publishing = history, publishing
        self._horizons: dict[float, _Horizon] = {}
        self._written_off_at = -math.inf

    def __len__(self) -> int:
        return len(self._horizons)

    def parts(self) -> Mapping[str, Stored]:
        return {f"{round(1000 * seconds)}ms": each for seconds, each in self._horizons.items()}

    def check(self, model: Model) -> None:
        if self._publishing:
            require_horizons(model)
        model.ahead_for(self._history.outlook_names)

    def use(self, model: Model) -> None:
        """A horizon that the old model had too keeps its open forecasts."""
        horizons, table = {}, self._history.series
        for horizon, forest in zip(model.info.horizons, model.ahead_for(self._history.outlook_names), strict=True):
            if kept := self._horizons.get(horizon.seconds):
                kept.forecaster.use(horizon, forest)
            horizons[horizon.seconds] = kept or _Horizon(
                Spans(horizon.seconds, table), Forecaster(horizon, forest, table)
            )
        self._horizons = horizons

    def advance(self, outlook: Outlook, is_warm_up: bool = False) -> Forecasts:
        """A warm-up only learns: it hands out nothing, and counts nothing."""
        publishing = None if is_warm_up else self._publishing
        is_wanted = publishing.chooses(outlook) if publishing else np.zeros(len(outlook.time), np.bool_)
        below = float(publishing.below_mbps) if publishing and publishing.below_mbps else math.nan
        forecasts = Forecasts(np.flatnonzero(is_wanted), {}, {})
        for seconds, each in self._horizons.items():
            made = each.forecaster.advance(outlook, each.spans.advance(outlook, not is_warm_up), is_wanted, below)
            forecasts.answers[seconds], forecasts.grades[seconds] = made
        return forecasts

    def write_off(self, now: float = math.inf) -> None:
        """Count the forecasts of series that had ended by this feed time. It looks only now and then."""
        silence_s = self._history.series.idle_s
        if now - self._written_off_at >= silence_s / 10:
            self._written_off_at = now
            for each in self._horizons.values():
                each.spans.write_off(now - silence_s)

    def ungraded(self) -> dict[str, dict[str, int]]:
        """By horizon and reason, since the start."""
        return {
            spelled(seconds): dict(zip(UNGRADED_REASONS, each.spans.ungraded.tolist(), strict=True))
            for seconds, each in self._horizons.items()
        }
