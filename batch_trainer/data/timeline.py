"""Each series' samples in the order of their times: what followed a sample, and what came before it."""

import numpy as np

from throughput_core.features.history import FIRST, LATE
from throughput_core.jit import Array


class Timeline:
    """A series ends where its history does.

    >>> status = np.array([FIRST, 0, 0, 0])
    >>> line = Timeline(np.ones(4, int), status, np.arange(4.0), np.array([1.0, 2, 4, 8]))
    >>> line.means_ahead(np.arange(4), 2)[0].tolist(), line.moving_average(np.arange(4), 2).tolist()
    ([3.0, nan, nan, nan], [1.0, 1.5, 3.0, 6.0])
    """

    def __init__(self, slots: Array, status: Array, times: Array, mbps: Array) -> None:
        by_slot, series = np.argsort(slots, kind="stable"), np.empty(len(slots), np.int64)
        series[by_slot] = np.cumsum(status[by_slot] == FIRST)
        moments = series + 1j * np.rint(1000 * times)  # Complex numbers sort by one part, then by the other.
        self._order = np.argsort(moments, kind="stable")
        self._moments, self._mbps, self._is_late = moments[self._order], mbps[self._order], status == LATE
        self._places = np.empty_like(self._order)
        self._places[self._order] = np.arange(len(self._order))

    def means_ahead(self, rows: Array, seconds: float) -> tuple[Array, Array]:
        """The mean in (t, t + seconds] for each sample, and that span's last sample. NaN if it is never graded."""
        origins = self._moments[self._places[rows]]
        first, beyond = (
            np.searchsorted(self._moments, origins + 1j * ms, "right") for ms in (0, round(1000 * seconds))
        )
        is_closed = np.append(self._moments.real, 0)[beyond] == origins.real
        is_graded = is_closed & (beyond > first) & ~self._is_late[rows]
        return np.where(is_graded, _means(self._mbps, first, beyond), np.nan), self._order[beyond - 1]

    def moving_average(self, rows: Array, count: int) -> Array:
        return _means(self._mbps, *self._latest(rows, count))

    def harmonic_mean(self, rows: Array, count: int) -> Array:
        return 1 / _means(1 / np.maximum(self._mbps, 1e-4), *self._latest(rows, count))

    def _latest(self, rows: Array, count: int) -> tuple[Array, Array]:
        places, series = self._places[rows], self._moments.real
        return np.maximum(places + 1 - count, np.searchsorted(series, series[places])), places + 1


def _means(values: Array, first: Array, beyond: Array) -> Array:
    totals = np.append(0, np.cumsum(values, dtype=np.longdouble))
    means: Array = ((totals[beyond] - totals[first]) / np.maximum(beyond - first, 1)).astype(np.float64)
    return means
