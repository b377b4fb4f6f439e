"""The spread of outcomes around a forecast, which gives its interval and the chance of falling below a rate.

An error is divided by what the quantile trees expected on its side. The fleet follows some quantiles of that, after
active and idle samples apart, and each series a stretch of its own. The lower bound is one of those quantiles.
The upper bound may come in further to make up the coverage, as a series that is mostly at zero hardly ever falls below.
Outcomes may bunch more or less than these quantiles say, so the odds of falling below a rate get a power of their own.
"""

import math
from typing import Any

import numpy as np

from throughput_core.accuracy import COVERAGE
from throughput_core.forest.model import ERROR_LEVELS
from throughput_core.jit import Array, Record, inline, shared
from throughput_core.target import clipped

SERIES_STATE = (("width", "f4"),)  # The logarithm of its stretch.
FLEET_STATE = (("quantiles", "f8", (2, len(ERROR_LEVELS))), ("upper", "f8", 2), ("power", "f8"))

_LOW, _HIGH = (ERROR_LEVELS.index(round(level, 2)) for level in ((1 - COVERAGE) / 2, (1 + COVERAGE) / 2))
_LEAST_SPREAD = 0.02  # In units of the scale.
_FLEET_RATE, _SERIES_RATE, _SERIES_FADING = 0.03, 0.05, 0.005
_WIDEST = 3.0
_POWER_RATE, _LEAST_CHANCE = 0.02, 1e-4


def begin_fleet(fleet: Array, quantiles: tuple[float, ...]) -> None:
    fleet["quantiles"], fleet["upper"] = quantiles, max(quantiles[_HIGH], 0)
    fleet["power"] = 1


@shared
def spreads(lower_head: Any, upper_head: Any) -> tuple[Any, Any]:
    """How far below and above the forecast the trees expect its bounds."""
    return np.maximum(-lower_head, _LEAST_SPREAD), np.maximum(upper_head, _LEAST_SPREAD)


@shared
def standardised(error: Any, below: Any, above: Any) -> Any:
    """
    >>> standardised(np.array([-1.0, 1.0]), 2.0, 4.0).tolist()
    [-0.5, 0.25]
    """
    return np.minimum(error, 0.0) / below + np.maximum(error, 0.0) / above


@inline
def bounds(fleet: Record, is_active: int) -> tuple[float, float]:
    """As standardised errors. They always enclose the forecast."""
    return min(fleet.quantiles[is_active, _LOW], 0.0), fleet.upper[is_active]


@inline
def log_odds_below(quantiles: Array, error: float) -> float:
    """Of a standardised error. Beyond the outer quantiles, the tails halve with each unit."""
    share: float = ERROR_LEVELS[0] * 0.5 ** max(quantiles[0] - error, 0.0)
    for k in range(1, len(ERROR_LEVELS)):
        if error > quantiles[k - 1]:
            part: float = min((error - quantiles[k - 1]) / (quantiles[k] - quantiles[k - 1]), 1.0)
            share += part * (ERROR_LEVELS[k] - ERROR_LEVELS[k - 1])
    beyond: float = 0.5 ** max(error - quantiles[-1], 0.0)
    share = min(max(share + (1 - ERROR_LEVELS[-1]) * (1 - beyond), _LEAST_CHANCE), 1 - _LEAST_CHANCE)
    return math.log(share / (1 - share))


@inline
def chance(fleet: Record, log_odds: float) -> float:
    return 1 / (1 + math.exp(-fleet.power * log_odds))


@inline
def learn_power(fleet: Record, log_odds: float, fell_below: bool) -> None:
    step = _POWER_RATE * (fell_below - chance(fleet, log_odds)) * clipped(log_odds, 2.0)
    fleet.power = min(max(fleet.power + step, 0.5), 2.0)


@inline
def learn(fleet: Record, is_active: int, series: Record, error: float) -> None:
    """`error` is standardised, but not yet by the series' stretch."""
    error *= math.exp(-series.width)
    quantiles, (low, high) = fleet.quantiles[is_active], bounds(fleet, is_active)
    excess = (not low <= error <= high) - (1 - COVERAGE)
    series.width = clipped(series.width + _SERIES_RATE * excess - _SERIES_FADING * series.width, _WIDEST)
    fleet.upper[is_active] = max(min(high + _step(high) * excess, quantiles[_HIGH] + 3 * _step(quantiles[_HIGH])), 0.0)
    for k, level in enumerate(ERROR_LEVELS):
        quantiles[k] += _step(quantiles[k]) * (level - (error < quantiles[k]))
    for k in range(1, len(ERROR_LEVELS)):
        for j in range(k, 0, -1):
            if quantiles[j] >= quantiles[j - 1]:
                break
            quantiles[j - 1], quantiles[j] = quantiles[j], quantiles[j - 1]


@inline
def _step(quantile: float) -> float:
    return _FLEET_RATE * (0.3 + abs(quantile))
