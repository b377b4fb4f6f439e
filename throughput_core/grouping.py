"""Numbering rows within their groups."""

import numpy as np

from throughput_core.jit import Array


def places_within(sizes: Array) -> Array:
    """For groups of these sizes, one after the other.

    >>> places_within(np.array([2, 0, 3])).tolist()
    [0, 1, 0, 1, 2]
    """
    places: Array = np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return places
