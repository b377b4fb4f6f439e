"""Puts each series of some samples into the order of its times."""

import numpy as np

from throughput_core.fields import TIME
from throughput_core.jit import Array
from throughput_core.samples import Samples, numbers, series_keys

_RUN_ROWS = 10  # Rows in order that make a run, and no chance.


def in_time_order(samples: Samples) -> Samples:
    """Each series keeps its places among the others."""
    series = series_keys(samples)
    places = np.argsort(series, kind="stable")
    series, times = series[places], numbers(samples, TIME)[places]
    goes_back = (np.diff(times) < 0) & (np.diff(series) == 0)
    if not goes_back.any():
        return samples
    rows = np.arange(len(samples))
    for key in np.unique(series[1:][goes_back]):
        own = slice(np.searchsorted(series, key), np.searchsorted(series, key, "right"))
        rows[places[own]] = places[own][_order(times[own])]
    return samples.take(rows)


def _order(times: Array) -> Array:
    """Runs whose clocks each start again are left as they are, as sorting would shuffle them together.

    >>> _order(np.array([3, 2, 2, 1])).tolist(), _order(np.r_[0:12, 0:12])[:4].tolist()
    ([3, 2, 1, 0], [0, 1, 2, 3])
    """
    steps, rows = np.diff(times), np.arange(len(times))
    if (steps < 0).sum() > (steps > 0).sum():
        rows = rows[::-1]
    order = np.argsort(times[rows], kind="stable")
    runs = np.r_[0, np.cumsum(np.diff(times[rows]) < 0)]
    are_runs = np.median(np.bincount(runs)[runs]) >= _RUN_ROWS
    ordered: Array = rows if are_runs and np.count_nonzero(np.diff(runs[order])) > 4 * runs[-1] else rows[order]
    return ordered
