"""Errors summed over rolling windows of event time, and since the start.

A sample counts in the second of its own timestamp, whenever it arrives, and a window ends at the feed's lead. Sums
are added up when read. Nothing is ever subtracted, so a spike leaves no trace once it is out of the window.
"""

import math
from collections.abc import Iterable, Mapping, Sequence

import msgspec
import numpy as np

from stream_monitor.monitoring.buckets import NO_STAMP, Buckets, claim, find
from stream_monitor.monitoring.sums import Batch, Layout, add_groups, add_sample, clear, merged
from throughput_core.cadence import Cadence, parse_length
from throughput_core.clock import Timing
from throughput_core.errors import UserError, setting
from throughput_core.jit import Array, kernel
from throughput_core.state.stored import Stored

MAX_WINDOWS = 8
_BUCKETS = 3600  # A longer window has buckets wider than a second.
_OPEN_SECONDS = 256


def _lengths(names: Iterable[str]) -> dict[str, int]:
    lengths = {name: parse_length(name, "window") for name in names}
    if len(lengths) > MAX_WINDOWS or any(seconds % 1 for seconds in lengths.values()):
        raise UserError(f"{setting('window')}: at most {MAX_WINDOWS} windows, each of whole seconds")
    return {name: int(seconds) for name, seconds in lengths.items()}


def _width(length: int) -> int:
    return math.ceil(length / _BUCKETS)


class Windows(Stored):
    def __init__(self, names: Sequence[str], layout: Layout) -> None:
        """Without `names`, the cadence chooses them."""
        self._given, self._layout = _lengths(names), layout
        self.lengths: dict[str, int] = {}
        self._by_width: dict[int, Buckets] = {}
        self._totals, self._lead = layout.empty(), 0.0
        self._open = np.empty((_OPEN_SECONDS, *self._totals.shape))

    def use(self, cadence: Cadence) -> None:
        self.lengths = self._given or _lengths(cadence.windows)
        widths = sorted(set(map(_width, self.lengths.values())))
        self._by_width = {width: self._by_width.get(width) or self._new_ring(width) for width in widths}

    def _new_ring(self, width: int) -> Buckets:
        """A window that comes once the cadence is known starts with what the finer ones hold."""
        ring = Buckets(_BUCKETS, self._totals.shape)
        if finer := max((each for each in self._by_width if width % each == 0), default=0):
            stamps, rows = self._by_width[finer].saved(math.floor(self._lead / finer) - _BUCKETS)
            if len(wider := np.unique(stamps := stamps // (width // finer))):
                sums = np.array([merged(rows[stamps == each]) for each in wider])
                ring.load(wider, sums, math.floor(self._lead / width))
        return ring

    def regroup(self, layout: Layout) -> None:
        """Groups that both layouts have keep their sums."""
        saved, old = self.snapshot(), self._layout
        self._layout, self._totals = layout, layout.rearranged(self._totals[np.newaxis], old.groups, old.columns)[0]
        self._open = np.empty((_OPEN_SECONDS, *self._totals.shape))
        self._by_width = {width: Buckets(_BUCKETS, self._totals.shape) for width in self._by_width}
        Windows.restore(self, saved)

    def add(self, batch: Batch, timing: Timing, rows: Array | slice, is_repeat: bool) -> None:
        """`rows` says at which of the timed samples the batch counts."""
        rings = tuple((width, each.stamps, each.newer, each.rows) for width, each in self._by_width.items())
        totals = self._layout.empty() if is_repeat else self._totals
        _record(rings, totals, self._open, np.array(timing.time[rows]), timing.lead[rows], batch)
        self._lead = float(timing.lead[-1])

    def sums(self, name: str | None) -> Array:
        """A row for each group, over a window or since the start."""
        if name is None:
            return self._totals.copy()
        width = _width(length := self.lengths[name])
        last = math.floor(self._lead / width)
        return merged(self._by_width[width].between(last - math.ceil(length / width), last))

    def snapshot(self) -> dict[str, Array]:
        names = msgspec.json.encode([self._layout.groups, self._layout.columns])
        arrays = {"lead": np.array([self._lead]), "names": np.frombuffer(names, np.uint8)}
        for width, buckets in self._by_width.items():
            arrays[f"{width}s.stamps"], arrays[f"{width}s.sums"] = buckets.saved(
                math.floor(self._lead / width) - _BUCKETS
            )
        return arrays

    def restore(self, arrays: Mapping[str, Array], is_same_model: bool = True) -> None:
        if "lead" not in arrays:
            return
        self._lead, (groups, columns) = float(arrays["lead"][0]), msgspec.json.decode(arrays["names"].tobytes())
        for width, buckets in self._by_width.items():
            if f"{width}s.sums" in arrays:
                sums = self._layout.rearranged(arrays[f"{width}s.sums"], groups, columns)
                buckets.load(arrays[f"{width}s.stamps"], sums, math.floor(self._lead / width))


@kernel
def _record(
    rings: tuple[tuple[int, Array, Array, Array], ...],
    totals: Array,
    sums: Array,
    times: Array,
    lead: Array,
    batch: Batch,
) -> None:
    # Each second is summed once, then merged into every ring and the totals.
    seconds, sample = np.full(_OPEN_SECONDS, NO_STAMP), np.empty(totals.shape[1])
    for i, time in enumerate(times):
        second = math.floor(time)
        place = second % _OPEN_SECONDS
        if seconds[place] != second:
            if seconds[place] != NO_STAMP:
                _close(rings, totals, sums[place], seconds[place], lead[i])
            seconds[place] = second
            clear(sums[place])
        add_sample(sums[place], batch, i, sample)
    for place, second in enumerate(seconds):
        if second != NO_STAMP:
            _close(rings, totals, sums[place], second, lead[-1])


@kernel
def _close(
    rings: tuple[tuple[int, Array, Array, Array], ...], totals: Array, sums: Array, second: int, lead: float
) -> None:
    for width, stamps, newer, rows in rings:
        row = find(stamps, second // width)
        if row < 0:
            row = claim(stamps, newer, second // width, math.floor(lead / width))
            clear(rows[row])
        add_groups(rows[row], sums)
    add_groups(totals, sums)
