"""Feed time: one steady clock, made from the timestamps of many UEs, some of which are wrong."""

import numpy as np

from throughput_core.jit import Array, kernel
from throughput_core.state.stored import Stored

AHEAD_S = 10.0  # One sample alone may move the clock this far.
BEHIND_S = 300.0  # UEs that upload in bursts are this far behind and still in step.
LONGEST_GAP_S = 900.0  # A longer jump is taken for a clock being set, and closed up.
_LEAST_PATIENCE = 3
_LONGEST_UPLOAD = 2000  # Among other UEs, one alone must send more samples than this in a row to be believed.
_CROWDED, _CROWD_MEMORY_S = 5, 60.0

_STATE = np.dtype(
    [
        ("started", "?"),
        ("now", "f8"),
        ("shift", "f8"),  # Feed time minus the majority's timestamps, in whole seconds.
        ("stride", "f8"),  # The last step, which shows how sparse the feed is.
        ("rival", "f8"),  # A timestamp that is out of step, and
        ("doubt", "i8"),  # by how many the samples near it outnumber all others.
        ("rival_ue", "u8"),  # The one UE that sent those, or 0 if several did.
        ("ue", "u8"),  # The last UE in step.
        ("crowd", "f8"),  # How often that has changed of late.
        ("this_second", "i8"),
        ("last_second", "i8"),
    ],
    align=True,
)


class FeedClock(Stored):
    """Seconds since the feed began. It follows the majority of the samples, and never runs backwards.

    >>> FeedClock().advance(np.array([100, 101, 9e9, 102, 5.0, 103]), np.ones(6, np.uint64)).tolist()
    [0.0, 1.0, 1.0, 2.0, 2.0, 3.0]
    """

    STORED = ("state",)

    def __init__(self) -> None:
        self.state = np.zeros(1, _STATE)

    @property
    def now(self) -> float:
        return float(self.state["now"][0])

    def advance(self, times: Array, ues: Array) -> Array:
        """The feed time at which each sample arrives. `ues` are the keys of their UEs."""
        now = times.astype(np.float64)
        _advance(self.state, now, ues)
        return now


@kernel
def _advance(state: Array, times: Array, ues: Array) -> None:
    clock = state[0]
    for i, time in enumerate(times):
        if not clock.started:
            clock.started, clock.shift = True, -np.floor(time)
        step = time + clock.shift - clock.now
        if -BEHIND_S <= step <= max(AHEAD_S, min(1.5 * clock.stride, LONGEST_GAP_S)):
            clock.doubt = 0 if clock.rival_ue and clock.crowd > _CROWDED else max(clock.doubt - 1, 0)
            clock.crowd, clock.ue = min(clock.crowd + (ues[i] != clock.ue), 100), ues[i]
        else:
            if clock.doubt and abs(time - clock.rival) > LONGEST_GAP_S:
                clock.doubt -= 1
            else:
                clock.rival_ue = ues[i] if clock.doubt == 0 or clock.rival_ue == ues[i] else np.uint64(0)
                clock.rival, clock.doubt = time, clock.doubt + 1
            least = _LONGEST_UPLOAD if clock.rival_ue and clock.crowd > _CROWDED else _LEAST_PATIENCE
            if clock.doubt < max(least, 2 * min(clock.this_second, clock.last_second)):
                step = 0.0
            else:
                clock.doubt = 0
                if not 0 < step <= LONGEST_GAP_S:
                    clock.shift = np.floor(clock.now - time) + 1
                    step = time + clock.shift - clock.now
        if step > 0:
            if np.floor(time + clock.shift) > np.floor(clock.now):
                clock.last_second, clock.this_second = clock.this_second, 0
            clock.crowd /= 1 + step / _CROWD_MEMORY_S
            clock.now, clock.stride = time + clock.shift, step
        clock.this_second += 1
        times[i] = clock.now
