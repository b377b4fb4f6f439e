"""Like with like: means over the strata that both sides have, and how much they move when a run is left out.

A *subject* is what gets a verdict: everything, a cell or a place. Its *strata* are its places, or what stands for them.
Arrays end in an axis for the two sides. To sum into one, a side of group `k` has the number `2 * k + side`.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from batch_trainer.studies.diff.drives import RUN, SIDE, WEIGHT
from throughput_core.fields import THROUGHPUT, TIME
from throughput_core.jit import Array

ENOUGH_UNITS = 3  # Runs or blocks, on each side.
_OUTAGE_MBPS = 1e-6  # Gives no throughput a logarithm.
_ROUNDING = 1e-7
_FULL_WEIGHT = 20  # Samples. A place that one side only grazed counts for less, on both sides.
_BLOCKS, _SHORTEST_BLOCK = 10, 60  # For a subject's side; and in distinct times.


class Uncertainty(NamedTuple):
    """Of the logarithm of each subject's ratio."""

    variance: Array
    freedom: Array  # Its degrees. 0 where the units are too few for a variance.
    has_runs: Array  # Whether the units are runs. Blocks cannot show how days differ.
    sensitivity: Array  # The variance that it would have if each pass of a stratum had a variance of 1.


class Matching:
    """`subjects` and `strata` label each of `rows`, with -1 for none. Results have a row for each subject."""

    def __init__(self, rows: pd.DataFrame, subjects: Array, strata: Array) -> None:
        known = np.flatnonzero((subjects >= 0) & (strata >= 0))
        self.subjects, subject = np.unique(subjects[known], return_inverse=True)
        stratum, self._subject_of = _pairs(subject, pd.factorize(strata[known])[0])
        half = 2 * stratum + rows[SIDE].to_numpy()[known]  # One side of one stratum.
        self._count, self._strata = len(self.subjects), len(self._subject_of)
        weights = np.bincount(half, rows[WEIGHT].to_numpy()[known], 2 * self._strata).reshape(-1, 2)
        self._shares = np.minimum(weights.min(axis=1), _FULL_WEIGHT)
        is_shared = self._shares[stratum] > 0
        self._table, self.rows, self._half = rows, known[is_shared], half[is_shared]
        self._weights = self._column(WEIGHT)
        self._subject_side = 2 * subject[is_shared] + self._half % 2

    def means(self, name: str) -> Array:
        """Before and after, over the strata where both sides have the column. NaN if there is none."""
        sums = self._sums(self._half, self._strata, name)
        _, weights = sums
        # With its weights for totals, each stratum has a mean of 1, and adds just its share.
        totals, shares = (self._by_subject(self._terms(each, slice(None))) for each in (sums, np.stack([weights] * 2)))
        means: Array = totals / np.where(shares > 0, shares, np.nan)
        return means

    def row_weights(self) -> Array:
        """What each of `self.rows` weighs in its side's mean."""
        weights: Array = (
            self._shares[self._half // 2] * self._weights / np.bincount(self._half, self._weights)[self._half]
        )
        return weights

    def samples(self) -> Array:
        return self._by_side(self._subject_side)

    def runs(self) -> Array:
        return self._by_side(_pairs(self._subject_side, self._column(RUN))[1])

    def uncertainty(self) -> Uncertainty:
        """From leaving out one run at a time, or one block where runs are few."""
        has_runs = self.runs().min(axis=1) >= ENOUGH_UNITS
        units = np.where(has_runs[self._subject_side // 2], self._column(RUN), self._blocks())
        counts = np.maximum(self._by_side(_pairs(self._subject_side, units)[1]), 1)
        variance, distinct = self._jackknife(units)
        welch = np.square((1 / counts).sum(axis=1)) / (1 / counts**2 / np.maximum(counts - 1, 1)).sum(axis=1)
        freedom = np.where(counts.min(axis=1) >= ENOUGH_UNITS, np.minimum(welch, distinct - 1), 0)
        return Uncertainty(variance, freedom, has_runs, self._sensitivity())

    def _jackknife(self, units: Array) -> tuple[Array, Array]:
        """Each subject's variance, and its number of units. A unit that both sides have is left out of both."""
        unit, subject_of_unit = _pairs(self._subject_side // 2, units)
        visit, stratum = _pairs(self._half // 2, unit)  # A visit is one unit's rows in one stratum.
        unit_of = np.empty(len(stratum), np.int64)
        unit_of[visit] = unit
        own, whole = self._sums(2 * visit + self._half % 2, len(stratum)), self._sums(self._half, self._strata)
        terms, rest = self._terms(whole, slice(None)), self._terms(whole[:, stratum] - own, stratum)
        losses = np.column_stack([np.bincount(unit_of, each) for each in (terms[stratum] - rest).T])
        sums = self._by_subject(terms)
        shifts = log_ratios(np.maximum(sums[subject_of_unit] - losses, 0)) - log_ratios(sums)[subject_of_unit]
        squares, counts = (np.bincount(subject_of_unit, each, self._count) for each in (np.square(shifts), None))
        return squares * (1 - 1 / np.maximum(counts, 1)), counts

    def _sensitivity(self) -> Array:
        visit, half = _pairs(self._half, self._column(RUN))
        weights, stratum = np.bincount(visit, self._weights), half // 2
        subject = self._subject_of[stratum]
        of_subject = self._shares[stratum] / self._by_subject(self._shares[:, np.newaxis])[subject, 0]
        return np.bincount(subject, np.square(of_subject * weights / np.bincount(half, weights)[half]), self._count)

    def _sums(self, halves: Array, count: int, name: str = THROUGHPUT) -> Array:
        """A column's weighted totals and their weights, each of shape (count, sides)."""
        values = self._column(name)
        weights = np.where(np.isnan(values), 0, self._weights)
        sums = [np.bincount(halves, each, 2 * count) for each in (weights * np.nan_to_num(values), weights)]
        return np.reshape(sums, (2, count, 2))

    def _terms(self, sums: Array, strata: Array | slice) -> Array:
        """What strata add to each side's sum: nothing, unless both sides have them."""
        totals, weights = sums
        shares = self._shares[strata] * (weights > _ROUNDING).all(axis=1)
        terms: Array = shares[:, np.newaxis] * totals / np.maximum(weights, _ROUNDING)
        return terms

    def _blocks(self) -> Array:
        """Numbers a subject's side in blocks of consecutive times."""
        is_new = (np.diff(self._column(TIME), prepend=np.nan) != 0) | (np.diff(self._column(RUN), prepend=-1) != 0)
        tick, side_of_tick = _pairs(self._subject_side, np.cumsum(is_new))
        ticks = np.bincount(side_of_tick, minlength=2 * self._count)
        blocks = np.clip(ticks // _SHORTEST_BLOCK, 1, _BLOCKS)
        side = self._subject_side
        numbers: Array = (tick - (np.cumsum(ticks) - ticks)[side]) * blocks[side] // ticks[side]
        return numbers

    def _column(self, name: str) -> Array:
        column: Array = self._table[name].to_numpy()[self.rows]
        return column

    def _by_subject(self, by_stratum: Array) -> Array:
        return np.column_stack([np.bincount(self._subject_of, each, self._count) for each in by_stratum.T])

    def _by_side(self, subject_sides: Array) -> Array:
        return np.bincount(subject_sides, minlength=2 * self._count).reshape(-1, 2)


def _pairs(first: Array, second: Array) -> tuple[Array, Array]:
    """Numbers the distinct pairs in their order. Gives each row's number, and each number's `first`."""
    width = int(second.max(initial=0)) + 1
    numbers, distinct = pd.factorize(first * width + second, sort=True)
    return numbers, distinct // width


def log_ratios(before_and_after: Array) -> Array:
    ratios: Array = np.diff(np.log(before_and_after + _OUTAGE_MBPS))[:, 0]
    return ratios
