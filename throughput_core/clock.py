"""Feed time: one steady clock, made from the timestamps of many UEs, some of which are wrong."""

import numpy as np

from throughput_core.jit import Array, kernel
from throughput_core.stored import Stored

AHEAD_S = 10.0  # One sample alone may move the clock this far.
BEHIND_S = 300.0  # UEs that upload in bursts are this far behind and still in step.
LONGEST_GAP_S = 900.0  # A longer jump is taken for a clock being set, and closed up.
_LEAST_PATIENCE = 3

_STATE = np.dtype(
    [
        ("started", "?"),
        ("now", "f8"),
        ("shift", "f8"),  # Feed time minus the majority's timestamps, in whole seconds.
        ("stride", "f8"),  # The last step, which shows how sparse the feed is.
        ("rival", "f8"),  # A timestamp that is out of step, and
        ("doubt", "i8"),  # by how many the samples near it outnumber all others.
        ("this_second", "i8"),
        ("last_second", "i8"),
    ],
    align=True,
)


class FeedClock(Stored):
    """Seconds since the feed began. It follows the majority of the samples, and never runs backwards.

    >>> FeedClock().advance(np.array([100, 101, 9e9, 102, 5.0, 103])).tolist()
    [0.0, 1.0, 1.0, 2.0, 2.0, 3.0]
    """

    STORED = ("state",)

    def __init__(self) -> None:
        self.state = np.zeros(1, _STATE)

    @property
    def now(self) -> float:
        return float(self.state["now"][0])

    def advance(self, times: Array) -> Array:
        """The feed time at which each sample arrives."""
        now = times.astype(np.float64)
        _advance(self.state, now)
        return now


@kernel
def _advance(state: Array, times: Array) -> None:
    clock = state[0]
    for i, time in enumerate(times):
        if not clock.started:
            clock.started, clock.shift = True, -np.floor(time)
        step = time + clock.shift - clock.now
        if -BEHIND_S <= step <= max(AHEAD_S, min(1.5 * clock.stride, LONGEST_GAP_S)):
            clock.doubt = max(clock.doubt - 1, 0)
        else:
            agrees = clock.doubt == 0 or abs(time - clock.rival) <= LONGEST_GAP_S
            clock.rival, clock.doubt = (time, clock.doubt + 1) if agrees else (clock.rival, clock.doubt - 1)
            if clock.doubt < max(_LEAST_PATIENCE, 2 * min(clock.this_second, clock.last_second)):
                step = 0.0
            else:
                clock.doubt = 0
                if not 0 < step <= LONGEST_GAP_S:
                    clock.shift = np.floor(clock.now - time) + 1
                    step = time + clock.shift - clock.now
        if step > 0:
            if np.floor(time + clock.shift) > np.floor(clock.now):
                clock.last_second, clock.this_second = clock.this_second, 0
            clock.now, clock.stride = time + clock.shift, step
        clock.this_second += 1
        times[i] = clock.now
