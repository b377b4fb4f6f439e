"""Errors summed over some samples, split by group, and the figures that follow from the sums."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from throughput_core.accuracy import LAST_VALUE, Figures, Sums, ratio
from throughput_core.jit import Array, inline, kernel

NO_GROUP = -1

# A group's columns: two maxima, then sums. From _SCORED on they are of the samples that have a last value.
_COLUMN_NAMES = (
    *("highest", "negated_lowest", "samples", "throughput", "zeros"),
    *("scored", "measured", "squared", "covered", "under", "width"),
)
_HIGHEST, _NEGATED_LOWEST, _SAMPLES, _THROUGHPUT, _ZEROS = range(5)
_SCORED, _MEASURED, _SQUARED, _COVERED, _UNDER, _WIDTH, _FIRST_ERROR = range(5, len(_COLUMN_NAMES) + 1)
_ERROR_NAMES = ("error", "absolute_error", "squared_error")  # For each predictor.
_ERROR, _ABSOLUTE_ERROR, _SQUARED_ERROR = range(len(_ERROR_NAMES))


class Batch(NamedTuple):
    """Samples as `add_sample` takes them."""

    measured: Array
    last: Array
    lower: Array
    upper: Array
    predicted: Array  # A row for each predictor.
    groups: Array  # A row for each group that a sample may count in: its number, or NO_GROUP.


class Layout:
    """The groups, and the columns that some predictors need."""

    def __init__(self, groups: Sequence[str], predictors: Sequence[str]) -> None:
        self.groups, self.predictors = tuple(groups), tuple(predictors)
        self.columns = (*_COLUMN_NAMES, *(f"{name}.{error}" for name in self.predictors for error in _ERROR_NAMES))

    def empty(self) -> Array:
        groups = np.zeros((len(self.groups), len(self.columns)))
        clear(groups)
        return groups

    def rearranged(self, saved: Array, groups: Sequence[str], columns: Sequence[str]) -> Array:
        """Buckets that were saved with other predictors. Errors that they lack are unknown, and not 0."""
        buckets = np.tile(self.empty(), (len(saved), 1, 1))
        known = [at for at, name in enumerate(self.columns) if name in columns]
        for at, group in enumerate(self.groups):
            if group in groups:
                own = saved[:, groups.index(group)]
                buckets[own[:, columns.index("scored")] > 0, at] = np.nan
                buckets[:, at, known] = own[:, [columns.index(self.columns[k]) for k in known]]
        return buckets


@dataclass(frozen=True)
class Group:
    """Some samples, summed. Figures that are undefined for them are None."""

    _sums: Array
    _predictors: tuple[str, ...]

    @property
    def samples(self) -> int:
        return int(self._sums[_SAMPLES])

    @property
    def scored(self) -> int:
        return int(self._sums[_SCORED])

    @property
    def mean_mbps(self) -> float | None:
        return ratio(self._sums[_THROUGHPUT], self.samples)

    @property
    def zero_share(self) -> float | None:
        return ratio(self._sums[_ZEROS], self.samples)

    @property
    def coverage(self) -> float | None:
        return None if self.width_mbps is None else ratio(self._sums[_COVERED], self.scored)

    @property
    def share_under(self) -> float | None:
        """Of the samples, below the interval."""
        return None if self.width_mbps is None else ratio(self._sums[_UNDER], self.scored)

    @property
    def width_mbps(self) -> float | None:
        return None if math.isnan(self._sums[_WIDTH]) else ratio(self._sums[_WIDTH], self.scored)

    def sums(self, predictor: str) -> Sums:
        at = _FIRST_ERROR + len(_ERROR_NAMES) * self._predictors.index(predictor)
        spread = self._sums[_HIGHEST] + self._sums[_NEGATED_LOWEST]
        return Sums._make(
            [*self._sums[[_SCORED, _MEASURED, _SQUARED]], spread, *self._sums[at : at + len(_ERROR_NAMES)]]
        )

    def figures(self, predictor: str) -> Figures | None:
        sums = self.sums(predictor) if self.scored and predictor in self._predictors else None
        return Figures.from_sums(sums) if sums and not math.isnan(sums.error) else None

    def skill(self, predictor: str) -> float | None:
        own, baseline = self.figures(predictor), self.figures(LAST_VALUE)
        return own.skill(baseline) if own and baseline else None


def merged(rows: Array) -> Array:
    """The sums over the first axis."""
    maxima = rows[..., :_SAMPLES].max(axis=0, initial=-np.inf)
    return np.concatenate([maxima, rows[..., _SAMPLES:].sum(axis=0)], axis=-1)


@kernel
def clear(groups: Array) -> None:
    groups[:, :_SAMPLES], groups[:, _SAMPLES:] = -np.inf, 0


@inline
def add_sample(groups: Array, batch: Batch, i: int, sample: Array) -> None:
    """`sample` is room for one row."""
    y, is_scored = batch.measured[i], not math.isnan(batch.last[i])
    sample[_SAMPLES], sample[_THROUGHPUT], sample[_ZEROS] = 1, y, y == 0
    if is_scored:
        sample[_HIGHEST], sample[_NEGATED_LOWEST] = y, -y
        sample[_SCORED], sample[_MEASURED], sample[_SQUARED] = 1, y, y * y
        sample[_COVERED], sample[_WIDTH] = batch.lower[i] <= y <= batch.upper[i], batch.upper[i] - batch.lower[i]
        sample[_UNDER] = y < batch.lower[i]
        for row in range(len(batch.predicted)):
            error, at = batch.predicted[row, i] - y, _FIRST_ERROR + len(_ERROR_NAMES) * row
            sample[at + _ERROR], sample[at + _ABSOLUTE_ERROR], sample[at + _SQUARED_ERROR] = error, abs(error), error**2
    else:
        sample[:_SAMPLES], sample[_SCORED:] = -np.inf, 0
    for row in range(len(batch.groups)):
        if batch.groups[row, i] != NO_GROUP:
            _add_row(groups, batch.groups[row, i], sample)


@kernel
def add_groups(groups: Array, more: Array) -> None:
    for group in range(len(more)):
        if more[group, _SAMPLES]:
            _add_row(groups, group, more[group])


@inline
def _add_row(groups: Array, group: int, row: Array) -> None:
    for column in range(_SAMPLES):
        groups[group, column] = max(groups[group, column], row[column])
    for column in range(np.uint64(_SAMPLES), np.uint64(len(row))):
        groups[group, column] += row[column]
