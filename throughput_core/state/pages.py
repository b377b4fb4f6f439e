"""Arrays that take memory only as their rows come into use, and give all of it back."""

import mmap
from contextlib import suppress

import numpy as np
from numpy.typing import DTypeLike

from throughput_core.errors import UserError, setting
from throughput_core.jit import Array

_ORDINARY_BYTES = 4 << 20


def untouched_zeros(count: int, row_type: DTypeLike) -> Array:
    """`np.zeros` may get memory that the process has used before, which it then clears whole and keeps for good."""
    size = count * np.dtype(row_type).itemsize
    try:
        pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    except OSError as error:
        raise UserError(f"no memory for a table of {size / 1e6:,.0f} MB: lower {setting('max_ues')}") from error
    if size > _ORDINARY_BYTES:  # Huge pages make a large table faster, and would be wasted on its first rows.
        with suppress(OSError):  # The kernel may have none.
            pages.madvise(mmap.MADV_HUGEPAGE, _ORDINARY_BYTES)
    return np.frombuffer(pages, row_type)
