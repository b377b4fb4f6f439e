"""Figures are split by these radio types."""

from throughput_core.fields import RADIO, RADIO_TYPES
from throughput_core.jit import Array
from throughput_core.samples import Samples, codes

RADIO_NAMES = (*RADIO_TYPES, "unknown")


def radios_of(samples: Samples) -> Array:
    """Places in RADIO_NAMES."""
    return codes(samples, RADIO, RADIO_TYPES, other=len(RADIO_TYPES))
