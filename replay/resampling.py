"""Averages each series over periods of a fixed length."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from throughput_core.cadence import Cadence
from throughput_core.clock import FeedClock
from throughput_core.fields import TIME
from throughput_core.jit import Array
from throughput_core.samples import Samples, concatenate, floats, numbers, series_keys, with_column
from throughput_core.state.stored import Parts, Stored

# Columns of an open period, under names that no log has.
_OWN = _WEIGHT, _HEARD, _COUNT, _SINCE = "\0weight of ", "\0heard", "\0count", "\0since"
_SILENCE_S = 900.0
_OPEN_AHEAD = 2  # A stray late sample leaves this many later periods open.


class Resampler(Stored):
    """A period's sample has the period's start for its time, the mean of each number, and its last text.

    It is given out once a later period of its series has begun, or the series has fallen silent.

    >>> resampler = Resampler(10)
    >>> resampler.add(pa.record_batch({"ue_id": ["a"] * 3, "time": [3.0, 8, 12], "throughput_mbps": [1.0, 2, 9]}))
    >>> resampler.closed().to_pydict()
    {'ue_id': ['a'], 'time': [0.0], 'throughput_mbps': [1.5]}
    """

    def __init__(self, length_s: float) -> None:
        self._length_s, self._cadence, self._clock = length_s, Cadence.of(length_s), FeedClock()
        self._open: list[Samples] = []  # A row for each open period, then the samples added since.
        self._periods = self._added = 0

    @property
    def is_due(self) -> bool:
        """Whether enough has been added to be worth a pass over the open periods."""
        return 4 * self._added >= max(self._periods, 1)

    def add(self, samples: Samples, is_in_order: bool = True, offsets: Array | None = None) -> None:
        """Samples that are not in the feed's order say nothing of who has fallen silent."""
        times = numbers(samples, TIME)
        heard = np.full(len(times), self._clock.elapsed)
        if is_in_order:
            heard = self._clock.advance(times, series_keys(samples), self._cadence).elapsed
        starts = np.round(np.floor(np.round(times / self._length_s, 6)) * self._length_s, 3)
        weights = {_WEIGHT + name: 1.0 - np.isnan(numbers(samples, name)) for name in _averaged(samples)}
        samples = with_column(samples, TIME, starts)
        own = {
            _HEARD: heard,
            _COUNT: np.ones(len(times)),
            _SINCE: np.zeros(len(times), int) if offsets is None else offsets,
        }
        self._open.append(
            pa.record_batch(dict(zip(samples.schema.names, samples.columns, strict=True)) | weights | own)
        )
        self._added += len(samples)

    def closed(self, is_end: bool = False) -> Samples | None:
        """Take out the periods that are over, in the order of their last samples."""
        if not (self._added or (is_end and self._periods)):
            return None
        periods = _merged(concatenate(self._open))
        is_over = np.ones(len(periods), np.bool_) if is_end else self._is_over(periods)
        self._keep(periods.filter(~is_over))
        own = [name for name in periods.schema.names if not name.startswith(_OWN)]
        return periods.select(own).filter(is_over) if is_over.any() else None

    def open_since(self, column: str, value: int) -> int | None:
        """The first offset that is in a period still open, among the samples with this value."""
        offsets = [np.asarray(rows[_SINCE])[np.asarray(rows[column]) == value] for rows in self._open]
        return min((int(each.min()) for each in offsets if len(each)), default=None)

    def forget(self, column: str, value: int) -> None:
        """Drop what is open of the samples with this value, as they will be added again or elsewhere."""
        self._open = [rows.filter(np.asarray(rows[column]) != value) for rows in self._open]

    def _is_over(self, periods: Samples) -> Array:
        starts = numbers(periods, TIME)
        order = np.argsort(series := series_keys(periods), kind="stable")
        ends = np.searchsorted(series[order], series, "right")
        last, places = order[ends - 1], np.argsort(order)  # The period that its series was last heard in.
        ahead = np.round((starts - starts[last]) / self._length_s)
        # One sample in a distant period may be a stray, so it takes a second there, or one more elsewhere.
        has_moved = (numbers(periods, _COUNT)[last] > 1) | (ends - places > 2)
        is_silent = self._clock.elapsed - numbers(periods, _HEARD) > max(_SILENCE_S, 2 * self._length_s)
        is_over: Array = (ahead == -1) | (has_moved & ((ahead < 0) | (ahead > _OPEN_AHEAD))) | is_silent
        return is_over

    def _keep(self, periods: Samples) -> None:
        self._open, self._periods, self._added = [periods], len(periods), 0

    def snapshot(self) -> dict[str, Array]:
        if not self._open:
            return {}
        rows, stream = concatenate(self._open), pa.BufferOutputStream()
        with pa.ipc.new_stream(stream, rows.schema) as writer:
            writer.write_batch(rows)
        own = {"open": np.frombuffer(stream.getvalue(), np.uint8), "length": np.array([self._length_s])}
        return own | Parts({"clock": self._clock}).snapshot()

    def restore(self, arrays: Mapping[str, Array], is_same_model: bool = True) -> None:
        if "open" in arrays and arrays["length"][0] == self._length_s:
            Parts({"clock": self._clock}).restore(arrays)
            self._keep(pa.ipc.open_stream(arrays["open"].tobytes()).read_next_batch())


def _averaged(rows: Samples) -> list[str]:
    return [
        field.name
        for field in rows.schema
        if pa.types.is_floating(field.type) and field.name != TIME and not field.name.startswith(_OWN)
    ]


def _merged(rows: Samples) -> Samples:
    """One row for each series and period, in the order of their last rows."""
    if not len(rows):
        return rows
    series, starts = series_keys(rows), numbers(rows, TIME)
    order = np.lexsort((starts, series))
    firsts = np.flatnonzero(np.r_[True, (np.diff(series[order]) != 0) | (np.diff(starts[order]) != 0)])
    lasts = order[np.r_[firsts[1:], len(order)] - 1]

    def summed(values: Array) -> Array:
        sums: Array = np.add.reduceat(np.nan_to_num(values)[order], firsts)
        return sums

    merged = with_column(rows.take(lasts), _COUNT, summed(numbers(rows, _COUNT)))
    merged = with_column(merged, _SINCE, pa.array(np.minimum.reduceat(np.asarray(rows[_SINCE])[order], firsts)))
    for field in rows.schema:
        column = rows[field.name]
        if field.name in _averaged(rows):
            weights = summed(weight := numbers(rows, _WEIGHT + field.name))
            means = np.divide(summed(floats(column) * weight), weights, np.full(len(lasts), np.nan), where=weights > 0)
            merged = with_column(with_column(merged, field.name, means), _WEIGHT + field.name, weights)
        elif pa.types.is_boolean(field.type):  # Active if it was at all.
            is_unknown = summed(np.asarray(column.is_valid(), float)) == 0
            merged = with_column(merged, field.name, pa.array(summed(floats(column)) > 0, mask=is_unknown))
        elif pa.types.is_string(field.type) and column.null_count:
            known = np.maximum.reduceat(np.where(np.asarray(column.is_valid())[order], order, -1), firsts)
            merged = with_column(merged, field.name, column.take(np.where(known < 0, lasts, known)))
    return merged.take(np.argsort(lasts))
