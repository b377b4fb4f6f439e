"""One sample as a dict, turned into what the kernels take without the cost of an Arrow batch."""

import math
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from replay.parsing.columns import plan_for
from replay.parsing.convert import Converter, Raw
from replay.parsing.options import ReadOptions
from replay.parsing.tally import Tally
from replay.parsing.times import MOST_SECONDS, TimeReader
from replay.parsing.values import MISSING_MARKS
from throughput_core.errors import UserError, printable
from throughput_core.features.context import Context, Outcome
from throughput_core.features.inputs import Input, lagged_rows
from throughput_core.features.readings import TRACKED
from throughput_core.fields import ACTIVE, CELL, DIRECTION, FIELDS, LATITUDE, LONGITUDE, THROUGHPUT, TIME, UE
from throughput_core.jit import Array
from throughput_core.samples import NO_KEY, Samples, key_of, keys, numbers, series_keys

_NUMBERS = frozenset((float, int, np.float64, np.int64))
_MOST_KNOWN = 10_000
_ANONYMOUS = 1  # The key of a UE without a name.


class SingleSample:
    """A plain number in its range is taken as it is. Any other value goes through the readers' converter, once."""

    def __init__(self, inputs: Sequence[Input]) -> None:
        self._inputs, self._options = {each.name: each for each in inputs}, ReadOptions().for_inputs(inputs)
        self._ranges = list(map(_range_of, [*map(Input, (LATITUDE, LONGITUDE, *TRACKED)), *inputs]))
        self._value = lru_cache(_MOST_KNOWN)(self._read_value)
        self._key_of = lru_cache(_MOST_KNOWN)(_key_of)
        self._direction_bits = lru_cache(_MOST_KNOWN)(self._read_direction)
        self._times = TimeReader(is_log=False)
        # What is returned are views of these, and so valid only until the next call.
        self._keys, self._place, self._outcome = np.empty(2, np.uint64), np.empty(3), np.empty(2)
        self._rows = np.empty(len(TRACKED) + len(inputs), np.float32)
        series, cell = self._keys.reshape(-1, 1)
        readings, encoded = np.split(self._rows.reshape(-1, 1), [len(TRACKED)])
        time, latitude, longitude = _columns(self._place)
        self._context_view = Context(series, time, latitude, longitude, cell, readings, encoded, lagged_rows(inputs))
        self._outcome_view = Outcome(*_columns(self._outcome))

    def context(self, x: Mapping[Any, Any], next_time: Callable[[Array], float]) -> Context:
        """`next_time` gives, from the key of its series, the time of a sample that has none."""
        get, value_of = x.get, self._value
        self._keys[0] = self._series_key(x)
        self._keys[1] = self._key_of(get(CELL))
        latitude, longitude, *self._rows[:] = [
            value
            if type(value := get(name, math.nan)) in _NUMBERS and not (value < low or value > high)
            else value_of(name, value)
            for name, low, high in self._ranges
        ]
        time = next_time(self._context_view.series) if (given := get(TIME)) is None else self._seconds(given)
        self._place[:] = time, latitude, longitude
        return self._context_view

    def series(self, x: Mapping[Any, Any]) -> Array:
        return np.array([self._series_key(x)], np.uint64)

    def _series_key(self, x: Mapping[Any, Any]) -> int:
        return (self._key_of(x.get(UE)) or _ANONYMOUS) ^ self._direction_bits(x.get(DIRECTION))

    def outcome(self, x: Mapping[Any, Any], mbps: float) -> Outcome:
        self._outcome[0], self._outcome[1] = mbps, self._value(ACTIVE, x.get(ACTIVE))
        return self._outcome_view

    def _read_value(self, name: str, value: Any) -> float:
        if _is_missing(value):
            return math.nan
        sample = self._read(name, value)
        return float((self._inputs[name].encode(sample) if name in self._inputs else numbers(sample, name))[0])

    def _read_direction(self, value: Any) -> int:
        """What it changes in the key of a UE."""
        if _is_missing(value):
            return 0
        sample = self._read(DIRECTION, value)
        return int((series_keys(sample) ^ keys(sample[UE]))[0])

    def _read(self, name: str, value: Any) -> Samples:
        row = {UE: "a", TIME: "0", THROUGHPUT: "0", name: str(value)}
        converter = Converter(plan_for(list(row), self._options), self._options, Tally(), None)
        columns = {place: pa.array([text]) for place, text in enumerate(row.values())}
        return converter.convert(Raw(columns, np.zeros(1, np.int64))).samples

    def _seconds(self, time: Any) -> Any:
        if type(time) in _NUMBERS and abs(time) < MOST_SECONDS:
            return time
        if isinstance(time, datetime) and time is not pd.NaT:
            return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
        column = pa.array([float(time)] if type(time) in _NUMBERS else [str(time)])
        if math.isnan(seconds := self._times.seconds(column)[0]):
            raise UserError(f"'{printable(str(time))}' is no time: give epoch seconds, a datetime or ISO 8601")
        return seconds


def _is_missing(value: Any) -> bool:
    return value is None or value is pd.NA or value != value


def _key_of(name: Any) -> int:
    """Only whether two names are the same matters here."""
    if _is_missing(name):
        return NO_KEY
    text = f"{name:.0f}" if isinstance(name, float) and name.is_integer() else str(name).strip()
    return NO_KEY if text.lower() in MISSING_MARKS else key_of(text)


def _range_of(field: Input) -> tuple[str, float, float]:
    """Where its numbers need no conversion."""
    if field.vocabulary is not None:
        return field.name, math.inf, -math.inf
    known = FIELDS.get(field.name)
    return (field.name, known.low, known.high) if known else (field.name, -1e9, 1e9)


def _columns(values: Array) -> Array:
    view = values.reshape(-1, 1)
    view.flags.writeable = False  # As Arrow's are, so that each kernel is compiled once.
    return view
