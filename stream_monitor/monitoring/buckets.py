"""Sums for numbered spans of event time, in bounded memory, in whatever order their samples come."""

import numpy as np

from throughput_core.jit import Array, inline, kernel

NO_STAMP = -(2**62)


class Buckets:
    """Each bucket within `reach` of the present is kept. Others, which wrong clocks make or the first samples after
    a long gap, are kept while there is room, and can never push those out.
    """

    def __init__(self, reach: int, shape: tuple[int, ...]) -> None:
        # Two rows for each place in a ring: at most one of them is within reach.
        self.stamps = np.full(4 * reach, NO_STAMP, np.int64)
        self.newer = np.zeros(2 * reach, np.uint8)  # Which of the two was claimed last.
        self.rows = np.zeros((4 * reach, *shape))

    def between(self, after: int, last: int) -> Array:
        rows: Array = self.rows[(self.stamps > after) & (self.stamps <= last)]
        return rows

    def saved(self, after: int) -> tuple[Array, Array]:
        is_kept = self.stamps > after
        return self.stamps[is_kept], self.rows[is_kept]

    def load(self, stamps: Array, rows: Array, now: int) -> None:
        self.rows[_claim_all(self.stamps, self.newer, stamps, now)] = rows


@inline
def find(stamps: Array, stamp: int) -> int:
    """The bucket's row, or -1."""
    first = stamp % (len(stamps) // 2)
    second = first + len(stamps) // 2
    return first if stamps[first] == stamp else second if stamps[second] == stamp else -1


@inline
def claim(stamps: Array, newer: Array, stamp: int, now: int) -> int:
    """A row for a bucket that has none. The caller empties it."""
    size, place = len(newer), stamp % len(newer)
    side = 1 - newer[place] if stamps[place] != NO_STAMP else 0
    if -size // 2 < stamps[place + side * size] - now <= size // 2:
        side = 1 - side
    row: int = place + side * size
    stamps[row], newer[place] = stamp, side
    return row


@kernel
def _claim_all(stamps: Array, newer: Array, wanted: Array, now: int) -> Array:
    rows = np.empty(len(wanted), np.int64)
    for k, stamp in enumerate(wanted):
        rows[k] = claim(stamps, newer, stamp, now)
    return rows
