"""The lengths and limits that cells are judged by."""

import math
from typing import NamedTuple

from throughput_core.cadence import SLOW_FROM_S, Cadence
from throughput_core.jit import shared

LONGEST_WINDOW = 4
_USUAL_STEPS_S = (10, 15, 20, 30, 60, 120, 300, 600, 900, 1800, 3600)


class Rules(NamedTuple):
    period_s: float
    shift_s: float  # A fleet that reports in step does so in the middle of a period, and not at its edge.
    lateness_s: float
    window: int  # The periods that are judged together.
    recent_rate: float  # How fast the recent level follows a period,
    normal_rate: float  # and the normal.
    ageing: int  # Periods.
    forget_s: float  # After this long without enough UEs, nothing more can be said of a cell.
    is_slow: bool
    sensitivity: float
    floor_mbps: float

    @classmethod
    def of(cls, cadence: Cadence, sensitivity: float = 1.0, floor_mbps: float | None = None) -> "Rules":
        step_s = _usual(cadence.step_s)
        period = Cadence.of(step_s).cell_period_s
        return cls(
            period_s=period,
            shift_s=step_s / 2,
            lateness_s=cadence.lateness_s,
            window=LONGEST_WINDOW if period <= 300 else 2,
            recent_rate=min(period / 330, 1 / 10 if period <= 300 else 1 / 4),
            normal_rate=min(period / 5400, 1 / 8),
            ageing=max(round(1200 / period), 4),
            forget_s=6 * cadence.expiry_s,
            is_slow=step_s >= SLOW_FROM_S,
            sensitivity=float(sensitivity),
            floor_mbps=float(floor_mbps or 0),
        )


def _usual(step_s: float) -> float:
    """Daemons that measure a jittery feed differ a little, and must still have the same periods.

    >>> [_usual(each) for each in (0.25, 0.996, 5, 59.7, 961)]
    [1.0, 1.0, 1.0, 60.0, 960.0]
    """
    near = (usual for usual in _USUAL_STEPS_S if abs(step_s - usual) <= 0.05 * usual)
    return float(next(near, 1 if step_s < _USUAL_STEPS_S[0] else f"{step_s:.2g}"))


@shared
def period_end(time: float, rules: Rules) -> float:
    return (math.floor((time + rules.shift_s) / rules.period_s) + 1) * rules.period_s - rules.shift_s
