"""What the learners predict: the change from an anchor, in units of a scale.

The anchor is the last value and the scale the recent level, so what is learned at 10 Mbit/s holds at 1,000.
"""

from typing import Any

import numpy as np

from throughput_core.jit import inline, shared


@shared
def to_change(anchor: Any, scale: Any, mbps: Any) -> Any:
    return (mbps - anchor) / scale


@shared
def to_mbps(anchor: Any, scale: Any, change: Any, least: float = 0.0) -> Any:
    """
    >>> to_mbps(100, 50, np.array([0.5, -3])).tolist()
    [125.0, 0.0]
    """
    return np.maximum(anchor + scale * change, least)


@inline
def clipped(change: float, limit: float) -> float:
    return min(max(change, -limit), limit)
