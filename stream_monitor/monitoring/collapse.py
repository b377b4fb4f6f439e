"""Whether a cell's active UEs get far less than it lately gave.

Samples are summed by cell and period of event time, and periods are judged in order behind the watermark.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from stream_monitor.pipeline import Scores
from throughput_core.cadence import Cadence
from throughput_core.jit import Array, Record, inline, kernel
from throughput_core.samples import NO_KEY
from throughput_core.state.keytable import NO_SLOT, KeyTable
from throughput_core.state.stored import Stored

COLLAPSE_SHARE = 0.25  # Of the cell's own level,
COLLAPSE_PERIODS = 4  # for this many periods in a row.
_LEVEL_PERIODS = 20
_LEAST_LEVEL_MBPS = 0.1
_CHANCE = 1e-3
_MOST_OPEN = 4_000_000
OCTAVES, _LOWEST_OCTAVE = 22, -7  # A period's rates, counted by powers of two of Mbit/s.

# A cell's normal periods, and the low ones since.
STATE = (
    ("active_until", "f8"),
    *((name, "f4") for name in ("level", "dip_share", "periods", "low_periods", "low_samples")),
    ("is_collapsed", "?"),
)
PERIOD = np.dtype([("cell", "u8"), ("end", "f8"), ("total", "f8"), ("count", "u4"), ("octaves", "u4", OCTAVES)])


class Rules(NamedTuple):
    period_s: float
    shift_s: float  # A fleet that reports in step does so in the middle of a period, and not at its edge.
    forget_s: float  # After this long without active UEs, a cell's level is learned afresh.
    new_normal_periods: float  # After this many, a lower level is the cell's level.
    samples_per_draw: float  # Neighbouring samples are so alike that ten, or ten seconds, make one independent draw.

    @classmethod
    def of(cls, cadence: Cadence) -> "Rules":
        period = cadence.cell_period_s
        draw = 10 / min(cadence.step_s, 1.0)
        return cls(period, cadence.step_s / 2, 6 * cadence.expiry_s, max(6 * 3600 / period, 24.0), draw)


class OpenPeriods(Stored):
    """The periods that the watermark has not passed yet."""

    def __init__(self) -> None:
        self._table = KeyTable(PERIOD, _MOST_OPEN, idle_s=3600)
        self._next_end = -math.inf

    def add(self, cells: Array, scores: Scores, rules: Rules, cadence: Cadence) -> None:
        timing = scores.timing
        ends = (np.floor((timing.time + rules.shift_s) / rules.period_s) + 1) * rules.period_s - rules.shift_s
        keys = _keys(cells, ends)
        keys[(cells == NO_KEY) | (timing.time < timing.watermark)] = NO_KEY
        self._table.idle_s = 4 * cadence.lateness_s
        _add(self._table.rows, *self._table.find(keys, timing.elapsed), cells, ends, *scores.outcome)

    def close(self, watermark: float, rules: Rules) -> Array:
        """Take out those that have ended, oldest first."""
        if self._next_end - rules.period_s <= watermark < self._next_end:
            return np.empty(0, PERIOD)
        self._next_end = (math.floor((watermark + rules.shift_s) / rules.period_s) + 1) * rules.period_s - rules.shift_s
        rows = self._table.rows[: len(self._table) + 1]
        slots = np.flatnonzero((rows["cell"] != NO_KEY) & (rows["end"] <= watermark))
        closed: Array = rows[slots[np.argsort(rows["end"][slots], kind="stable")]]
        rows[slots] = rows[NO_SLOT]
        self._table.release(slots)
        return closed

    def snapshot(self) -> dict[str, Array]:
        rows = self._table.rows[: len(self._table) + 1]
        is_open = rows["cell"] != NO_KEY
        return {"rows": rows[is_open], "seen": self._table.nodes["seen"][: len(rows)][is_open]}

    def restore(self, arrays: Mapping[str, Array], is_same_model: bool = True) -> None:
        if "rows" in arrays:
            saved = arrays["rows"]
            slots, _ = self._table.find(_keys(saved["cell"], saved["end"]), arrays["seen"])
            for name in saved.dtype.names or ():
                self._table.rows[name][slots] = saved[name]


def _keys(cells: Array, ends: Array) -> Array:
    keys: Array = cells + (1000 * ends).astype(np.int64).view(np.uint64) * np.uint64(0xD6E8FEB86659FD93)
    return keys


@kernel
def _add(table: Array, slots: Array, is_new: Array, cells: Array, ends: Array, measured: Array, active: Array) -> None:
    for i, slot in enumerate(slots):
        if slot == NO_SLOT:
            continue
        if is_new[i]:
            table[slot] = table[NO_SLOT]
        period, y = table[slot], measured[i]
        period.cell, period.end = cells[i], ends[i]
        if active[i] != 0:  # A UE that does not say is taken to be active.
            period.count += 1
            period.total += y
            period.octaves[min(max(math.frexp(y)[1] - _LOWEST_OCTAVE, 0), OCTAVES - 1) if y > 0 else 0] += 1


@kernel
def judge(cells: Array, slots: Array, periods: Array, rules: Rules) -> Array:
    """Apply each period to its cell's row. Gives the periods with which a cell collapsed."""
    fell = np.zeros(len(slots), np.bool_)
    for k, slot in enumerate(slots):
        cell, period = cells[slot], periods[k]
        if slot == NO_SLOT:
            continue
        if abs(period.end - cell.active_until) > rules.forget_s or cell.low_periods > rules.new_normal_periods:
            cell.periods = cell.low_periods = cell.low_samples = 0
            cell.is_collapsed = False
        if period.count:
            was_collapsed = cell.is_collapsed
            _apply(cell, period, rules)
            fell[k] = cell.is_collapsed and not was_collapsed
    return fell


@inline
def _apply(cell: Record, period: Record, rules: Rules) -> None:
    mean = period.total / period.count
    if cell.periods >= 2 and cell.level > _LEAST_LEVEL_MBPS and mean < COLLAPSE_SHARE * cell.level:
        cell.low_periods += 1
        cell.low_samples += period.count
        # Where traffic comes in bursts, dips are normal, and it takes more of them to mean anything.
        chance = max(cell.dip_share, 1e-3) ** (cell.low_samples / rules.samples_per_draw)
        cell.is_collapsed = cell.low_periods >= COLLAPSE_PERIODS and chance < _CHANCE
    else:
        dips = _count_below(period, COLLAPSE_SHARE * (cell.level if cell.periods else mean))
        # Low periods that came to nothing were normal dips.
        harmless = 0.0 if cell.is_collapsed else cell.low_samples
        cell.periods = min(cell.periods + 1, _LEVEL_PERIODS)
        # One absurd period must not set the level, or all normal ones would look low.
        if cell.periods <= 2:
            cell.level = mean if cell.periods == 1 else min(mean, cell.level)
        else:
            cell.level += (min(mean, 2 * cell.level + 1) - cell.level) / cell.periods
        cell.dip_share += ((dips + harmless) / (period.count + harmless) - cell.dip_share) / cell.periods
        cell.low_periods = cell.low_samples = 0
        cell.is_collapsed = False
    cell.active_until = period.end


@inline
def _count_below(period: Record, mbps: float) -> float:
    if not mbps > 0:
        return 0.0
    place, count = math.log2(mbps) + 1 - _LOWEST_OCTAVE, 0.0
    for octave in range(OCTAVES):
        count += period.octaves[octave] * min(max(place - octave, 0.0), 1.0)
    return count
