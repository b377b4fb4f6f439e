"""Which forecasts are graded, and against what.

Each series has one open span for a horizon. The first sample beyond it closes it and opens the next, so memory is
constant. None of this depends on a model.
"""

import math
from typing import NamedTuple

import numpy as np

from throughput_core.features.history import FIRST, LATE, Outlook
from throughput_core.jit import Array, kernel
from throughput_core.state.keytable import KeyTable, SideTable
from throughput_core.state.stored import Stored

UNGRADED_REASONS = ("series_ended", "empty_span")
_ENDED, _EMPTY = range(len(UNGRADED_REASONS))

_NONE, _OPEN, _OVERDUE = range(3)  # An overdue span has been counted as ungraded.
_SPAN = np.dtype([("origin", "f8"), ("total", "f8"), ("count", "u4"), ("state", "u1")])


class Turns(NamedTuple):
    """For each sample."""

    opens: Array
    measured: Array  # The mean over the span that it closes; NaN if it closes none, or an empty one.


class Spans(Stored):
    STORED = ("series",)

    def __init__(self, seconds: float, series: KeyTable) -> None:
        self._length_ms, self._table = round(1000 * seconds), series
        self.series = SideTable(_SPAN, series)
        self.ungraded = np.zeros(len(UNGRADED_REASONS), np.int64)  # Since the start.

    def advance(self, outlook: Outlook, is_counted: bool = True) -> Turns:
        turns = Turns(np.zeros(len(outlook.time), np.bool_), np.full(len(outlook.time), np.nan))
        _advance(
            self.series.rows, self._length_ms, outlook, turns, self.ungraded if is_counted else self.ungraded.copy()
        )
        return turns

    def write_off(self, silent_since: float = math.inf) -> None:
        """Count the open spans of series that have not been heard since that feed time."""
        held = slice(1, len(self._table) + 1)
        state = self.series.rows["state"][held]
        is_overdue = (state == _OPEN) & (self._table.nodes["seen"][held] < silent_since)
        state[is_overdue] = _OVERDUE
        self.ungraded[_ENDED] += np.count_nonzero(is_overdue)


@kernel
def _advance(table: Array, length_ms: int, outlook: Outlook, turns: Turns, ungraded: Array) -> None:
    for i, time in enumerate(outlook.time):
        span, status = table[outlook.slots[i]], outlook.status[i]
        if span.state != _NONE and status != FIRST:
            ahead_ms = np.rint((time - span.origin) * 1000)
            if ahead_ms <= length_ms:
                if ahead_ms > 0:
                    span.total += outlook.mbps[i]
                    span.count += 1
                continue
            if span.count:
                turns.measured[i] = span.total / span.count
            else:
                ungraded[_EMPTY] += span.state == _OPEN
        else:
            ungraded[_ENDED] += span.state == _OPEN
        if status != LATE:
            span.origin, span.total, span.count, span.state = time, 0, 0, _OPEN
            turns.opens[i] = True
