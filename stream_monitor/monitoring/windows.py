"""Errors summed over rolling windows of feed time, and since the start.

Sums are kept for each second and added up when read. Nothing is ever subtracted, so a spike leaves
no trace once it is out of the window, and a sample costs the same however long the window is.
"""

import math
import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from stream_monitor.monitoring.sums import Batch, Layout, Summary, add_groups, add_sample, clear, merged
from stream_monitor.pipeline import Scores
from throughput_core.errors import UserError, printable, setting
from throughput_core.jit import Array, kernel
from throughput_core.predictors.predictor import Predictor

MAX_WINDOWS = 8
_BUCKETS = 3600  # A longer window has buckets wider than a second.
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


def parse_windows(names: Iterable[str]) -> dict[str, int]:
    """
    >>> parse_windows(["90s", "1h"])
    {'90s': 90, '1h': 3600}
    """
    windows = {}
    for name in names:
        if not (match := re.fullmatch(r"([1-9]\d{0,5})([smhd])", name)):
            raise UserError(f"{setting('window')} takes a length such as 30s, 5m or 1h, not '{printable(name)}'")
        windows[name] = int(match[1]) * _SECONDS[match[2]]
    if len(windows) > MAX_WINDOWS:
        raise UserError(f"{setting('window')}: at most {MAX_WINDOWS} windows")
    return windows


class Windows:
    def __init__(self, lengths: Mapping[str, int], predictors: Sequence[Predictor]) -> None:
        self.lengths, self._layout = lengths, Layout(predictors)
        self._ring_of = {name: math.ceil(seconds / _BUCKETS) for name, seconds in lengths.items()}
        self._widths = np.array(sorted(set(self._ring_of.values())), np.float64)
        self._totals = self._layout.empty()
        self._rings = np.zeros((len(self._widths), _BUCKETS, *self._totals.shape))
        self._stamps = np.zeros((len(self._widths), _BUCKETS), np.int64)  # Which bucket of time each holds.
        self._now = 0.0
        self.clear()

    def clear(self) -> None:
        self._stamps[:] = np.iinfo(np.int64).min

    def record(self, scores: Scores, radios: Array) -> None:
        _record(self._rings, self._stamps, self._widths, self._totals, scores.now, self._layout.batch(scores, radios))
        self._now = float(scores.now[-1])

    def read(self, name: str) -> Summary:
        width = self._ring_of[name]
        ring = int(np.searchsorted(self._widths, width))
        is_inside = self._stamps[ring] > self._now // width - math.ceil(self.lengths[name] / width)
        return Summary(merged(self._rings[ring][is_inside]), self._layout)

    def totals(self) -> Summary:
        return Summary(self._totals.copy(), self._layout)


@kernel
def _record(rings: Array, stamps: Array, widths: Array, totals: Array, now: Array, batch: Batch) -> None:
    # Each second is summed once, then merged into every ring and the totals.
    second, sample = np.empty_like(totals), np.empty(totals.shape[1])
    clear(second)
    for i in range(len(now)):
        add_sample(second, batch, i, sample)
        if i + 1 == len(now) or int(now[i + 1]) != int(now[i]):
            for ring, width in enumerate(widths):
                stamp = int(now[i] / width)
                bucket = rings[ring, stamp % _BUCKETS]
                if stamps[ring, stamp % _BUCKETS] != stamp:
                    stamps[ring, stamp % _BUCKETS] = stamp
                    clear(bucket)
                add_groups(bucket, second)
            add_groups(totals, second)
            clear(second)
