"""Splits that keep runs whole: neighbouring samples are too alike to test each other."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from throughput_core.fields import DATES_FROM_S
from throughput_core.grouping import places_within
from throughput_core.jit import Array

TEST_SHARE = 0.3
FOLDS = 3
_FEWEST_RUNS = 5
_ENOUGH_UNITS = 10
_BLOCK_SAMPLES, _LATER_BLOCKS = 60, 40


@dataclass(frozen=True)
class Split:
    """Masks over the samples."""

    kind: Literal["runs", "ends", "later"]
    is_test: Array
    folds: list[tuple[Array, Array]]  # What to fit and what to score, both within the training part.
    units: Array  # What is resampled to get an uncertainty: runs, or blocks where runs are too few.

    @property
    def description(self) -> str:
        if self.kind == "later":
            return f"the last {TEST_SHARE:.0%} of the recording (its UEs are concurrent)"
        if self.kind == "ends":
            return f"the last {TEST_SHARE:.0%} of each run (too few runs to hold out whole ones)"
        held, total = len(np.unique(self.units[self.is_test])), int(self.units.max()) + 1
        return f"{held} of {total} runs"


def are_concurrent(runs: Array, times: Array) -> bool:
    """Whether most runs share their time with others. Clocks that count from each run's start only look so."""
    spans = pd.Series(times).groupby(runs).agg(["min", "max"]).sort_values("min")
    alone = (spans["max"] - np.fmax(spans["min"], spans["max"].cummax().shift())).clip(lower=0).sum()
    is_one_clock = times.min() > DATES_FROM_S or np.count_nonzero(np.diff(runs)) > len(runs) / 4
    return bool(is_one_clock and (spans["max"] - spans["min"]).sum() > 2 * alone)


def split(runs: Array, seed: int, times: Array | None = None) -> Split:
    """UEs that were measured at once share their cells' load and their day, so only later samples can test them."""
    if times is not None and are_concurrent(runs, times):
        progress = np.searchsorted(np.sort(times), times) / len(times)
        return _by_progress("later", progress, (progress * _LATER_BLOCKS).astype(np.int64))
    sizes = np.bincount(runs)
    order = np.random.default_rng(seed).permutation(len(sizes))
    wanted, held = TEST_SHARE * len(runs), 0
    is_held = np.zeros(len(sizes), np.bool_)
    for run, size in zip(order.tolist(), sizes[order].tolist(), strict=True):
        if held + size / 2 <= wanted:
            is_held[run] = True
            held += size

    # The longest first, each to the smallest fold so far.
    fold_of, fold_sizes = np.full(len(sizes), -1), [0] * FOLDS
    for run in order[np.argsort(-sizes[order], kind="stable")].tolist():
        if not is_held[run]:
            fold_of[run] = fold = fold_sizes.index(min(fold_sizes))
            fold_sizes[fold] += int(sizes[run])

    if len(sizes) < _FEWEST_RUNS or held < wanted / 2 or min(fold_sizes) < 0.05 * len(runs):
        return _by_time(runs, sizes)
    is_test, folds = is_held[runs], fold_of[runs]
    return Split("runs", is_test, [(~is_test & (folds != k), folds == k) for k in range(FOLDS)], runs)


def place_in_run(runs: Array) -> Array:
    """
    >>> place_in_run(np.array([0, 1, 0, 1, 1])).tolist()
    [0, 0, 1, 1, 2]
    """
    places = np.empty(len(runs), np.int64)
    places[np.argsort(runs, kind="stable")] = places_within(np.bincount(runs))
    return places


def _by_time(runs: Array, sizes: Array) -> Split:
    places = place_in_run(runs)
    block = min(_BLOCK_SAMPLES, max(len(runs) // 20, 1))
    _, units = np.unique(runs.astype(np.int64) * len(runs) + places // block, return_inverse=True)
    return _by_progress("ends", places / sizes[runs], units)


def _by_progress(kind: Literal["ends", "later"], progress: Array, units: Array) -> Split:
    """Each fold is scored on what follows the samples that it was fitted to."""
    edges = np.linspace(0.4, 1, FOLDS + 1) * (1 - TEST_SHARE)
    folds = [(progress < edges[k], (progress >= edges[k]) & (progress < edges[k + 1])) for k in range(FOLDS)]
    return Split(kind, progress >= edges[-1], folds, units)


def at_most(rows: Array, limit: int, seed: int) -> Array:
    """A seeded random choice of `rows`, in their order. Every nth row would not do, as series take turns."""
    return rows if len(rows) <= limit else np.sort(np.random.default_rng(seed).choice(rows, limit, replace=False))


def ratio_interval(numerator: Array, denominator: Array, units: Array) -> tuple[float, float] | None:
    """A 95% interval for the ratio of two sums, from resampling whole units.

    A few units can agree by chance, so their interval is widened to hold that of blocks within them.
    """
    distinct, index = np.unique(units, return_inverse=True)
    intervals = [_resampled(numerator, denominator, index)]
    if len(distinct) < _ENOUGH_UNITS:
        blocks = place_in_run(index) // _BLOCK_SAMPLES * len(distinct) + index
        intervals.append(_resampled(numerator, denominator, blocks))
    ends = [end for interval in intervals if interval for end in interval]
    return (min(ends), max(ends)) if ends else None


def _resampled(numerator: Array, denominator: Array, units: Array) -> tuple[float, float] | None:
    _, index = np.unique(units, return_inverse=True)
    index %= 2000  # Pooling keeps a fleet's many runs affordable.
    above, below = np.bincount(index, numerator), np.bincount(index, denominator)
    draws = np.random.default_rng(0).integers(len(above), size=(2000, len(above)))
    above, below = above[draws].sum(axis=1), below[draws].sum(axis=1)
    if draws.shape[1] < 2 or not below.any():
        return None
    low, high = np.quantile(above[below > 0] / below[below > 0], [0.025, 0.975])
    return float(low), float(high)
