"""What the daemon has to report: each alarm, and each recovery."""

import logging
import math
from collections import Counter
from collections.abc import Iterable

import msgspec

log = logging.getLogger(__name__)

EVENTS_VERSION = 1
FAULTS = ("cell_degraded", "cell_collapsed", "cell_silent", "network_degraded")


class Event(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    time: float  # The samples' own, in epoch seconds.
    event: str
    cell_id: str | None = None
    cause: str | None = None
    reasons: tuple[str, ...] = ()
    mbps: float | None = None
    normal_mbps: float | None = None
    ues: float | None = None
    normal_ues: float | None = None
    error_ratio: float | None = None
    model: str | None = None
    message: str
    version: int

    @property
    def is_alarm(self) -> bool:
        return self.event in (*FAULTS, "drift", "model_rolled_back")


class Events:
    """Logs and counts each event, and keeps it until the outputs take it."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()  # By name, since the start.
        self._unwritten: list[Event] = []

    def announce(self, events: Iterable[Event], is_repeat: bool = False) -> None:
        """A repeat was written before a crash."""
        for event in events:
            log.log(logging.WARNING if event.is_alarm else logging.INFO, "%s", event.message)
            self.counts[event.event] += 1
            if not is_repeat:
                self._unwritten.append(event)

    def take(self) -> list[Event]:
        events, self._unwritten = self._unwritten, []
        return events


def rounded(figure: float | None) -> float | None:
    return None if figure is None or math.isnan(figure) else float(f"{figure:.4g}")
