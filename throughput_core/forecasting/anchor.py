"""The simple forecast that the trees start from: a blend of moving averages, which may follow the time of day."""

from collections.abc import Sequence

import numpy as np

from throughput_core.features.outlook import FEATURES, MEANS
from throughput_core.forest.model import Anchor
from throughput_core.jit import Array

MEAN_ROWS = [FEATURES.index(name) for name in MEANS]
DAY_S = 86_400
_DAILY_ROW = FEATURES.index("mean_20")


def anchored(anchor: Anchor, x: Array, times: Array) -> Array:
    """In Mbit/s, for outlooks `x`."""
    terms = [*(x[row] for row in MEAN_ROWS), *daily_terms(x, times, len(anchor.daily))]
    mbps: Array = np.maximum(_blended((*anchor.weights, *anchor.daily), terms), 0)
    return mbps


def daily_terms(x: Array, times: Array, count: int) -> list[Array]:
    turn = times % DAY_S / DAY_S if count else times
    # A sine is a cosine a quarter turn late.
    return [x[_DAILY_ROW] * np.cos(2 * np.pi * ((k + 1) // 2 * turn - (k and k % 2 == 0) / 4)) for k in range(count)]


def _blended(weights: Sequence[float], terms: Sequence[Array]) -> Array:
    """Unlike a matrix product, it rounds the same way in a batch of any size."""
    total = np.zeros(len(terms[0]))
    for weight, term in zip(weights, terms, strict=True):
        if weight:
            total += np.float64(weight) * term
    return total
