"""The interval around `adaptive`: the quantile trees' spread, stretched until it covers what it should.

It widens after a miss and narrows after a hit, for each series and for the fleet. After an idle sample other
stretches apply, as idle UEs are so easy to cover that they would hide the misses of active ones.
"""

import math

from throughput_core.accuracy import COVERAGE
from throughput_core.jit import Record, inline

STATE = ("width", "idle_width")  # Logarithms of stretches.

_LEAST_SPREAD = 0.01  # In units of the scale.
_WIDEST = 3.0
_SERIES_RATE, _FLEET_RATE = 0.03, 0.008


@inline
def begin(series: Record) -> None:
    series.width = series.idle_width = 0


@inline
def stretch(fleet: Record, series: Record, follows_active: bool, is_new: bool) -> float:
    own = 0.0 if is_new else series.width if follows_active else series.idle_width
    return math.exp((fleet.width if follows_active else fleet.idle_width) + own)


@inline
def bounds(change: float, below: float, above: float, stretch: float) -> tuple[float, float]:
    return change - stretch * max(below, _LEAST_SPREAD), change + stretch * max(above, _LEAST_SPREAD)


@inline
def learn(fleet: Record, series: Record, follows_active: bool, is_covered: bool, say: float) -> None:
    excess = (not is_covered) - (1 - COVERAGE)
    # Active UEs err more than a mostly idle fleet, so here a series loses its say only by being far too wide.
    is_usual = (series.width if follows_active else series.idle_width) < 1
    own_step, fleet_step = _SERIES_RATE * excess, is_usual * say * _FLEET_RATE * excess
    if follows_active:
        series.width, fleet.width = _stepped(series.width, own_step), _stepped(fleet.width, fleet_step)
    else:
        series.idle_width = _stepped(series.idle_width, own_step)
        fleet.idle_width = _stepped(fleet.idle_width, fleet_step)


@inline
def _stepped(width: float, step: float) -> float:
    return min(max(width + step, -_WIDEST), _WIDEST)
