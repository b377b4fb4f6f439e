"""The latest samples of as many whole series as fit."""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from stream_monitor.monitoring.cells.health import Fault
from stream_monitor.pipeline import Scores
from throughput_core.fields import CELL
from throughput_core.jit import Array
from throughput_core.samples import Samples, concatenate, keys, texts

MOST_SAMPLES = 200_000
_WANTED_STEPS = 1800  # A large fleet keeps fewer series, and no shorter ones.
_MOST_HALVINGS = 20


class Kept(NamedTuple):
    samples: Samples
    times: Array  # As they were played.
    elapsed: Array
    ranks: Array

    def where(self, is_kept: Array) -> "Kept":
        return self if is_kept.all() else Kept(self.samples.filter(is_kept), *(each[is_kept] for each in self[1:]))

    def without(self, faults: Iterable[Fault]) -> "Kept":
        if not (faults := list(faults)):
            return self
        cells, is_sound = keys(texts(self.samples, CELL)), np.ones(len(self.times), np.bool_)
        for cell, start, end in faults:
            rows = slice(None) if cell is None else np.flatnonzero(cells == cell)
            is_sound[rows] &= (self.times[rows] < start) | (self.times[rows] > end)
        return self.where(is_sound)


def _joined(parts: Iterable[Kept]) -> Kept:
    samples, *arrays = zip(*parts, strict=True)
    return Kept(concatenate(samples), *map(np.concatenate, arrays))


class Reservoir:
    def __init__(self) -> None:
        self._parts: deque[Kept] = deque()
        self._fresh: list[Kept] = []
        self._halvings = self.size = self._counted = 0
        self._counted_at = 0.0
        self.taken = 0  # Since the start.

    def add(self, scores: Scores) -> Kept:
        """Gives the samples that it took."""
        ranks = scores.series * np.uint64(0xD6E8FEB86659FD93) >> np.uint64(64 - _MOST_HALVINGS)
        batch = Kept(scores.samples, scores.timing.time, scores.timing.elapsed, ranks)
        if len((kept := batch.where(self._chooses(ranks))).times):
            self._fresh.append(kept)
            self.size, self.taken = self.size + len(kept.times), self.taken + len(kept.times)
        return kept

    def trim(self, elapsed: float, step_s: float) -> None:
        if self._fresh:  # A copy, as a slice would keep its whole batch in memory.
            fresh, self._fresh = _joined(self._fresh), []
            self._parts.append(fresh._replace(samples=fresh.samples.take(np.arange(len(fresh.times)))))
        while self.size > MOST_SAMPLES:
            if self._span_s() < _WANTED_STEPS * step_s and self._halvings < _MOST_HALVINGS and self._has_many():
                self._halvings += 1
                halved = (part.where(self._chooses(part.ranks)) for part in self._parts)
                self._parts = deque(part for part in halved if len(part.times))
            else:
                self._parts.popleft()
            self.size = sum(len(part.times) for part in self._parts)
        if elapsed - self._counted_at >= _WANTED_STEPS * step_s / 4:
            if self.taken - self._counted < MOST_SAMPLES / 32:  # The fleet has shrunk.
                self._halvings = max(self._halvings - 1, 0)
            self._counted_at, self._counted = elapsed, self.taken

    def contents(self) -> Kept:
        return _joined([*self._parts, *self._fresh])

    def _chooses(self, ranks: Array) -> Array:
        is_chosen: Array = ranks < 1 << _MOST_HALVINGS - self._halvings
        return is_chosen

    def _span_s(self) -> float:
        return float(self._parts[-1].elapsed[-1] - self._parts[0].elapsed[0]) if self._parts else 0.0

    def _has_many(self) -> bool:
        return len(np.unique(self._parts[-1].ranks)) > 8
