"""How `adaptive` corrects a forecast: by leaning towards or away from some simpler ones.

A term is the distance to one of those, in units of the scale. The fleet's weights come from recursive least squares,
reweighted for absolute error. Each series also has weights of its own, and their sum is one more term, so the fleet
learns whether series differ enough to heed them. The whole correction is trusted only as far as it has helped.

A grade is judged under the weights of the moment it arrives. Otherwise the thousands of forecasts that a fleet has
open would all push the same way, and overshoot.
"""

import numpy as np

from throughput_core.jit import Array, Record, inline
from throughput_core.target import clipped

TERMS = 6
_OWN = TERMS  # The place of the series' own term.

SERIES_STATE = (("weights", "f4", TERMS),)
FLEET_STATE = (
    *(("weights", "f8", TERMS + 1), ("covariance", "f8", (TERMS + 1, TERMS + 1))),
    *(("error", "f8"), ("trust", "f8")),
)

# Chosen by cross-validation on training runs.
_PRIOR, _FORGETTING, _FIRST_OWN_WEIGHT = 0.02, 0.002, 0.5
_SERIES_RATE, _SERIES_FADING = 0.03, 0.005
_FIRST_TRUST, _TRUST_RATE = 0.35, 0.05
_USUAL_ERROR, _LEAST_ERROR, _ERROR_MEMORY = 0.2, 1e-3, 0.01
_SQUARED_BELOW = 0.2  # Times the usual error. Larger errors count by their sign.
_LONGEST_TERM = 4.0


def begin_fleet(fleet: Array) -> None:
    fleet["weights"][:, _OWN], fleet["covariance"] = _FIRST_OWN_WEIGHT, _PRIOR * np.eye(TERMS + 1)
    fleet["error"], fleet["trust"] = _USUAL_ERROR, _FIRST_TRUST


@inline
def complete(series: Record, terms: Array) -> None:
    """Bound the terms, and add the series' own."""
    own = 0.0
    for k in range(TERMS):
        terms[k] = clipped(terms[k], _LONGEST_TERM)
        own += series.weights[k] * terms[k]
    terms[_OWN] = clipped(own, _LONGEST_TERM)


@inline
def of(fleet: Record, terms: Array) -> float:
    change = 0.0
    for k in range(TERMS + 1):
        change += fleet.weights[k] * terms[k]
    return change


@inline
def learn(fleet: Record, series: Record, terms: Array, wanted: float, change: float, gain: Array) -> None:
    """`wanted` is the correction that would have been right, and `change` is `of`. `gain` is room for the terms."""
    weights, covariance, error = fleet.weights, fleet.covariance, wanted - change
    fleet.error += _ERROR_MEMORY * (min(max(abs(error), _LEAST_ERROR), 1.0) - fleet.error)
    shortfall = clipped((wanted - fleet.trust * change) / (_SQUARED_BELOW * fleet.error), 1.0)
    fleet.trust = min(max(fleet.trust + _TRUST_RATE * shortfall * clipped(change / fleet.error, 1.0), 0.0), 1.0)

    variance = max(abs(error), _SQUARED_BELOW * fleet.error) * fleet.error
    for k in range(TERMS + 1):
        gain[k] = 0
        for j in range(TERMS + 1):
            gain[k] += covariance[k, j] * terms[j]
        variance += gain[k] * terms[k]
    per_variance = 1 / variance
    for k in range(TERMS + 1):
        weights[k] += gain[k] * per_variance * error
        for j in range(TERMS + 1):
            covariance[k, j] = (1 - _FORGETTING) * (covariance[k, j] - gain[k] * gain[j] * per_variance)
        covariance[k, k] += _FORGETTING * _PRIOR

    direction = clipped(10 * (error + (weights[_OWN] - 1) * terms[_OWN]), 1.0)
    for k in range(TERMS):
        series.weights[k] += _SERIES_RATE * direction * clipped(terms[k], 1.0) - _SERIES_FADING * series.weights[k]
