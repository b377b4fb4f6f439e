"""Every cell's name, and its figures over the last moments."""

import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from stream_monitor.pipeline import Scores
from throughput_core.accuracy import ADAPTIVE
from throughput_core.cadence import EACH_SECOND, Cadence
from throughput_core.errors import printable
from throughput_core.jit import Array, kernel
from throughput_core.samples import NO_KEY, keys, text_bytes
from throughput_core.state.keytable import NO_SLOT, KeyTable
from throughput_core.state.stored import Stored

MAX_CELLS = 200_000
_KEPT_S = 8 * 86_400  # A cell's normal looks a week back.
_FADES = 10  # Steps in which the figures fade over their memory.
_CURRENT_PERIODS = 2
_NAME_BYTES = 64

_CELL = np.dtype(
    [
        *((name, "f8") for name in ("faded_at", "rate_faded_at", "heard_at", "active_at")),  # In elapsed time.
        *((name, "f4") for name in ("samples", "active", "throughput", "scored", "error", "last_error", "misfits")),
    ],
    align=True,
)


class Recent(NamedTuple):
    """For some cells. NaN where a figure is undefined or not current."""

    samples: Array
    mbps: Array  # Of its active UEs.
    mae: Array  # Of `adaptive`.
    last_value_mae: Array
    misfits: Array


class CellTable(Stored):
    def __init__(self) -> None:
        self.keys, self.cadence, self._now = KeyTable(_CELL, MAX_CELLS, _KEPT_S), EACH_SECOND, 0.0
        self._names = np.zeros((MAX_CELLS + 1, _NAME_BYTES), np.uint8)

    def parts(self) -> dict[str, Array | Stored]:
        return {"table": self.keys, "names": self._names}

    def rows_in_use(self, name: str) -> int | None:
        return len(self.keys) + 1

    def enrol(self, cells: Array, ids: pa.Array, now: Array | None = None) -> Array:
        """Each cell's slot. A sample without a cell gets none."""
        cells = np.where(np.asarray(ids.is_null()), np.uint64(NO_KEY), cells) if ids.null_count else cells
        slots, is_new = self.keys.find(cells, np.full(len(ids), self._now) if now is None else now)
        if is_new.any():
            offsets, data = text_bytes(ids.filter(is_new))
            places = offsets[:-1, None] + np.arange(_NAME_BYTES)
            self._names[slots[is_new]] = np.where(
                places < offsets[1:, None], data[np.minimum(places, len(data) - 1)], 0
            )
            self.keys.rows[slots[is_new]] = self.keys.rows[NO_SLOT]
        return slots

    def record(self, ids: pa.Array, counts: Array, scores: Scores, is_misfit: Array) -> Array:
        """Gives each sample's key. `counts` says whose throughput does."""
        now, self._now = scores.timing.elapsed, float(scores.timing.elapsed[-1])
        slots = self.enrol(cells := keys(ids), ids, now)
        batch = (
            now,
            scores.outcome.mbps,
            counts & (scores.outcome.active != 0),
            scores.features.last,
            scores.of(ADAPTIVE),
            is_misfit,
        )
        _record(self.keys.rows, slots, self.cadence, *batch)
        return cells

    def heard(self) -> Array:
        """The slots of the cells that had a sample within the expiry."""
        rows = self.keys.rows[: len(self.keys) + 1]
        return np.flatnonzero((rows["heard_at"] >= self._now - self.cadence.expiry_s) & (rows["samples"] > 0))

    def recent(self, slots: Array) -> Recent:
        rows, since = self.keys.rows[slots], self._now - _CURRENT_PERIODS * self.cadence.cell_period_s
        with np.errstate(all="ignore"):
            mbps = np.where(rows["active_at"] >= since, rows["throughput"] / rows["active"], np.nan)
            is_heard = np.where(rows["heard_at"] >= since, 1.0, np.nan)
            error, last_error = (is_heard * rows[name] / rows["scored"] for name in ("error", "last_error"))
            return Recent(is_heard * rows["samples"], mbps, error, last_error, rows["misfits"])

    def raw_name(self, slot: int) -> str:
        return bytes(self._names[slot]).rstrip(b"\0").decode(errors="ignore")

    def name(self, slot: int) -> str:
        return printable(self.raw_name(slot))


@kernel
def _record(
    cells: Array,
    slots: Array,
    cadence: Cadence,
    now: Array,
    measured: Array,
    is_active: Array,
    last: Array,
    adaptive: Array,
    is_misfit: Array,
) -> None:
    """Errors fade over the expiry, and the rate over a period, so that it shows a fault as soon as an alarm does."""
    for i, slot in enumerate(slots):
        if slot == NO_SLOT:
            continue
        cell, y = cells[slot], measured[i]
        if now[i] - cell.faded_at >= cadence.expiry_s / _FADES:
            kept, cell.faded_at = math.exp((cell.faded_at - now[i]) / cadence.expiry_s), now[i]
            cell.samples, cell.scored, cell.misfits = cell.samples * kept, cell.scored * kept, cell.misfits * kept
            cell.error, cell.last_error = cell.error * kept, cell.last_error * kept
        cell.samples, cell.misfits, cell.heard_at = cell.samples + 1, cell.misfits + is_misfit[i], now[i]
        if not math.isnan(last[i]):
            cell.scored += 1
            earlier = cell.last_error if math.isnan(cell.error) else cell.error  # NaN if it had no model.
            cell.error = earlier + abs(adaptive[i] - y)
            cell.last_error += abs(last[i] - y)
        if is_active[i]:
            if now[i] - cell.rate_faded_at >= cadence.cell_period_s / _FADES:
                kept, cell.rate_faded_at = math.exp(1.5 * (cell.rate_faded_at - now[i]) / cadence.cell_period_s), now[i]
                cell.active, cell.throughput = cell.active * kept, cell.throughput * kept
            cell.active, cell.throughput, cell.active_at = cell.active + 1, cell.throughput + y, now[i]
