"""Every cell's recent figures, and which cells are worth showing."""

import math
import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from stream_monitor.monitoring import collapse
from stream_monitor.pipeline import Scores
from throughput_core.accuracy import ADAPTIVE, ratio
from throughput_core.cadence import EACH_SECOND, Cadence
from throughput_core.errors import UserError, printable
from throughput_core.fields import CELL
from throughput_core.jit import Array, Record, inline, kernel
from throughput_core.samples import keys, text_bytes, texts
from throughput_core.state.keytable import NO_SLOT, KeyTable
from throughput_core.state.stored import Stored

MAX_CELLS = 200_000
WORST, MAX_COLLAPSED, MAX_WATCHED = 10, 50, 200  # How many are exported.
_FADES = 10  # Steps in which the figures fade over the expiry.
_NAME_BYTES = 64

_CELL = np.dtype(
    [
        ("faded_at", "f8"),  # In elapsed time.
        *((name, "f4") for name in ("samples", "active", "throughput", "scored", "error", "last_error", "misfits")),
        *collapse.STATE,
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
    STORED = ("table", "names", "open")

    def __init__(self, watched: Sequence[str] = ()) -> None:
        if len(watched) > MAX_WATCHED:
            raise UserError(f"at most {MAX_WATCHED} cells can be watched")
        self.table = KeyTable(_CELL, MAX_CELLS, idle_s=0)
        self.open = collapse.OpenPeriods()
        self.use(EACH_SECOND)
        self.names = np.zeros((MAX_CELLS + 1, _NAME_BYTES), np.uint8)
        self._watched = keys(pa.array(map(os.fsencode, watched), pa.binary()))
        self.collapses, self._now = 0, 0.0

    def use(self, cadence: Cadence) -> None:
        self._cadence, self._rules = cadence, collapse.Rules.of(cadence)
        self.table.idle_s = self._rules.forget_s

    def rows_in_use(self, name: str) -> int | None:
        return len(self.table) + 1

    def record(self, scores: Scores, is_misfit: Array) -> list[Cell]:
        """Gives the first few cells that have just collapsed."""
        ids, timing = texts(scores.samples, CELL), scores.timing
        self._now = float(timing.elapsed[-1])
        if ids.null_count < len(ids):
            slots, is_new = self.table.find(cells := keys(ids), timing.elapsed)
            if is_new.any():
                self._name(slots[is_new], ids.filter(is_new))
            batch = timing.elapsed, *scores.outcome, scores.features.last, scores.of(ADAPTIVE), is_misfit
            _record(self.table.rows, slots, is_new, self._cadence.expiry_s, *batch)
            self.open.add(cells, scores, self._rules, self._cadence)
        if not len(periods := self.open.close(timing.watermark[-1], self._rules)):
            return []
        slots, _ = self.table.peek(periods["cell"].copy())
        fell = collapse.judge(self.table.rows, slots, periods, self._rules)
        self.collapses += int(fell.sum())
        return [self._cell(slot) for slot in slots[fell][:WORST]]

    def _recent(self) -> Array:
        return self.table.seen_since(self._now - self._cadence.expiry_s)

    def collapsed_count(self) -> int:
        return int(self.table.rows["is_collapsed"][self._recent()].sum())

    def notable(self) -> list[Cell]:
        """The watched and collapsed cells, those that deliver least, and those predicted worst."""
        slots = self._recent()
        rows, fewest = (
            self.table.rows[slots],
            min(self._rules.samples_per_draw, self._cadence.expiry_s / self._cadence.step_s / 2),
        )
        with np.errstate(all="ignore"):
            mbps = np.where(rows["active"] >= fewest, rows["throughput"] / rows["active"], np.nan)
            error = np.where(np.isnan(rows["error"]), rows["last_error"], rows["error"])
            mae = np.where(rows["scored"] >= fewest, error / rows["scored"], np.nan)
        chosen = (
            np.flatnonzero(np.isin(self.table.nodes["key"][slots], self._watched)),
            _least(np.where(rows["is_collapsed"], -rows["level"], np.nan), MAX_COLLAPSED),
            _least(mbps, WORST),
            _least(-mae, WORST),
        )
        return list({cell.name: cell for cell in map(self._cell, slots[np.concatenate(chosen)])}.values())

    def most_misfit(self, count: int) -> list[str]:
        slots = self._recent()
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
    memory_s: float,
    now: Array,
    measured: Array,
    active: Array,
    last: Array,
    adaptive: Array,
    is_misfit: Array,
) -> None:
    for i, slot in enumerate(slots):
        if slot == NO_SLOT:
            continue
        if is_new[i]:
            cells[slot] = cells[NO_SLOT]
        cell, y = cells[slot], measured[i]
        if now[i] - cell.faded_at >= memory_s / _FADES:
            _fade(cell, math.exp((cell.faded_at - now[i]) / memory_s))
            cell.faded_at = now[i]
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


@inline
def _fade(cell: Record, kept: float) -> None:
    cell.samples, cell.active, cell.throughput = cell.samples * kept, cell.active * kept, cell.throughput * kept
    cell.scored, cell.misfits = cell.scored * kept, cell.misfits * kept
    cell.error, cell.last_error = cell.error * kept, cell.last_error * kept
