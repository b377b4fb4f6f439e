"""What the drift alarm judges by, in training and on a feed alike."""

import numpy as np

from throughput_core.jit import Array

DRIFT_TICKS = 18  # A stretch, which is judged as one.
FEWEST_SAMPLES = 30
# One slow series has too few samples in a stretch to tell drift from chance, so its stretch reaches further back.
SLOW_SAMPLES, LONGEST_TICKS = 72, 4 * DRIFT_TICKS
ERROR_MARGIN = 1.5  # How much worse than on its held-out runs any model may do.
CADENCE_MARGIN = 1.5  # By this factor most steps may differ from any model's.

_CAP = 2.0  # In units of the UE's level, so that no one UE outweighs a fleet.
_NOISE_FLOOR = 0.02  # Added to each error: on a predictable feed, any error is many times another.


def capped_errors(predicted: Array, measured: Array, scale: Array) -> Array:
    """NaN where there is no scale.

    >>> capped_errors(np.array([10.0, 60.0, 900.0]), np.array(10.0), np.array(100.0)).tolist()
    [0.02, 0.52, 2.02]
    """
    errors: Array = np.minimum(np.abs(predicted - measured) / scale, _CAP) + _NOISE_FLOOR
    return errors
