"""From scores to the cells' figures and alarms, and which cells are worth showing."""

import math
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from stream_monitor.monitoring.cells.health import Health, Standing
from stream_monitor.monitoring.cells.judge import STATES
from stream_monitor.monitoring.cells.periods import Ballots, OpenPeriods
from stream_monitor.monitoring.cells.rules import Rules, period_end
from stream_monitor.monitoring.cells.table import CellTable
from stream_monitor.monitoring.events import Event
from stream_monitor.pipeline import Scores
from throughput_core.cadence import EACH_SECOND, Cadence
from throughput_core.errors import UserError
from throughput_core.fields import CELL, DIRECTION
from throughput_core.jit import Array
from throughput_core.samples import Samples, has, is_uplink, keys, texts
from throughput_core.state.keytable import KeyTable
from throughput_core.state.stored import Stored

WORST, MAX_AT_FAULT, MAX_WATCHED = 10, 200, 200  # How many are exported.
_FEWEST_SAMPLES = 10


class Cell(NamedTuple):
    """None where a figure is undefined or not current."""

    name: str
    standing: Standing
    samples: float | None
    mbps: float | None
    mae: float | None
    last_value_mae: float | None


class Cells(Stored):
    def __init__(
        self, series: KeyTable, watched: Sequence[str] = (), sensitivity: float = 1.0, floor_mbps: float | None = None
    ) -> None:
        if len(watched) > MAX_WATCHED:
            raise UserError(f"at most {MAX_WATCHED} cells can be watched")
        self._rules_for = partial(Rules.of, sensitivity=sensitivity, floor_mbps=floor_mbps)
        self.table, self._ballots, self._open = CellTable(), Ballots(series), OpenPeriods()
        self.health = Health(self.table, self._rules_for(EACH_SECOND))
        self._watched = keys(pa.array(map(os.fsencode, watched), pa.binary()))
        self.closed_through, self._has_downlink = -math.inf, np.zeros(1, np.bool_)
        self.outbox: list[Array] | None = None  # If it is a list, closed periods go there, to be pooled and not judged.

    def parts(self) -> Mapping[str, Array | Stored]:
        judging = {"ballots": self._ballots, "periods": self._open, "health": self.health}
        return {**self.table.parts(), **judging, "has_downlink": self._has_downlink}

    def rows_in_use(self, name: str) -> int | None:
        return self.table.rows_in_use(name)

    def use(self, cadence: Cadence) -> None:
        self.table.cadence, self.health.rules = cadence, self._rules_for(cadence)

    def record(self, scores: Scores, is_misfit: Array) -> list[Event]:
        rules, watermarks = self.health.rules, scores.timing.watermark
        counts = self._in_judged_direction(scores.samples)
        cells = self.table.record(texts(scores.samples, CELL), counts, scores, is_misfit)
        self._open.add(self._ballots.add(cells, counts, scores, rules))
        if (through := period_end(watermarks[-1], rules) - rules.period_s) == self.closed_through:
            return []
        self.closed_through = through
        self._open.add(self._ballots.overdue(watermarks[-1]))
        if not len(periods := self._open.close(watermarks[-1])):
            return []
        if self.outbox is not None:
            self.outbox += [] if scores.is_repeat else [periods]
            return []
        return self.health.judge(periods, lambda end: scores.recorded_lead(int(np.argmax(watermarks >= end))))

    def _in_judged_direction(self, samples: Samples) -> Array:
        """The downlink, or the uplink of a feed that has had nothing else. A mean of both would be neither's."""
        if not has(samples, DIRECTION):
            self._has_downlink[0] = True
            return np.ones(len(samples), np.bool_)
        is_downlink = ~is_uplink(texts(samples, DIRECTION))
        has_downlink = self._has_downlink | np.logical_or.accumulate(is_downlink)
        self._has_downlink[0] = has_downlink[-1]
        counts: Array = is_downlink | ~has_downlink
        return counts

    def at_fault(self) -> Counter[str]:
        """How many cells are in each state."""
        return Counter(STATES[state] for state in self.health.cells.rows["state"][self.health.at_fault()].tolist())

    def notable(self) -> list[Cell]:
        """Those that are watched or at fault, furthest below their normal, and predicted worst for their rate."""
        heard, at_fault, rows = self.table.heard(), self.health.at_fault(), self.health.cells.rows
        recent, cadence = self.table.recent(heard), self.table.cadence
        is_known = recent.samples >= min(_FEWEST_SAMPLES, cadence.expiry_s / cadence.step_s / 2)
        normal = rows["normals"][heard, 0] ** 2 * (1 + rows["spread"][heard])
        with np.errstate(all="ignore"):
            mbps = np.where(is_known, recent.mbps, np.nan)
            # Cells without a normal come after the others, the slowest first.
            shares = np.where(normal > 0, np.minimum(mbps / normal, 1e3), 1e3 + mbps)
            errors = np.where(np.isnan(recent.mae), recent.last_value_mae, recent.mae) / np.where(
                mbps > 0, mbps, np.nan
            )
        chosen = np.concatenate(
            [
                heard[np.isin(self.table.keys.nodes["key"][heard], self._watched)],
                at_fault[_least(-rows["usual_ues"][at_fault], MAX_AT_FAULT)],
                heard[_least(shares, WORST)],
                heard[_least(-errors, WORST)],
            ]
        )
        figures = np.column_stack(self.table.recent(chosen)[:-1]).tolist()
        cells = (
            Cell(self.table.name(slot), self.health.standing(slot), *(None if math.isnan(x) else x for x in own))
            for slot, own in zip(chosen.tolist(), figures, strict=True)
        )
        return list({cell.name: cell for cell in cells}.values())

    def most_misfit(self, count: int) -> list[str]:
        misfits = self.table.recent(slots := self.table.heard()).misfits
        return [self.table.name(slot) for slot in slots[_least(np.where(misfits > 0, -misfits, np.nan), count)]]


def _least(values: Array, count: int) -> Array:
    places = np.flatnonzero(~np.isnan(values))
    if len(places) > count:
        places = places[np.argpartition(values[places], count)[:count]]
    least: Array = places[np.argsort(values[places], kind="stable")]
    return least
