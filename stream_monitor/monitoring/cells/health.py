"""Every cell's state and the network's, and the events of their changes."""

import math
from collections import deque
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stream_monitor.monitoring.cells import judge, level
from stream_monitor.monitoring.cells.judge import CHANGE, HEALTH, NETWORK, REASONS, SILENT, STATES, WELL
from stream_monitor.monitoring.cells.periods import NO_CELL
from stream_monitor.monitoring.cells.rules import Rules
from stream_monitor.monitoring.cells.table import CellTable
from stream_monitor.monitoring.cells.week import WEEK
from stream_monitor.monitoring.events import EVENTS_VERSION, Event, rounded
from throughput_core.causes import CAUSES, likely_cause
from throughput_core.jit import Array, Record
from throughput_core.samples import NO_KEY
from throughput_core.state.keytable import SideTable
from throughput_core.state.stored import Stored

_CAUSES = (None, *CAUSES, "silence")
_MOST_ENDED = 1000
_ENDINGS = {"new_normal": "is now taken as normal", "too_few_ues": "has too few UEs to be judged any longer"}


class Standing(NamedTuple):
    state: str | None  # None if it is well.
    cause: str | None
    normal_mbps: float | None
    normal_ues: float


class Fault(NamedTuple):
    cell: int | None  # Its key; None for the network.
    start: float  # In played time.
    end: float


class Health(Stored):
    STORED = ("cells", "weeks", "wholes", "whole_weeks", "commons")

    def __init__(self, table: CellTable, rules: Rules) -> None:
        self._table, self.rules = table, rules
        self.cells, self.weeks = SideTable(HEALTH, table.keys), SideTable(WEEK, table.keys)
        self.wholes, self.whole_weeks = np.zeros(judge.WHOLES, HEALTH), np.zeros(judge.WHOLES, WEEK)
        self._ended: deque[Fault] = deque(maxlen=_MOST_ENDED)
        self.commons = np.zeros(3, level.COMMON)

    @property
    def judged_through(self) -> float:
        return float(self.wholes["counted_at"][NETWORK]) or -math.inf

    def judge(self, periods: Array, raised_at: Callable[[float], float]) -> list[Event]:
        """`periods` are whole, and oldest first. `raised_at` gives the time of an event from its period's end."""
        keys = np.where(periods["cell"] == NO_CELL, NO_KEY, periods["cell"]).astype(np.uint64)
        slots, held = self._table.keys.peek(keys)[0], self.cells.rows[: len(self._table.keys) + 1]
        periods["cell"][slots == 0] = NO_CELL
        is_crowded = (periods["ues"] >= level.FEWEST_UES) | (periods["own"] > 0) | self.rules.is_slow
        could_be_missed = (held["usual_ues"] >= np.where(held["is_load"], 0.1, 1)) & (held["judged_at"] != 0)
        watched = np.union1d(np.flatnonzero(could_be_missed | (held["state"] != WELL)), slots[is_crowded & (slots > 0)])
        tables = judge.Tables(self.cells.rows, self.weeks.rows, self.wholes, self.whole_weeks, self.commons)
        changes = np.empty(len(periods) + len(watched) + 1, CHANGE)
        events: list[Event] = []
        for start, end in pairwise([0, *(np.flatnonzero(np.diff(periods["end"])) + 1).tolist(), len(periods)]):
            count = judge.judge(tables, periods[start:end], slots[start:end], watched, self.rules, changes)
            events += filter(None, (self._event(change, raised_at) for change in changes[:count]))
        return events

    def faults(self, is_current: bool = False) -> list[Fault]:
        """Those that are on, and unless `is_current`, the latest that ended in a recovery."""
        rows = [*self.cells.rows[self.at_fault()], *(row for row in self.wholes[: NETWORK + 1] if row["state"])]
        return [self._fault(row, math.inf) for row in rows if row["since"] > -math.inf] + (
            [] if is_current else list(self._ended)
        )

    def accept(self) -> None:
        """Take what is at fault as normal, from the next period on."""
        self.cells.rows["since"][self.at_fault()] = self.wholes["since"][NETWORK] = -math.inf

    def _fault(self, row: Record, end: float) -> Fault:
        """A slide begins long before its alarm."""
        return Fault(int(row["key"]) or None, float(row["since"]) - self.rules.ageing * self.rules.period_s, end)

    def expect_fewer(self) -> None:
        """Part of the feed has gone elsewhere, so whoever is missing from now on is not silent."""
        for rows in (self.cells.rows[: len(self._table.keys) + 1], self.wholes):
            rows["counted"][rows["state"] != SILENT] = rows["quiet_periods"] = 0

    def at_fault(self) -> Array:
        rows, held = self.cells.rows[: len(self._table.keys) + 1], self._table.keys.nodes["key"]
        slots = np.flatnonzero(rows["state"] != WELL)
        own: Array = slots[rows["key"][slots] == held[slots]]
        return own

    def standing(self, slot: int | None) -> Standing:
        """Of a cell, or of the network."""
        row = self.wholes[NETWORK] if slot is None else self.cells.rows[slot]
        if slot is not None and row["key"] != self._table.keys.nodes["key"][slot]:
            return Standing(None, None, None, 0)
        normal_mbps = level.figures(row, self.rules)[1] if row["normals"][0] else None
        state = STATES[row["state"]] if row["state"] else None
        return Standing(state, _CAUSES[row["cause"]], normal_mbps, float(row["usual_ues"]))

    def network_mbps(self) -> float | None:
        network = self.wholes[NETWORK]
        is_current = network["filled"] >= self.rules.window and network["judged_at"] == network["counted_at"]
        return level.figures(network, self.rules)[0] if is_current else None

    def _event(self, change: Record, raised_at: Callable[[float], float]) -> Event | None:
        state, is_cell = STATES[change["state"]], change["slot"] >= 0
        row = self.cells.rows[change["slot"]] if is_cell else self.wholes[NETWORK]
        if change["state"] == WELL and REASONS[change["reason"]] != "new_normal":
            self._ended.append(self._fault(row, float(change["end"])))
        row["cause"] = _CAUSES.index(cause := _cause(change, is_cell))
        if not (is_cell or WELL in (change["before"], change["state"])):  # The network has only one alarm.
            return None
        name = f"cell_{state}" if is_cell else "network_degraded" if change["state"] else "network_recovered"
        cell_id, reason = self._table.name(change["slot"]) if is_cell else None, REASONS[change["reason"]]
        figures = {key: rounded(change[key]) for key in ("mbps", "normal_mbps", "ues", "normal_ues")}
        subject = f"cell {cell_id}" if is_cell else "the whole network"
        return Event(
            time=raised_at(float(change["end"])),
            event=name,
            cell_id=cell_id,
            cause=cause,
            reasons=(reason,) if reason else (),
            mbps=figures["mbps"],
            normal_mbps=figures["normal_mbps"],
            ues=figures["ues"],
            normal_ues=figures["normal_ues"],
            message=f"{subject} {self._told(change, cause)}",
            version=EVENTS_VERSION,
        )

    def _told(self, change: Record, cause: str | None) -> str:
        state, reason = STATES[change["state"]], REASONS[change["reason"]]
        if change["state"] == WELL:
            return _ENDINGS.get(reason or "", "has recovered")
        if change["state"] == SILENT:
            usually = (
                "its counter has stopped"
                if change["is_load"]
                else f"normally {change['normal_ues']:.0f} UEs are active"
            )
            return f"has gone silent: {usually}"
        carries = "it carries" if change["is_load"] else f"its {change['ues']:.0f} active UEs get"
        against = f"the floor of {self.rules.floor_mbps:g}" if reason else f"its normal {change['normal_mbps']:.3g}"
        verb = "has" if state == "collapsed" else "is"
        return f"{verb} {state}: {carries} {change['mbps']:.3g} Mbit/s, against {against}" + (
            f"; likely cause: {cause}" if cause else ""
        )


def _cause(change: Record, is_cell: bool) -> str | None:
    if change["state"] in (WELL, SILENT):
        return "silence" if change["state"] == SILENT and not is_cell else None
    return likely_cause(change["falls"].tolist(), math.inf if change["is_load"] else change["ues"])
