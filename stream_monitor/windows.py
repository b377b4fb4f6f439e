"""Errors summed over rolling windows of feed time, and since the start.

Sums are kept for each second and added up when read. Nothing is ever subtracted, so a spike leaves
no trace once it is out of the window, and a sample costs the same however long the window is.
"""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from stream_monitor.scorer import LAST_ROW, LOWER_ROW, RADIO_NAMES, RIVER_ROW, UPPER_ROW, Scores
from throughput_core.accuracy import LAST_VALUE, PREDICTORS, Figures, Sums, ratio
from throughput_core.errors import UserError, printable
from throughput_core.fields import ACTIVE
from throughput_core.jit import Array, kernel
from throughput_core.samples import numbers

MAX_WINDOWS = 8
_BUCKETS = 3600  # A longer window has buckets wider than a second.
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}

# A sample counts in its radio type's group, and in those of these that apply to it.
_RIVER, _IDLE, _ACTIVE, _AFTER_IDLE, _AFTER_ACTIVE, _GROUPS = range(len(RADIO_NAMES), len(RADIO_NAMES) + 6)

# A group's sums. From _SCORED on, they are of the samples that have a last value.
_SAMPLES, _THROUGHPUT, _ZEROS, _SCORED, _MEASURED, _SQUARED, _COVERED, _WIDTH, _ERRORS = range(9)
_SUMS = _ERRORS + 3 * len(PREDICTORS)
_HIGHEST, _NEGATED_LOWEST, _COLUMNS = range(_SUMS, _SUMS + 3)


def parse_windows(names: Iterable[str]) -> dict[str, int]:
    """
    >>> parse_windows(["90s", "1h"])
    {'90s': 90, '1h': 3600}
    """
    windows = {}
    for name in names:
        if not (match := re.fullmatch(r"([1-9]\d{0,5})([smhd])", name)):
            raise UserError(f"--window takes a length such as 30s, 5m or 1h, not '{printable(name)}'")
        windows[name] = int(match[1]) * _SECONDS[match[2]]
    if len(windows) > MAX_WINDOWS:
        raise UserError(f"--window: at most {MAX_WINDOWS} windows")
    return windows


@dataclass(frozen=True)
class Group:
    """Some samples, summed. Figures that are undefined for them are None."""

    _sums: Array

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
    def width_mbps(self) -> float | None:
        return None if math.isnan(self._sums[_WIDTH]) else ratio(self._sums[_WIDTH], self.scored)

    def sums(self, predictor: str) -> Sums:
        at = _ERRORS + 3 * PREDICTORS.index(predictor)
        spread = self._sums[_HIGHEST] + self._sums[_NEGATED_LOWEST]
        return Sums._make([*self._sums[_SCORED : _SQUARED + 1], spread, *self._sums[at : at + 3]])

    def figures(self, predictor: str) -> Figures | None:
        return Figures.from_sums(self.sums(predictor)) if self.scored else None

    def skill(self, predictor: str) -> float | None:
        own, baseline = self.figures(predictor), self.figures(LAST_VALUE)
        return own.skill(baseline) if own and baseline else None


def _merged(rows: Array) -> Array:
    return np.concatenate([rows[..., :_SUMS].sum(axis=0), rows[..., _SUMS:].max(axis=0, initial=-np.inf)], axis=-1)


class Summary:
    """One window, or the whole run."""

    def __init__(self, groups: Array) -> None:
        self.all = Group(_merged(groups[:_RIVER]))
        self.river = Group(groups[_RIVER])
        self.by_radio = {name: Group(groups[at]) for at, name in enumerate(RADIO_NAMES)}
        self.by_activity = {"true": Group(groups[_ACTIVE]), "false": Group(groups[_IDLE])}
        self.by_previous_activity = {"true": Group(groups[_AFTER_ACTIVE]), "false": Group(groups[_AFTER_IDLE])}

    def scopes(self, predictors: tuple[str, ...]) -> list[tuple[str, Group, tuple[str, ...]]]:
        """Each scope, and the predictors that scored all of its samples."""
        everywhere = tuple(name for name in predictors if name != PREDICTORS[RIVER_ROW])
        return [("all", self.all, everywhere)] + [("river", self.river, predictors)] * (everywhere != predictors)


class Windows:
    def __init__(self, lengths: Mapping[str, int]) -> None:
        self.lengths = lengths
        self._ring_of = {name: math.ceil(seconds / _BUCKETS) for name, seconds in lengths.items()}
        self._widths = np.array(sorted(set(self._ring_of.values())), np.float64)
        self._rings = np.zeros((len(self._widths), _BUCKETS, _GROUPS, _COLUMNS))
        self._stamps = np.zeros((len(self._widths), _BUCKETS), np.int64)  # Which bucket of time each holds.
        self._totals = np.zeros((_GROUPS, _COLUMNS))
        self._totals[:, _SUMS:] = -np.inf
        self._now = 0.0
        self.clear()

    def clear(self) -> None:
        self._stamps[:] = np.iinfo(np.int64).min

    def record(self, scores: Scores) -> None:
        active = numbers(scores.samples, ACTIVE)
        state = self._rings, self._stamps, self._widths, self._totals
        _record(*state, scores.now, scores.measured, scores.radios, active, scores.features.follows_active, scores.mbps)
        self._now = float(scores.now[-1])

    def read(self, name: str) -> Summary:
        width = self._ring_of[name]
        ring = int(np.searchsorted(self._widths, width))
        is_inside = self._stamps[ring] > self._now // width - math.ceil(self.lengths[name] / width)
        return Summary(_merged(self._rings[ring][is_inside]))

    def totals(self) -> Summary:
        return Summary(self._totals.copy())


@kernel
def _record(
    rings: Array,
    stamps: Array,
    widths: Array,
    totals: Array,
    now: Array,
    measured: Array,
    radios: Array,
    active: Array,
    follows_active: Array,
    mbps: Array,
) -> None:
    # Each second is summed once, then merged into every ring and the totals.
    second = np.zeros((_GROUPS, _COLUMNS))
    second[:, _SUMS:] = -np.inf
    sample = np.zeros(_SUMS)
    for i, y in enumerate(measured):
        is_scored = not math.isnan(mbps[LAST_ROW, i])
        sample[_SAMPLES], sample[_THROUGHPUT], sample[_ZEROS] = 1, y, y == 0
        if is_scored:
            sample[_SCORED], sample[_MEASURED], sample[_SQUARED] = 1, y, y * y
            sample[_COVERED] = mbps[LOWER_ROW, i] <= y <= mbps[UPPER_ROW, i]
            sample[_WIDTH] = mbps[UPPER_ROW, i] - mbps[LOWER_ROW, i]
            for row in range(len(PREDICTORS)):
                error, at = mbps[row, i] - y, _ERRORS + 3 * row
                sample[at], sample[at + 1], sample[at + 2] = error, abs(error), error * error
        else:
            sample[_SCORED:] = 0
        river = _GROUPS if math.isnan(mbps[RIVER_ROW, i]) else _RIVER
        activity = _GROUPS if math.isnan(active[i]) else _ACTIVE if active[i] else _IDLE
        for group in (np.int64(radios[i]), river, activity, _AFTER_ACTIVE if follows_active[i] else _AFTER_IDLE):
            if group < _GROUPS:
                for column in range(_SUMS):
                    second[group, column] += sample[column]
                if is_scored:
                    second[group, _HIGHEST] = max(second[group, _HIGHEST], y)
                    second[group, _NEGATED_LOWEST] = max(second[group, _NEGATED_LOWEST], -y)

        if i + 1 == len(now) or int(now[i + 1]) != int(now[i]):
            for ring, width in enumerate(widths):
                stamp = int(now[i] / width)
                bucket = rings[ring, stamp % _BUCKETS]
                if stamps[ring, stamp % _BUCKETS] != stamp:
                    stamps[ring, stamp % _BUCKETS] = stamp
                    _empty(bucket)
                _merge(second, bucket)
            _merge(second, totals)
            _empty(second)


@kernel
def _empty(groups: Array) -> None:
    for group in range(_GROUPS):
        if groups[group, _SAMPLES] or groups[group, _HIGHEST] == 0:
            for column in range(_COLUMNS):
                groups[group, column] = 0.0 if column < _SUMS else -np.inf


@kernel
def _merge(source: Array, target: Array) -> None:
    for group in range(_GROUPS):
        if source[group, _SAMPLES]:
            for column in range(_SUMS):
                target[group, column] += source[group, column]
            for column in range(_SUMS, _COLUMNS):
                target[group, column] = max(target[group, column], source[group, column])
