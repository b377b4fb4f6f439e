"""Arrays that take memory only as their rows come into use, and give all of it back."""

import mmap
from contextlib import suppress

import numpy as np
from numpy.typing import DTypeLike

from throughput_core.jit import Array

_ORDINARY_BYTES = 4 << 20


def untouched_zeros(count: int, row_type: DTypeLike) -> Array:
    """`np.zeros` may get memory that the process has used before, which it then clears whole and keeps for good."""
    pages = mmap.mmap(-1, count * np.dtype(row_type).itemsize, mmap.MAP_PRIVATE)
    if len(pages) > _ORDINARY_BYTES:  # Huge pages make a large table faster, and would be wasted on its first rows.
        with suppress(OSError):  # The kernel may have none.
            pages.madvise(mmap.MADV_HUGEPAGE, _ORDINARY_BYTES)
    return np.frombuffer(pages, row_type)
