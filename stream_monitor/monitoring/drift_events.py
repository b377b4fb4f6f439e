"""The drift alarm's changes, in words."""

from collections.abc import Sequence

from stream_monitor.monitoring.drift import Reading
from stream_monitor.monitoring.events import EVENTS_VERSION, Event, rounded
from throughput_core.errors import printable

_REASON_TEXTS = {
    "error": "its error is lastingly worse than on its held-out runs",
    "throughput_range": "throughput has left the range it was trained on",
    "input_range": "an input has left the range it was trained on",
    "cadence": "its samples do not come at the cadence it was trained on (retrain, or resample them)",
}


def drift_event(reading: Reading, time: float, model: str | None, cells: Sequence[str]) -> Event:
    return Event(
        time=time,
        event="drift" if reading.reasons else "drift_recovered",
        reasons=reading.reasons,
        error_ratio=rounded(reading.error_ratio),
        model=model,
        message=_told(reading, cells) if reading.reasons else "drift alarm cleared: the model fits the feed again",
        version=EVENTS_VERSION,
    )


def drift_restarted(time: float, model: str) -> Event:
    message = "drift alarm cleared: it starts afresh for another model or cadence"
    return Event(time=time, event="drift_recovered", model=model, message=message, version=EVENTS_VERSION)


def _told(reading: Reading, cells: Sequence[str]) -> str:
    moved = [
        f"{printable(each.name)} ({each.outside:.0%} out of range"
        + (")" if each.shift is None else f", mean {each.shift:+.1f} sd)")
        for each in reading.signals[:3]
    ]
    details = {"Moved most": moved, "Radio types most affected": reading.radio_types[:2], "Cells most affected": cells}
    why = " and ".join(_REASON_TEXTS[reason] for reason in reading.reasons)
    named = (f"{title}: {', '.join(names)}." for title, names in details.items() if names)
    return " ".join([f"drift alarm: the model no longer fits this feed, as {why}.", *named])
