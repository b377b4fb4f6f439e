"""One model's forecasts for one horizon."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from throughput_core.accuracy import ADAPTIVE, BOOSTED, BOUNDS, LAST_VALUE
from throughput_core.features.history import FIRST, Outlook
from throughput_core.features.outlook import FEATURES, SCALE
from throughput_core.forecasting import correction, distribution
from throughput_core.forecasting.anchor import anchored
from throughput_core.forecasting.spans import Turns
from throughput_core.forest.model import LOWER, MEAN, MEDIAN, UPPER, Horizon
from throughput_core.forest.trees import Forest
from throughput_core.jit import Array, Record, inline, kernel
from throughput_core.state.keytable import KeyTable, SideTable
from throughput_core.state.stored import Stored
from throughput_core.target import to_change, to_mbps

P_BELOW = "p_below"
FORECASTERS = (LAST_VALUE, BOOSTED, ADAPTIVE)
GRADED = (*FORECASTERS, *BOUNDS)
ANSWERS = (*GRADED, P_BELOW)
_LAST_VALUE, _BOOSTED, _ADAPTIVE, _LOWER_BOUND, _UPPER_BOUND, _P_BELOW = range(len(ANSWERS))

SCALE_ROW = FEATURES.index(SCALE)
# The simpler forecasts that `adaptive` can lean towards are these, `boosted`, and zero.
_LEANING_ROWS = tuple(FEATURES.index(name) for name in ("last", "mean_5", "mean_20", "mean_100"))
_IDLE_BELOW = 0.01  # In units of the scale.

_NOTHING, _GRADED_ONLY, _TEACHES = range(3)  # What an open forecast is good for. Another model's teaches nothing.
_SERIES = np.dtype(
    [
        *(("answers", "f4", len(GRADED)), ("terms", "f4", correction.TERMS + 1)),
        *((name, "f4") for name in ("start", "scale", "below", "above", "log_odds")),
        *(*correction.SERIES_STATE, *distribution.SERIES_STATE, ("is_active", "u1"), ("use", "u1")),
    ]
)
_FLEET = np.dtype([*correction.FLEET_STATE, *distribution.FLEET_STATE])


class Grades(NamedTuple):
    """Forecasts whose span has passed."""

    rows: Array  # The samples that closed them.
    measured: Array
    answers: Array  # A row for each of GRADED, as it was given then.


def boosted_and_start(anchor: Array, scale: Array, heads: Array, mean_share: float) -> tuple[Array, Array]:
    """RF-LS-BPT's forecasts, and those of `adaptive` before any correction."""
    mean, median = (to_mbps(anchor, scale, heads[head]) for head in (MEAN, MEDIAN))
    return mean, median + mean_share * (mean - median)


class Forecaster(Stored):
    STORED = ("fleet", "series")

    def __init__(self, horizon: Horizon, forest: Forest, series: KeyTable) -> None:
        self._table, self.series = series, SideTable(_SERIES, series)
        self.use(horizon, forest)

    def use(self, horizon: Horizon, forest: Forest) -> None:
        """What was learned goes with the old trees. Open forecasts will still be graded."""
        self._horizon, self._forest, self.fleet = horizon, forest, np.zeros(1, _FLEET)
        correction.begin_fleet(self.fleet)
        distribution.begin_fleet(self.fleet, horizon.quantiles)
        held = self.series.rows[: len(self._table) + 1]
        held["use"], held["weights"], held["width"] = np.minimum(held["use"], _GRADED_ONLY), 0, 0

    def restore(self, arrays: Mapping[str, Array], is_same_model: bool = True) -> None:
        super().restore(arrays)
        if not is_same_model:
            self.use(self._horizon, self._forest)

    def advance(
        self, outlook: Outlook, turns: Turns, is_wanted: Array, below_mbps: float
    ) -> tuple[dict[str, Array], Grades]:
        """The wanted samples' forecasts by name, and the grades that came due. `below_mbps` may be NaN."""
        rows = np.flatnonzero(turns.opens | is_wanted)
        x = outlook.values if len(rows) == len(is_wanted) else outlook.values.take(rows, axis=1)
        heads, anchor = self._forest.predict(x), anchored(self._horizon.anchor, x, outlook.time[rows])
        boosted, start = boosted_and_start(anchor, x[SCALE_ROW], heads, self._horizon.mean_share)
        answers, due = np.empty((len(ANSWERS), len(rows)), np.float32), np.empty((len(GRADED), len(rows)), np.float32)
        answers[_LAST_VALUE], answers[_BOOSTED] = outlook.mbps[rows], boosted
        batch = _Batch(rows, x, heads, start, below_mbps)
        _advance(self.fleet, self.series.rows, outlook, turns, batch, answers, due)
        is_due = ~np.isnan(due[_ADAPTIVE])
        wanted = answers if is_wanted.all() else answers[:, is_wanted[rows]]
        named = {
            name: wanted[ANSWERS.index(name)] for name in (GRADED if math.isnan(below_mbps) else ANSWERS)[_BOOSTED:]
        }
        return named, Grades(rows[is_due], turns.measured[rows[is_due]], due[:, is_due])


class _Batch(NamedTuple):
    rows: Array  # The samples to forecast from. The other arrays have a column for each.
    x: Array
    heads: Array
    start: Array  # The forecast before any correction.
    below_mbps: float


@kernel
def _advance(
    state: Array, table: Array, outlook: Outlook, turns: Turns, batch: _Batch, answers: Array, due: Array
) -> None:
    fleet, x = state[0], batch.x
    terms, room = np.empty(correction.TERMS + 1, np.float32), np.empty(correction.TERMS + 1)
    for j, i in enumerate(batch.rows):
        series, measured = table[outlook.slots[i]], turns.measured[i]
        is_due = series.use != _NOTHING and not math.isnan(measured)
        for k in range(len(GRADED)):
            due[k, j] = series.answers[k] if is_due else np.nan
        if is_due and series.use == _TEACHES:
            _learn(fleet, series, measured, room)
            if not math.isnan(series.log_odds + batch.below_mbps):
                distribution.learn_power(fleet, series.log_odds, measured < batch.below_mbps)
        if outlook.status[i] == FIRST:
            series.weights[:], series.width = 0, 0

        start, scale = batch.start[j], np.float64(x[SCALE_ROW, j])
        for k, row in enumerate(_LEANING_ROWS):
            terms[k] = to_change(start, scale, x[row, j])
        terms[len(_LEANING_ROWS)] = to_change(start, scale, answers[_BOOSTED, j])
        terms[len(_LEANING_ROWS) + 1] = to_change(start, scale, 0.0)
        correction.complete(series, terms)
        answers[_ADAPTIVE, j] = mbps = to_mbps(start, scale, fleet.trust * correction.of(fleet, terms), 0.0)

        is_active = int(outlook.mbps[i] > _IDLE_BELOW * scale)
        unit = scale * math.exp(series.width)
        below, above = distribution.spreads(batch.heads[LOWER, j], batch.heads[UPPER, j])
        low, high = distribution.bounds(fleet, is_active)
        answers[_LOWER_BOUND, j], answers[_UPPER_BOUND, j] = (
            to_mbps(mbps, unit, low * below, 0.0),
            to_mbps(mbps, unit, high * above, 0.0),
        )
        log_odds = np.nan
        if not math.isnan(batch.below_mbps):
            error = distribution.standardised(to_change(mbps, unit, batch.below_mbps), below, above)
            log_odds = distribution.log_odds_below(fleet.quantiles[is_active], error)
            answers[_P_BELOW, j] = distribution.chance(fleet, log_odds)

        if turns.opens[i]:
            for k in range(len(GRADED)):
                series.answers[k] = answers[k, j]
            for k in range(len(terms)):
                series.terms[k] = terms[k]
            series.start, series.scale, series.below, series.above = start, scale, below, above
            series.log_odds, series.is_active, series.use = log_odds, is_active, _TEACHES


@inline
def _learn(fleet: Record, series: Record, measured: float, room: Array) -> None:
    wanted = to_change(series.start, series.scale, measured)
    change = max(correction.of(fleet, series.terms), to_change(series.start, series.scale, 0.0))
    error = wanted - fleet.trust * change
    correction.learn(fleet, series, series.terms, wanted, change, room)
    distribution.learn(fleet, series.is_active, series, distribution.standardised(error, series.below, series.above))
