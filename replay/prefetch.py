"""Produces the next item on a second thread while the caller works on this one."""

import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import TypeVar

Item = TypeVar("Item")

_WAKE_S = 0.1


def prefetch(items: Iterable[Item], keep_waiting: Callable[[], bool] = lambda: True) -> Iterator[Item]:
    """`keep_waiting` is called while nothing comes, and ends the iteration by returning False.

    >>> list(prefetch(range(3)))
    [0, 1, 2]
    """
    ready: queue.Queue[list[Item] | BaseException] = queue.Queue(maxsize=1)
    abandoned = threading.Event()

    def offer(message: list[Item] | BaseException) -> bool:
        while not abandoned.is_set():
            with suppress(queue.Full):
                ready.put(message, timeout=_WAKE_S)
                return True
        return False

    def produce() -> None:
        try:
            if all(offer([item]) for item in items):
                offer([])
        except BaseException as error:
            offer(error)

    # A daemon thread, as it may be blocked on a pipe when the program ends.
    threading.Thread(target=produce, daemon=True).start()
    try:
        while True:
            try:
                message = ready.get(timeout=_WAKE_S)
            except queue.Empty:
                if keep_waiting():
                    continue
                return
            if isinstance(message, BaseException):
                raise message
            if not message:
                return
            yield message.pop()
    finally:
        abandoned.set()
