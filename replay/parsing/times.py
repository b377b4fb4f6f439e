"""Reads a time column into seconds since 1970. A time without a zone is UTC."""

import re
import warnings
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from replay.parsing.values import is_text, numbers_from_text, trimmed
from throughput_core.errors import UserError, printable, setting
from throughput_core.jit import Array
from throughput_core.samples import floats

MOST_SECONDS = 1e11  # Since 1970. A larger count is of milliseconds or less.
_DAY_S = 86_400
_GNETTRACK = r"^(\d{4})\.(\d\d)\.(\d\d)[_ ](\d\d)\.(\d\d)\.(\d\d)"
_DAY_OR_MONTH = r"^(?P<first>\d{1,2})[-./](?P<second>\d{1,2})[-./]\d{2}"
# Times without a date: what completes them, and after how many seconds they repeat.
_UNDATED = {
    r"^(\d{1,2}:\d\d(:\d\d([.,]\d+)?)?( ?[aApP][mM])?)$": ("1970-01-01 ", _DAY_S),
    r"^(\d\d:\d\d[.,]\d+)$": ("1970-01-01 00:", 3600),  # What Excel leaves of a time with milliseconds.
}
_NAMES_SECONDS = r"(?i)seq|[^a-z]s\W*$|sec|of.?day"
_SPREADSHEET_EPOCH_DAYS = 25_569
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class TimeReader:
    """Remembers what a file's first values proved about its spelling.

    `time_format` is a strptime pattern, or the unit of a count: s, ms, us, ns or a spreadsheet's days.

    >>> TimeReader().seconds(pa.array(["1970-01-01T01:00:30+01:00", "1710408600500", "soon"])).tolist()
    [30.0, 1710408600.5, nan]
    """

    def __init__(self, time_format: str | None = None, scale: float = 1.0, is_log: bool = True, name: str = "") -> None:
        self._unit = time_format if time_format in (*_PER_SECOND, "days") else None
        self._format, self._scale, self._name = None if self._unit else time_format, scale, name
        self._day_first: bool | None = None
        self._is_log = is_log  # In a live feed, one message proves nothing about the next.
        self._counts_days: bool | None = None if is_log and scale == 1 else False
        self._is_unit_plain = not is_log or scale != 1 or bool(re.search(_NAMES_SECONDS, name))
        self._latest: list[float] = []
        self.is_numeric = False

    def seconds(self, column: pa.Array, decimal: str = ".") -> Array:
        """NaN where a value is missing or is no time."""
        if pa.types.is_timestamp(column.type):
            return _from_stamps(column)
        if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
            column = column.cast(pa.string() if self._format else pa.float64(), safe=False)
            if not self._format:
                return self._from_numbers(floats(column))
        column = column if is_text(column) else column.cast(pa.string())
        if self._format:
            return _parsed(trimmed(column), self._format)
        with suppress(pa.ArrowInvalid):
            return _from_iso(column)
        numbers, is_other = numbers_from_text(column, decimal)
        self.is_numeric = not pc.any(is_other).as_py()
        seconds = self._from_numbers(floats(numbers))
        if not self.is_numeric:
            seconds[np.asarray(is_other)] = self._from_dates(trimmed(column.filter(is_other)))
        return seconds

    def _from_numbers(self, values: Array) -> Array:
        if self._counts_days is None and not self._unit:
            self._counts_days = _are_day_numbers(np.unique(values[np.isfinite(values)]), self._name)
        if not (self._is_unit_plain or self._unit or self._counts_days):
            self._is_unit_plain = _refuse_milliseconds(values[np.isfinite(values)], self._name)
        if self._counts_days or self._unit == "days":
            values = np.round((values - _SPREADSHEET_EPOCH_DAYS) * _DAY_S, 3)
        elif self._unit:
            values = values / _PER_SECOND[self._unit]
        if self._unit:
            return np.where(np.abs(values) < MOST_SECONDS, values, np.nan)
        seconds: Array = values * self._scale
        if (is_compact := (seconds > 1.99e13) & (seconds < 2.1e13)).any():  # 20240314093000
            digits = pa.array(seconds[is_compact].astype(np.int64)).cast(pa.string())
            seconds[is_compact] = _parsed(digits, "%Y%m%d%H%M%S")
        for _ in ("ms", "µs", "ns"):
            if not (is_finer := np.abs(seconds) >= MOST_SECONDS).any():
                return seconds
            seconds[is_finer] /= 1000
        return np.where(np.abs(seconds) < MOST_SECONDS, seconds, np.nan)

    def _from_dates(self, text: pa.Array) -> Array:
        text = pc.replace_substring_regex(text, _GNETTRACK, r"\1-\2-\3 \4:\5:\6")
        period = None
        for pattern, (prefix, seconds_long) in _UNDATED.items():
            if pc.any(pc.match_substring_regex(text, pattern)).as_py():
                text, period = pc.replace_substring_regex(text, pattern, prefix + r"\1"), seconds_long
        text = pc.replace_substring_regex(text, r"(:\d\d),(\d)", r"\1.\2")
        seconds = _parsed(text, "ISO8601")
        # What remains must hold a date: the general parser would fill a gap with today's.
        is_dated = np.asarray(pc.match_substring_regex(text, r"^.{0,12}\d+\D+\d+\D+\d.{0,40}$"))
        could_swap = np.asarray(pc.match_substring_regex(text, _DAY_OR_MONTH))
        for swaps in (False, True) if self._is_log else (False,):
            if (rest := np.isnan(seconds) & is_dated & (could_swap == swaps)).any():
                dates = text.filter(rest)
                seconds[rest] = _guessed(dates, day_first=swaps and self._is_day_first(dates))
        return self._unwrapped(seconds, period) if period and self._is_log else seconds

    def _unwrapped(self, seconds: Array, period: int) -> Array:
        """Let a time without a date run on past midnight."""
        if (known := ~np.isnan(seconds)).any():
            seconds[known] = np.unwrap([*self._latest, *seconds[known]], period=period)[len(self._latest) :]
            self._latest = [seconds[known][-1]]
        return seconds

    def _is_day_first(self, dates: pa.Array) -> bool:
        if self._day_first is None:
            parts = pc.extract_regex(dates, _DAY_OR_MONTH)
            first, second = floats(parts.field("first")), floats(parts.field("second"))
            if (first > 12).any() != (second > 12).any():
                self._day_first = bool((first > 12).any())
            elif (first != second).any():
                example = dates[int(np.argmax(first != second))].as_py()
                mark = re.findall("[-./]", example)[0]
                raise UserError(
                    f"in '{printable(example)}' day and month could be swapped: add "
                    + " or ".join(setting("time_format", f"%{a}{mark}%{b}{mark}%Y %H:%M:%S") for a, b in ("dm", "md"))
                )
        return bool(self._day_first)


def _refuse_milliseconds(counts: Array, name: str) -> bool:
    """A count since some start, in steps that are too long or too odd for seconds. Says whether that is settled."""
    steps = np.diff(np.unique(counts))
    if len(steps) < 2:
        return False
    step = float(np.median(steps))
    if np.abs(counts).max() < 6e8 and step >= 50 and (step % 30 or step % 500 == 0):
        raise UserError(
            f"'{printable(name)}' goes up by {step:g}, which could be milliseconds: "
            f"add {setting('time_format', 'ms')} or {setting('time_format', 's')}"
        )
    return True


def _are_day_numbers(distinct: Array, name: str) -> bool | None:
    """Tell a spreadsheet's dates from seconds since midnight, which span the same numbers. None if it is too early.

    >>> [_are_day_numbers(45_365 + np.arange(9) * step, "time") for step in (1 / 96, 0.25, 0.01, 1)]
    [True, False, False, False]
    """
    if not len(distinct):
        return None
    if distinct[0] < 36_000 or distinct[-1] > 80_000 or re.search(_NAMES_SECONDS, name):
        return False
    if re.fullmatch(r"(?i)date(.?time)?|day", name):
        return True

    def are_multiples(values: Array, unit: float, slack: float) -> bool:
        return bool(np.mean(np.abs(values - np.round(values / unit) * unit) <= slack) >= 0.9)

    # As days they would fall on whole seconds, or near whole minutes once a spreadsheet has rounded them.
    is_in_ms = are_multiples(distinct, 1e-3, 1e-9)
    is_on_the_clock = are_multiples(distinct * _DAY_S, 1, 0.05) or are_multiples(distinct * _DAY_S, 60, 4.4)
    if len(distinct) == 1:
        return (is_on_the_clock and not is_in_ms) or None
    steps = np.diff(distinct)
    if (step := np.median(steps)) < 9e-4:  # No log has a thousand samples a second.
        return True
    if is_on_the_clock and not is_in_ms and (step < 0.049 or len(distinct) > 4):  # A few could be so by chance.
        return True
    if step >= 0.049 or (is_in_ms and np.ptp(steps) < 1e-9):
        return False
    raise UserError(
        f"the time {distinct[0]} could be a spreadsheet's date or a count of seconds: "
        f"add {setting('time_format', 'days')} or {setting('time_format', 's')}"
    )


def _from_stamps(stamps: pa.Array) -> Array:
    microseconds = stamps.cast(pa.timestamp("us", stamps.type.tz), safe=False).cast(pa.int64())
    return floats(microseconds.cast(pa.float64(), safe=False)) / 1e6


def _from_iso(text: pa.Array) -> Array:
    """The fast way, for a column that is ISO 8601 or G-NetTrack's spelling throughout."""
    first = (len(text) and text[0].as_py()) or ""
    if re.match(_GNETTRACK + "$", first):
        for at, mark in ((4, "-"), (7, "-"), (10, " "), (13, ":"), (16, ":")):
            text = pc.binary_replace_slice(text, at, at + 1, mark)
    elif not re.match(r"\d{4}-", first):
        raise pa.ArrowInvalid("not ISO 8601")  # Arrow is slow to fail on every row.
    has_zone = re.search(r":.*(Z|[-+][\d:]+)$", first)
    return _from_stamps(text.cast(pa.timestamp("us", "UTC" if has_zone else None)))


def _guessed(dates: pa.Array, day_first: bool) -> Array:
    from pandas.tseries.api import guess_datetime_format

    with warnings.catch_warnings(action="ignore"):
        seconds = _parsed(dates, guess_datetime_format(dates[0].as_py(), day_first) or "mixed", day_first)
        if (rest := np.isnan(seconds)).any():
            seconds[rest] = _parsed(dates.filter(rest), "mixed", day_first)
    return seconds


def _parsed(text: pa.Array, time_format: str, day_first: bool = False) -> Array:
    import pandas as pd

    try:
        stamps = pd.to_datetime(text.to_pandas(), format=time_format, dayfirst=day_first, utc=True, errors="coerce")
    except (ValueError, re.error) as error:
        raise UserError(f"{setting('time_format', printable(time_format))}: {error}") from error
    return _from_stamps(pa.array(stamps))
