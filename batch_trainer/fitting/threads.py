"""Runs independent fits at once. The kernels free the GIL, and no result depends on which ends first."""

import os
from collections.abc import Callable
from multiprocessing.pool import ThreadPool
from typing import TypeVar

First = TypeVar("First")
Second = TypeVar("Second")


def together(first: Callable[[], First], second: Callable[[], Second]) -> tuple[First, Second]:
    if os.environ.get("OMP_NUM_THREADS") == "1":  # The usual way to ask numerical code for one thread.
        return first(), second()
    with ThreadPool(1) as pool:  # Unlike an executor's, its thread does not hold up Ctrl-C.
        other = pool.apply_async(second)
        return first(), other.get()
