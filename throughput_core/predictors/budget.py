"""How long a slow predictor may hold up the feed."""

import threading
import time
from typing import Protocol

_TIME_SHARE, _BURST_S = 0.05, 0.02


class Budget(Protocol):
    def begin_batch(self) -> None: ...

    def has_time(self) -> bool: ...


class UntilStopped:
    """A replay waits, so that it repeats exactly."""

    def __init__(self, stop: threading.Event | None = None) -> None:
        self._stop = stop or threading.Event()

    def begin_batch(self) -> None:
        pass

    def has_time(self) -> bool:
        return not self._stop.is_set()


class ShareOfTime:
    """A live feed never waits: the predictor gets a small share of the time, and skips the rest."""

    def __init__(self) -> None:
        self._granted_at, self._deadline, self._left = time.monotonic(), 0.0, _BURST_S

    def begin_batch(self) -> None:
        now = time.monotonic()
        self._left = min(self._left + _TIME_SHARE * (now - self._granted_at), _BURST_S)
        self._granted_at, self._deadline = now, now + self._left

    def has_time(self) -> bool:
        self._left = self._deadline - time.monotonic()
        return self._left > 0
