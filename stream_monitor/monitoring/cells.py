"""Every cell's recent figures, and whether its active UEs get far less than it lately gave."""

import math
import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from stream_monitor.pipeline import Scores
from throughput_core.accuracy import ADAPTIVE, ratio
from throughput_core.errors import UserError, printable
from throughput_core.fields import CELL
from throughput_core.jit import Array, Record, inline, kernel
from throughput_core.samples import keys, text_bytes, texts
from throughput_core.state.keytable import NO_SLOT, KeyTable
from throughput_core.state.stored import Stored

MAX_CELLS = 200_000
WORST, MAX_COLLAPSED, MAX_WATCHED = 10, 50, 200  # How many are exported.
RECENT_S = 300  # A cell's figures fade over this time, and it is not shown once silent for it.

PERIOD_S = 30
COLLAPSE_SHARE = 0.25  # Of the cell's own level,
COLLAPSE_PERIODS = 4  # for this many periods in a row.
_LEVEL_PERIODS = 20
_FORGET_S = 1800  # After this long without active UEs, a cell's level is learned afresh.
_NEW_NORMAL_PERIODS = 720  # After six hours, a lower level is the cell's level.
_LEAST_LEVEL_MBPS = 0.1
_SAMPLES_PER_DRAW = 10  # Neighbouring samples are so alike that about ten make one independent draw.
_CHANCE = 1e-3
_FEWEST_SAMPLES = 10
_NAME_BYTES = 64

_CELL = np.dtype(
    [
        ("period", "i4"),
        ("active_period", "i4"),
        # Sums that fade.
        *((name, "f4") for name in ("samples", "active", "throughput", "scored", "error", "last_error", "misfits")),
        # The open period's active samples.
        *((name, "f4") for name in ("count", "total", "dips")),
        # The cell's normal periods, and the low ones since.
        *((name, "f4") for name in ("level", "dip_share", "periods", "low_periods", "low_samples")),
        ("is_collapsed", "?"),
    ],
    align=True,
)


class Cell(NamedTuple):
    name: str
    samples: float
    mbps: float | None  # Of its active UEs.
    level_mbps: float | None
    mae: float | None  # Of `adaptive`.
    last_value_mae: float | None
    is_collapsed: bool


class Cells(Stored):
    STORED = ("table", "names")

    def __init__(self, watched: Sequence[str] = ()) -> None:
        if len(watched) > MAX_WATCHED:
            raise UserError(f"at most {MAX_WATCHED} cells can be watched")
        self.table = KeyTable(_CELL, MAX_CELLS, idle_s=_FORGET_S)
        self.names = np.zeros((MAX_CELLS + 1, _NAME_BYTES), np.uint8)
        self._watched = keys(pa.array(map(os.fsencode, watched), pa.binary()))
        self.collapses, self._now = 0, 0.0

    def rows_in_use(self, name: str) -> int | None:
        return len(self.table) + 1

    def record(self, scores: Scores, is_misfit: Array) -> list[Cell]:
        """Gives the first few cells that have just collapsed."""
        ids = texts(scores.samples, CELL)
        self._now = float(scores.now[-1])
        if ids.null_count == len(ids):
            return []
        slots, is_new = self.table.find(keys(ids), scores.now)
        if is_new.any():
            self._name(slots[is_new], ids.filter(is_new))
        predicted = scores.features.last, scores.of(ADAPTIVE)
        fell = _record(self.table.rows, slots, is_new, scores.now, *scores.outcome, *predicted, is_misfit)
        self.collapses += int(fell.sum())
        return [self._cell(slot) for slot in slots[fell][:WORST]]

    def collapsed_count(self) -> int:
        return int(self.table.rows["is_collapsed"][self.table.seen_since(self._now - RECENT_S)].sum())

    def notable(self) -> list[Cell]:
        """The watched and collapsed cells, those that deliver least, and those predicted worst."""
        slots = self.table.seen_since(self._now - RECENT_S)
        rows = self.table.rows[slots]
        with np.errstate(all="ignore"):
            mbps = np.where(rows["active"] >= _FEWEST_SAMPLES, rows["throughput"] / rows["active"], np.nan)
            error = np.where(np.isnan(rows["error"]), rows["last_error"], rows["error"])
            mae = np.where(rows["scored"] >= _FEWEST_SAMPLES, error / rows["scored"], np.nan)
        chosen = (
            np.flatnonzero(np.isin(self.table.nodes["key"][slots], self._watched)),
            _least(np.where(rows["is_collapsed"], -rows["level"], np.nan), MAX_COLLAPSED),
            _least(mbps, WORST),
            _least(-mae, WORST),
        )
        return list({cell.name: cell for cell in map(self._cell, slots[np.concatenate(chosen)])}.values())

    def most_misfit(self, count: int) -> list[str]:
        slots = self.table.seen_since(self._now - RECENT_S)
        misfits = self.table.rows["misfits"][slots]
        return [self._cell(slot).name for slot in slots[_least(np.where(misfits > 0, -misfits, np.nan), count)]]

    def _name(self, slots: Array, ids: pa.Array) -> None:
        offsets, data = text_bytes(ids)
        places = offsets[:-1, None] + np.arange(_NAME_BYTES)
        self.names[slots] = np.where(places < offsets[1:, None], data[np.minimum(places, len(data) - 1)], 0)

    def _cell(self, slot: int) -> Cell:
        row = self.table.rows[slot]
        return Cell(
            printable(self.names[slot].tobytes().rstrip(b"\0").decode(errors="ignore")),
            float(row["samples"]),
            ratio(row["throughput"], row["active"]),
            float(row["level"]) if row["periods"] else None,
            None if np.isnan(row["error"]) else ratio(row["error"], row["scored"]),
            ratio(row["last_error"], row["scored"]),
            bool(row["is_collapsed"]),
        )


def _least(values: Array, count: int) -> Array:
    places = np.flatnonzero(~np.isnan(values))
    if len(places) > count:
        places = places[np.argpartition(values[places], count)[:count]]
    least: Array = places[np.argsort(values[places], kind="stable")]
    return least


@kernel
def _record(
    cells: Array,
    slots: Array,
    is_new: Array,
    now: Array,
    measured: Array,
    active: Array,
    last: Array,
    adaptive: Array,
    is_misfit: Array,
) -> Array:
    fell = np.zeros(len(slots), np.bool_)
    for i, slot in enumerate(slots):
        if slot == NO_SLOT:
            continue
        period, y = int(now[i] * (1 / PERIOD_S)), measured[i]
        if is_new[i]:
            cells[slot] = cells[NO_SLOT]
        cell = cells[slot]
        if period > cell.period:
            was_collapsed = cell.is_collapsed
            _close_period(cell)
            fell[i] = cell.is_collapsed and not was_collapsed
            _fade(cell, period)
        cell.samples += 1
        cell.misfits += is_misfit[i]
        if not math.isnan(last[i]):
            cell.scored += 1
            earlier = cell.last_error if math.isnan(cell.error) else cell.error  # NaN if it had no model.
            cell.error = earlier + abs(adaptive[i] - y)
            cell.last_error += abs(last[i] - y)
        if active[i] != 0:  # A UE that does not say is taken to be active.
            cell.active += 1
            cell.throughput += y
            cell.count += 1
            cell.total += y
            cell.dips += y < COLLAPSE_SHARE * (cell.level if cell.periods else cell.total / cell.count)
    return fell


@inline
def _fade(cell: Record, period: int) -> None:
    kept = math.exp((cell.period - period) * PERIOD_S / RECENT_S)
    cell.samples, cell.active, cell.throughput = (
        cell.samples * kept,
        cell.active * kept,
        cell.throughput * kept,
    )
    cell.scored, cell.misfits = cell.scored * kept, cell.misfits * kept
    cell.error, cell.last_error = cell.error * kept, cell.last_error * kept
    cell.period = period
    if (period - cell.active_period) * PERIOD_S > _FORGET_S or cell.low_periods > _NEW_NORMAL_PERIODS:
        cell.periods = cell.low_periods = cell.low_samples = 0
        cell.is_collapsed = False


@inline
def _close_period(cell: Record) -> None:
    if cell.count == 0:
        return
    mean = cell.total / cell.count
    if cell.periods >= 2 and cell.level > _LEAST_LEVEL_MBPS and mean < COLLAPSE_SHARE * cell.level:
        cell.low_periods += 1
        cell.low_samples += cell.count
        # Where traffic comes in bursts, dips are normal, and it takes more of them to mean anything.
        chance = max(cell.dip_share, 1e-3) ** (cell.low_samples / _SAMPLES_PER_DRAW)
        cell.is_collapsed = cell.low_periods >= COLLAPSE_PERIODS and chance < _CHANCE
    else:
        # Low periods that came to nothing were normal dips.
        harmless = 0.0 if cell.is_collapsed else cell.low_samples
        cell.periods = min(cell.periods + 1, _LEVEL_PERIODS)
        # One absurd period must not set the level, or all normal ones would look low.
        if cell.periods <= 2:
            cell.level = mean if cell.periods == 1 else min(mean, cell.level)
        else:
            cell.level += (min(mean, 2 * cell.level + 1) - cell.level) / cell.periods
        cell.dip_share += ((cell.dips + harmless) / (cell.count + harmless) - cell.dip_share) / cell.periods
        cell.low_periods = cell.low_samples = 0
        cell.is_collapsed = False
    cell.active_period = cell.period
    cell.count = cell.total = cell.dips = 0
