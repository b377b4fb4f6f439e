"""What is known of samples before their throughput, as the plain arrays that kernels take."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from throughput_core import fields
from throughput_core.features.inputs import Input, lagged_rows
from throughput_core.features.readings import TRACKED
from throughput_core.jit import Array
from throughput_core.samples import Samples, keys, numbers, series_keys, texts

FIELDS_READ = (fields.ACTIVE, fields.CELL, fields.DIRECTION, fields.LATITUDE, fields.LONGITUDE, *TRACKED)


class Context(NamedTuple):
    series: Array  # Keys.
    time: Array
    latitude: Array
    longitude: Array
    cell: Array  # Keys.
    readings: Array  # A row for each of TRACKED.
    inputs: Array  # A row for each of the model's inputs.
    lagged: Array  # Which of those rows.

    @classmethod
    def of(cls, samples: Samples, inputs: Sequence[Input]) -> "Context":
        return cls(
            series_keys(samples),
            numbers(samples, fields.TIME),
            numbers(samples, fields.LATITUDE),
            numbers(samples, fields.LONGITUDE),
            keys(texts(samples, fields.CELL)),
            np.array([numbers(samples, name) for name in TRACKED], np.float32),
            np.array([each.encode(samples) for each in inputs], np.float32).reshape(len(inputs), len(samples)),
            lagged_rows(inputs),
        )


class Outcome(NamedTuple):
    """What the samples then measured. Where `mbps` is NaN, nothing is remembered or learned."""

    mbps: Array
    active: Array  # 1, 0 or NaN.

    @classmethod
    def of(cls, samples: Samples) -> "Outcome":
        return cls(numbers(samples, fields.THROUGHPUT), numbers(samples, fields.ACTIVE))


@lru_cache(maxsize=1)
def unmeasured(count: int) -> Array:
    """Measurements that are yet to come."""
    unknown = np.full(count, np.nan)
    unknown.flags.writeable = False  # As Arrow's are, so that each kernel is compiled once.
    return unknown
