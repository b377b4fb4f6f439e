"""Why throughput has fallen, as far as the radio readings show it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from throughput_core.fields import RADIO, RADIO_TYPES
from throughput_core.jit import Array
from throughput_core.samples import Samples, codes, numbers

CAPACITY = "capacity"  # The same radio, and less throughput.
GENERATION = "radio_generation"


class Sign(NamedTuple):
    cause: str
    reading: str
    fall: float  # The least that counts.
    spread: float  # The usual standard deviation between UEs.


# The first that shows is the cause: an older radio has other readings, and a weaker signal a lower SINR.
SIGNS = (
    Sign("fallback", GENERATION, 0.4, 0.5),
    Sign("coverage", "rsrp_dbm", 6.0, 10.0),
    Sign("interference", "sinr_db", 4.0, 7.0),
)
CAUSES = (*(sign.cause for sign in SIGNS), CAPACITY)
_GENERATIONS = np.array([*(float(name[0]) for name in RADIO_TYPES[:-1]), np.nan], np.float32)


def generations(samples: Samples) -> Array:
    """The radio type as a number: 4 for 4G."""
    known: Array = _GENERATIONS[codes(samples, RADIO, RADIO_TYPES[:-1], other=-1)]
    return known


def sign_readings(samples: Samples) -> Array:
    """A row for each of SIGNS."""
    return np.array([generations(samples), *(numbers(samples, sign.reading) for sign in SIGNS[1:])], np.float32)


def likely_cause(falls: Sequence[float], draws: float = math.inf) -> str | None:
    """From how far each reading's mean has fallen, over so many independent draws. None without any reading.

    >>> likely_cause([0, 15, 12]), likely_cause([0, 1, 2]), likely_cause([math.nan] * 3)
    ('coverage', 'capacity', None)
    """
    for sign, fall in zip(SIGNS, falls, strict=True):
        if fall > max(sign.fall, 2.5 * sign.spread / math.sqrt(draws)):
            return sign.cause
    return None if all(map(math.isnan, falls)) else CAPACITY
