"""Whether rows that name no UE are of several series, which read as one would give a false skill."""

import numpy as np

from throughput_core.cadence_meter import measure_step
from throughput_core.jit import Array

FEWEST_ROWS = 6
_ROWS_FOR_RATES = 30
_LONGEST_TURN = 64


def take_turns(keys: Array, times: Array, mbps: Array) -> bool:
    """Whether each key has rows of its own over the same stretch of time.

    A drive that passes from cell to cell has not, however often it does so, and whether or not it repeats a second.

    >>> cells, rates = np.array([1, 2] * 4), np.ones(8)
    >>> take_turns(cells, np.arange(8) // 2, rates), take_turns(cells, np.arange(8), rates)
    (True, False)
    """
    changes, steps = np.diff(keys) != 0, np.diff(times)
    if not changes.any():
        return False
    if changes.mean() < 0.5:  # Sorted by key, so time starts again with each.
        return bool(
            np.mean(steps[changes] * np.sign(np.median(steps[~changes])) < 0) > 0.5 and _share_times(keys, times)
        )
    if (distinct := len(np.unique(keys))) > len(keys) / 2:  # So many that few have come round again, or a row's number.
        is_recurring = distinct < len(keys) or len(np.unique(times)) == 1
        return bool(is_recurring and np.mean(steps == 0) > 0.98 and len(keys) > _LONGEST_TURN)
    if (step := measure_step(keys, times)) and np.mean(np.abs(steps[changes]) <= step / 10) >= 0.4:
        return True
    order = np.argsort(keys, kind="stable")
    own = np.diff(mbps[order])[np.diff(keys[order]) == 0]
    return bool(len(keys) >= _ROWS_FOR_RATES and np.abs(own).mean() < np.abs(np.diff(mbps)).mean() / 2)


def _share_times(keys: Array, times: Array) -> bool:
    return bool(np.mean(np.diff(keys[np.argsort(times, kind="stable")]) != 0) >= 0.5)


def come_in_turns(times: Array, mbps: Array) -> bool:
    """Without a key: whether each row is far more like the one a turn before than like the last."""
    if len(times) < _ROWS_FOR_RATES:
        return False

    def likeness(turn: int) -> float:
        return float(np.abs(mbps[turn:] - mbps[:-turn]).mean())

    sharing = round(len(times) / (1 + np.count_nonzero(np.diff(times))))
    if 2 <= sharing <= len(times) / 5 and likeness(sharing) < likeness(1) / 2:
        return True
    return min(map(likeness, range(2, min(len(times) // 5, _LONGEST_TURN) + 1))) < likeness(1) / 4
