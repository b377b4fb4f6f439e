"""The feed's cadence, and every length of time that follows from it."""

import re
from datetime import UTC, datetime
from typing import NamedTuple

from throughput_core.errors import UserError, printable, setting

SLOW_FROM_S = 60.0  # A feed with such steps is of counters more often than of phones.
OFF_CADENCE = 3.0  # Steps that differ by this factor are of another kind of feed.
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}
_WINDOWS = ("1m", "5m", "1h", "6h", "1d", "7d", "30d")


def parse_length(text: str, name: str) -> float:
    """Seconds. `name` is the setting that it was given for.

    >>> parse_length("250ms", "cadence"), parse_length("1.5h", "cadence")
    (0.25, 5400.0)
    """
    match = re.fullmatch(rf"(\d{{1,6}}(?:\.\d{{1,3}})?) ?({'|'.join(_SECONDS)})", str(text))
    if not match or (seconds := round(float(match[1]) * _SECONDS[match[2]], 3)) <= 0:
        raise UserError(f"{setting(name)} takes a length such as 250ms, 30s, 5m or 1h, not '{printable(str(text))}'")
    return float(seconds)


def parse_time(text: str, name: str, others: str = "") -> float:
    """Epoch seconds. A time without a zone is in UTC. `others` names what else the setting takes.

    >>> parse_time("1970-01-02", "since"), parse_time("90", "since")
    (86400.0, 90.0)
    """
    try:
        is_number = re.fullmatch(r"\d+(\.\d*)?", text := str(text))
        time = datetime.fromtimestamp(float(text), UTC) if is_number else datetime.fromisoformat(text)
    except (ValueError, OverflowError, OSError) as error:
        kinds = f"{others}epoch seconds or an ISO 8601 time"
        raise UserError(f"{setting(name)} takes {kinds}, not '{printable(text)}'") from error
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def spelled(seconds: float) -> str:
    """
    >>> [spelled(each) for each in (0.25, 1, 90, 960, 7200)]
    ['250ms', '1s', '90s', '16m', '2h']
    """
    unit = next((unit for unit in ("d", "h", "m") if seconds % _SECONDS[unit] == 0), "s" if seconds >= 1 else "ms")
    return f"{seconds / _SECONDS[unit]:g}{unit}"


class Cadence(NamedTuple):
    """Each length has a least value, which suits a sample a second or more, and grows with the step from there.

    >>> Cadence.of(900).expiry_s, Cadence.of(900).windows, Cadence.of(0.1).expiry_s
    (9000.0, ('1h', '6h', '1d'), 300.0)
    """

    step_s: float  # The median step between a series' distinct times.
    expiry_s: float  # A longer gap restarts a series' history.
    ahead_s: float  # One sample alone may move feed time this far.
    lateness_s: float  # The longest that late samples are waited for.
    drift_tick_s: float
    cell_period_s: float
    stale_after_s: float

    @classmethod
    def of(cls, step_s: float) -> "Cadence":
        step = float(step_s)
        return cls(
            step_s=step,
            expiry_s=max(300.0, 10 * step),
            ahead_s=max(10.0, 1.5 * step),
            lateness_s=max(900.0, 4 * step),
            drift_tick_s=max(10.0, step),
            cell_period_s=max(30.0, step),
            stale_after_s=max(60.0, 3 * step),
        )

    @property
    def windows(self) -> tuple[str, ...]:
        """The three shortest that hold four steps."""
        fitting = [name for name in _WINDOWS if parse_length(name, "window") >= 4 * self.step_s]
        return tuple(fitting[:3]) or _WINDOWS[-1:]

    @property
    def history_rule(self) -> str:
        return f"a UE's rows must be oldest first, and at most {self.expiry_s:,.0f} s apart"


EACH_SECOND = Cadence.of(1)
