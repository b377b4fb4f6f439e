"""What the features need to know of a feed's pace and size."""

from typing import NamedTuple

from throughput_core.cadence import EACH_SECOND, Cadence

_FLOOR_SHARE, _LEAST_FLOOR_MBPS = 0.25, 1e-4


class Scaling(NamedTuple):
    step_s: float
    expiry_s: float
    floor_mbps: float  # Added to each scale, so that changes near zero do not look huge.

    @classmethod
    def of(cls, cadence: Cadence = EACH_SECOND, floor_mbps: float = 1.0) -> "Scaling":
        return cls(cadence.step_s, cadence.expiry_s, float(floor_mbps))


def floor_for(mean_mbps: float) -> float:
    """
    >>> floor_for(50), floor_for(0.2)
    (1.0, 0.05)
    """
    return min(max(_FLOOR_SHARE * float(mean_mbps), _LEAST_FLOOR_MBPS), 1.0)
