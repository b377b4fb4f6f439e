"""Sums for each cell and period of event time, in which every UE counts once however much it sends.

A UE's *vote* is the mean rate of its active samples in the first cell that it has in the period. Votes are summed as
square roots, which tames the fastest UEs and needs no floor at zero. The sums of several daemons can be added up.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from stream_monitor.monitoring.cells.rules import Rules, period_end
from stream_monitor.pipeline import Scores
from throughput_core.causes import SIGNS, sign_readings
from throughput_core.clock import Timing
from throughput_core.features.history import FIRST
from throughput_core.fields import TIME
from throughput_core.jit import Array, Record, inline, kernel
from throughput_core.samples import NO_KEY, UPLINK_BITS, numbers
from throughput_core.state.keytable import NO_SLOT, KeyTable, SideTable
from throughput_core.state.stored import Stored, fill

NO_CELL = np.uint64(1)  # The key for samples that name none.
READINGS = len(SIGNS)
_SIGNAL = [sign.reading for sign in SIGNS].index("rsrp_dbm")
_MOST_OPEN = 4_000_000

PERIOD = np.dtype(
    [
        ("cell", "u8"),
        ("end", "f8"),
        ("recorded_shift", "f8"),  # A replay's own times minus those that it is played at.
        *((name, "f8") for name in ("roots", "rates")),  # Of the votes.
        *((name, "f4") for name in ("highest_root", "lowest_root")),
        ("heard", "u4"),  # UEs, idle or not.
        ("ues", "u4"),  # Votes.
        ("own", "u4"),  # Votes of a series that is the cell itself, as in a feed of counters.
        ("untimely", "u4"),  # Samples that came meanwhile, and could not be placed.
        *((name, "f4", READINGS) for name in ("readings", "with_readings")),
    ]
)
_BALLOT = np.dtype(
    [
        *(("cell", "u8"), ("end", "f8"), ("recorded_shift", "f8")),
        *(("total", "f4"), ("count", "u4"), ("readings", "f4", READINGS), ("is_own", "?")),
        ("only_cell", "u8"),  # NO_CELL once it has been in two.
    ]
)


class _Batch(NamedTuple):
    cells: Array
    votes_at_all: Array
    series: Array
    slots: Array
    status: Array
    recorded: Array
    measured: Array
    active: Array
    readings: Array


class Ballots(Stored):
    """Each series' period so far."""

    STORED = ("series",)

    def __init__(self, series: KeyTable) -> None:
        self._table, self.series = series, SideTable(_BALLOT, series)

    def add(self, cells: Array, votes_at_all: Array, scores: Scores, rules: Rules) -> Array:
        """Gives the votes that these samples complete, as periods."""
        features, samples = scores.features, scores.samples
        about = cells, votes_at_all, scores.series, features.slots, features.status, numbers(samples, TIME)
        votes = np.empty(len(cells), PERIOD)
        batch = _Batch(*about, *scores.outcome, sign_readings(samples))
        return votes[: _add(self.series.rows, batch, scores.timing, rules, votes)]

    def overdue(self, watermark: float) -> Array:
        """The votes of series that have sent nothing since."""
        rows = self.series.rows[: len(self._table) + 1]
        slots = np.flatnonzero((rows["cell"] != NO_KEY) & (rows["end"] <= watermark))
        return _cast_all(rows, slots, np.empty(len(slots), PERIOD))


class OpenPeriods(Stored):
    def __init__(self) -> None:
        self._table = KeyTable(PERIOD, _MOST_OPEN, idle_s=2.0**62)

    def add(self, parts: Array) -> None:
        keys = parts["cell"] + (1000 * parts["end"]).astype(np.int64).view(np.uint64) * np.uint64(0xD6E8FEB86659FD93)
        _add_all(self._table.rows, *self._table.find(keys, np.zeros(len(parts))), parts)

    def close(self, through: float) -> Array:
        """Take out those that have ended, oldest first."""
        rows = self._table.rows[: len(self._table) + 1]
        slots = np.flatnonzero((rows["cell"] != NO_KEY) & (rows["end"] <= through))
        closed: Array = rows[slots[np.lexsort((rows["cell"][slots], rows["end"][slots]))]]
        rows[slots] = rows[NO_SLOT]
        self._table.release(slots)
        return closed

    def snapshot(self) -> dict[str, Array]:
        rows = self._table.rows[: len(self._table) + 1]
        return {"rows": rows[rows["cell"] != NO_KEY]}

    def restore(self, arrays: Mapping[str, Array], is_same_model: bool = True) -> None:
        if "rows" in arrays:
            fill(rows := np.zeros(len(arrays["rows"]), PERIOD), arrays["rows"])
            self.add(rows)


@kernel
def _add(table: Array, batch: _Batch, timing: Timing, rules: Rules, votes: Array) -> int:
    count = 0
    for i, time in enumerate(timing.time):
        if not batch.votes_at_all[i]:
            continue
        cell, shift = max(batch.cells[i], NO_CELL), batch.recorded[i] - time
        if not timing.watermark[i] <= time <= timing.lead[i] + rules.lateness_s:
            begin(votes[count], cell, period_end(timing.lead[i], rules), shift)
            votes[count].untimely = 1
            count += 1
            continue
        ballot, end = table[batch.slots[i]], period_end(time, rules)
        if ballot.cell != NO_KEY and (end > ballot.end or batch.status[i] == FIRST):
            _cast(ballot, votes[count])
            count += 1
        if ballot.cell == NO_KEY:
            ballot.cell, ballot.end, ballot.recorded_shift, ballot.total, ballot.count = cell, end, shift, 0, 0
            is_same = batch.status[i] == FIRST or ballot.only_cell == cell or not ballot.only_cell
            ballot.only_cell = cell if is_same else NO_CELL
            # A slow series that stays in its cell, and measures no signal, is a counter whatever it is called.
            is_counter = rules.is_slow and ballot.only_cell != NO_CELL and math.isnan(batch.readings[_SIGNAL, i])
            ballot.is_own = is_counter or cell in (batch.series[i], batch.series[i] ^ UPLINK_BITS)
            ballot.readings[:] = np.nan
        if ballot.cell == cell and ballot.end == end and batch.active[i] != 0:  # A UE that does not say is active.
            ballot.count += 1
            ballot.total += batch.measured[i]
            for k in range(READINGS):
                if not math.isnan(batch.readings[k, i]):
                    ballot.readings[k] = batch.readings[k, i]
    return count


@inline
def begin(period: Record, cell: np.uint64, end: float, recorded_shift: float) -> None:
    period.cell, period.end, period.recorded_shift = cell, end, recorded_shift
    period.roots = period.rates = period.highest_root = period.lowest_root = 0
    period.heard = period.ues = period.own = period.untimely = 0
    for k in range(READINGS):
        period.readings[k] = period.with_readings[k] = 0


@inline
def _cast(ballot: Record, vote: Record) -> None:
    begin(vote, ballot.cell, ballot.end, ballot.recorded_shift)
    vote.heard, ballot.cell = 1, NO_KEY
    if ballot.count:
        vote.ues, vote.own, vote.rates = 1, ballot.is_own, ballot.total / ballot.count
        vote.roots = vote.highest_root = vote.lowest_root = math.sqrt(vote.rates)
        for k in range(READINGS):
            if not math.isnan(ballot.readings[k]):
                vote.readings[k], vote.with_readings[k] = ballot.readings[k], 1


@kernel
def _cast_all(table: Array, slots: Array, votes: Array) -> Array:
    for k, slot in enumerate(slots):
        _cast(table[slot], votes[k])
    return votes


@inline
def add_to(period: Record, part: Record) -> None:
    if part.ues:
        period.highest_root = max(period.highest_root, part.highest_root)
        period.lowest_root = min(period.lowest_root, part.lowest_root) if period.ues else part.lowest_root
    period.roots += part.roots
    period.rates += part.rates
    period.heard += part.heard
    period.ues += part.ues
    period.own += part.own
    period.untimely += part.untimely
    for k in range(READINGS):
        period.readings[k] += part.readings[k]
        period.with_readings[k] += part.with_readings[k]


@kernel
def _add_all(table: Array, slots: Array, is_new: Array, parts: Array) -> None:
    for k, slot in enumerate(slots):
        period, part = table[slot], parts[k]
        if is_new[k] or period.cell == NO_KEY:
            begin(period, part.cell, part.end, part.recorded_shift)
        add_to(period, part)
