"""Names each row's series in a log: by its UE, its run, its file, or its cell where cells take turns."""

import re
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from replay.layouts.common import PLAIN
from replay.layouts.layout import RUN
from replay.parsing import interleaving
from replay.parsing.columns import Plan
from replay.parsing.names import listed_names, without_subscriber
from replay.parsing.options import NONE
from throughput_core.cadence import SLOW_FROM_S
from throughput_core.cadence_meter import measure_step
from throughput_core.errors import UserError, printable, setting
from throughput_core.fields import CELL, DIRECTION, UE
from throughput_core.jit import Array
from throughput_core.samples import keys

_ROWS_FOR_STEP = 20
_ROWS_TO_SETTLE = 1000  # A pipe gives them one at a time.


class SeriesNames:
    def __init__(self, plan: Plan, log: str | None, is_given: bool) -> None:
        self._plan, self._log, self._is_by_cell = plan, log, False
        self._is_settled = is_given or not log or UE in plan.bindings or plan.layout != PLAIN.name
        self._seen: list[list[Array]] = []
        self._may_be_counter = not self._is_settled and not {CELL, RUN} & plan.bindings.keys()
        self._first_times = np.empty(0)

    def own_cell(self, times: Array) -> str | None:
        """A slow table without a UE or a cell holds the counters of one cell, which its file is named for."""
        if self._may_be_counter and len(self._first_times) < _ROWS_FOR_STEP:
            self._first_times = np.append(self._first_times, times[np.isfinite(times)])[:_ROWS_FOR_STEP]
        step = measure_step(np.zeros(len(self._first_times)), self._first_times) if self._may_be_counter else None
        # Files of one name in several folders are parts of one cell's counters.
        return without_subscriber(re.sub(r".*/|~\d+$", "", str(self._log))) if step and step >= SLOW_FROM_S else None

    def study(self, columns: Mapping[str, pa.Array], raw: Mapping[int, pa.Array], times: Array, mbps: Array) -> None:
        """Look at the first rows for series that take turns."""
        if self._is_settled:
            return
        candidates = [columns.get(CELL, pa.nulls(len(mbps))), *(raw[at] for at in self._plan.suspects)]
        run, direction = (keys(columns.get(name, pa.nulls(len(mbps), pa.string()))) for name in (RUN, DIRECTION))
        is_valid = np.isfinite(times) & np.isfinite(mbps)
        own = times, mbps, run ^ direction, *(keys(each.cast(pa.string())) for each in candidates)
        self._seen.append([each[is_valid] for each in own])
        times, mbps, runs, cells, *suspects = map(np.concatenate, zip(*self._seen, strict=True))
        if len(times) >= _ROWS_TO_SETTLE or len(self._seen) >= _ROWS_TO_SETTLE:
            self._is_settled, self._seen = True, []
        if len(times) < interleaving.FEWEST_ROWS or (is_first := runs == runs[0]).sum() < interleaving.FEWEST_ROWS:
            return
        times, mbps, cells = times[is_first], mbps[is_first], cells[is_first]
        self._is_by_cell |= interleaving.take_turns(cells, times, mbps)
        # Several UEs may still share each cell.
        rows = cells == cells[0] if self._is_by_cell else np.ones(len(cells), np.bool_)
        if rows.sum() >= interleaving.FEWEST_ROWS:
            self._refuse_turns([each[is_first][rows] for each in suspects], times[rows], mbps[rows])

    def _refuse_turns(self, suspects: list[Array], times: Array, mbps: Array) -> None:
        plan = self._plan
        found = [
            at for at, own in zip(plan.suspects, suspects, strict=True) if interleaving.take_turns(own, times, mbps)
        ]
        if not found and interleaving.come_in_turns(times, mbps):
            used = {binding.place for binding in plan.bindings.values()}
            found = [at for at, name in enumerate(plan.header) if at not in used and name.strip()]
        if names := [plan.header[at].strip() for at in found]:
            raise UserError(
                f"its rows are of several UEs or cells in turn. These columns could tell them apart: "
                f"{listed_names(names)}. Choose one, for example {setting('column', {UE: printable(names[0])})}, "
                f"or add {setting('column', {UE: NONE})} if they are of one"
            )

    def of(self, named: pa.Array | None, runs: pa.Array | None, cells: pa.Array | None, count: int) -> pa.Array:
        is_local = named is None or (self._log and self._plan.bindings[UE].column.is_local)
        # A UE's runs are apart too, as each has its own sequence numbers.
        parts = [named, None if runs is None else runs.fill_null("")]
        if named is not None and is_local and cells is not None and "rnti" in self._plan.bindings[UE].column.name:
            parts.insert(0, cells.fill_null(""))  # Each cell hands out its own.
        if self._is_by_cell:
            parts[0], is_local = cells, False
        parts = [pa.repeat(self._log, count).cast(pa.string())] * bool(is_local) + [p for p in parts if p is not None]
        return parts[0] if len(parts) == 1 else pc.binary_join_element_wise(*parts, "#")
