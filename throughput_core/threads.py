"""Puts a second core to work. Kernels and Arrow free the GIL, and no result depends on what ends first."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

First = TypeVar("First")
Second = TypeVar("Second")

ROWS_WORTH_A_THREAD = 1000


def started(work: Callable[[], First]) -> "Future[First]":
    """On a thread of its own which, unlike an executor's, does not hold up Ctrl-C.

    >>> started(lambda: 6 * 7).result()
    42
    """
    future: Future[First] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    if os.environ.get("OMP_NUM_THREADS") == "1":  # The usual way to ask numerical code for one thread.
        future.set_result(work())
    else:
        threading.Thread(target=run, daemon=True).start()
    return future


def together(first: Callable[[], First], second: Callable[[], Second]) -> tuple[First, Second]:
    other = started(second)
    return first(), other.result()
