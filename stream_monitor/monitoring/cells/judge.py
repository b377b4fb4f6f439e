"""Decides, period by period, which state each cell and the network are in.

The network is judged like a cell that holds every vote. It is at fault only if most votes are in cells that look low,
and those are more than one. A cell is then judged by what it has lost beyond that.
"""

from typing import NamedTuple

import numpy as np

from stream_monitor.monitoring.cells import level, presence, week
from stream_monitor.monitoring.cells.periods import NO_CELL, PERIOD, READINGS, add_to, begin
from stream_monitor.monitoring.cells.rules import Rules
from throughput_core.jit import Array, Record, kernel, shared

STATES = ("recovered", "degraded", "collapsed", "silent")
WELL, DEGRADED, COLLAPSED, SILENT = range(len(STATES))
REASONS = (None, "below_floor", "new_normal", "too_few_ues")
_OWN_NORMAL, _BELOW_FLOOR, _NEW_NORMAL, _TOO_FEW_UES = range(len(REASONS))

NEW_NORMAL_S = 86_400.0
_NETWORK_CAUTION = 1.4  # Its alarm is critical, and each daemon of a group may raise it.
_LOOKS_LOW, _WIDESPREAD = 0.8, 0.7
_STILL_COLLAPSED, _STOPPED = 0.35, 0.02
_CELL_QUIET, _NETWORK_QUIET, _FEED_ALIVE = 1 / 8, 0.4, 0.25  # Shares of the usual number of UEs.

HEALTH = np.dtype(
    [
        ("key", "u8"),
        *((name, "f8") for name in ("since", "counted_at", "recorded_shift")),
        *(*level.STATE, *presence.STATE, *week.STATE),
        *(("calm_periods", "f4"), ("state", "u1"), ("cause", "u1")),
    ],
    align=True,
)
# Judged like cells: all votes, those of the cells that are too small to be judged alone, and all UEs that were heard.
NETWORK, _REST, _FEED = range(3)
WHOLES = 3
_LAST, _NEXT, _ALONE = range(3)  # What the cells have in common: so far, with this period, and nothing.
CHANGE = np.dtype(
    [
        *(
            ("slot", "i8"),
            ("end", "f8"),
            ("before", "u1"),
            ("state", "u1"),
            ("reason", "u1"),
        ),  # The network has slot -1.
        *((name, "f8") for name in ("mbps", "normal_mbps", "ues", "normal_ues")),
        ("falls", "f4", READINGS),
        ("is_load", "?"),
    ]
)


class Tables(NamedTuple):
    cells: Array
    weeks: Array
    wholes: Array
    whole_weeks: Array
    commons: Array


@kernel
def judge(tables: Tables, periods: Array, slots: Array, watched: Array, rules: Rules, changes: Array) -> int:
    """Take one period's sums, and fill in `changes`. `watched` are the cells that may be missed, or are at fault."""
    sums, is_judged = np.empty(2, PERIOD), np.zeros(len(periods), np.bool_)
    network, common, end = tables.wholes[NETWORK], tables.commons[_LAST], periods[0].end
    _take(tables, periods, slots, rules, sums, is_judged)
    is_widespread, is_spreading = _breadth(tables, slots[is_judged], end, rules)
    missed = _most_missed_in_one(tables.cells, watched, end)  # One cell is neither the feed nor the network.
    is_alive = _is_feed_alive(tables.wholes, sums[NETWORK].heard, missed, rules)

    before = network.state
    if network.judged_at == end and (is_widespread or before != WELL):
        _judge_level(network, rules, tables.commons[_ALONE], 1.0, _NETWORK_CAUTION)
    if is_alive:
        _judge_presence(network, sums[NETWORK], rules, _NETWORK_QUIET, missed, True)
    count = _note(network, -1, before, end, rules, changes, 0)

    is_shared, network_share = is_widespread or network.state != WELL, 1.0
    if is_shared:
        network_share = min(level.share(network, rules) if level.is_ready(network, rules) else 1.0, 0.99)
    may_fall = network_share > level.COLLAPSED_SHARE and (is_shared or not is_spreading)
    may_be_silent = network.state != SILENT and not network.quiet_periods
    for k, period in enumerate(periods):
        if period.cell != NO_CELL:
            cell, before = tables.cells[slots[k]], tables.cells[slots[k]].state
            if is_judged[k] and (may_fall or before != WELL):
                _judge_level(cell, rules, common, network_share, 1.0)
            if is_alive:
                _judge_presence(cell, period, rules, _CELL_QUIET, 0.0, may_be_silent)
            count = _note(cell, slots[k], before, end, rules, changes, count)

    nothing = sums[_REST]
    begin(nothing, NO_CELL, end, periods[0].recorded_shift)
    for slot in watched:
        cell, before = tables.cells[slot], tables.cells[slot].state
        if cell.counted_at != end:
            if cell.recorded_shift != nothing.recorded_shift:  # Its log has ended, and another is playing.
                presence.restart(cell)
            elif is_alive:
                _enter(cell, tables.weeks[slot], nothing, rules)
                _judge_presence(cell, nothing, rules, _CELL_QUIET, 0.0, may_be_silent)
            count = _note(cell, slot, before, end, rules, changes, count)
    return count


@shared
def _take(tables: Tables, periods: Array, slots: Array, rules: Rules, sums: Array, is_judged: Array) -> None:
    """Add the period to each cell's window, and its `sums` to the wholes'."""
    network, commons = tables.wholes[NETWORK], tables.commons
    for at in (NETWORK, _REST):
        begin(sums[at], NO_CELL, periods[0].end, periods[0].recorded_shift)
    commons[_NEXT], loads = commons[_ALONE], 0
    for k, period in enumerate(periods):
        add_to(sums[NETWORK], period)
        if period.cell != NO_CELL:
            cell = tables.cells[slots[k]]
            # A log that goes back in time may be of another cell with that name.
            is_earlier = period.end + period.recorded_shift < cell.counted_at + cell.recorded_shift - rules.forget_s
            if cell.key != period.cell or (is_earlier and cell.state == WELL):
                _begin(tables.cells, tables.weeks, slots[k], period.cell)
            _enter(cell, tables.weeks[slots[k]], period, rules)
            is_judged[k] = _is_crowded(cell, period, rules)
            if is_judged[k]:
                level.push(cell, period, rules, commons[_LAST], network.state == WELL and cell.state == WELL)
                level.contribute(cell, commons[_NEXT])
            loads += cell.is_load * period.ues
        if not is_judged[k]:
            add_to(sums[_REST], period)
    commons[_LAST], network.is_load = commons[_NEXT], 2 * loads > sums[NETWORK].ues
    for at in range(WHOLES):
        whole = tables.wholes[at]
        _enter(whole, tables.whole_weeks[at], sums[NETWORK], rules)
        if at != _FEED and sums[at].ues >= (2 if whole.is_load else level.FEWEST_UES):
            level.push(whole, sums[at], rules, commons[_ALONE], network.state == WELL)


@shared
def _is_feed_alive(wholes: Array, heard: int, excused: float, rules: Rules) -> bool:
    """A feed that stays so small for long is taken as it is."""
    feed = wholes[_FEED]
    if not presence.is_quiet(feed, heard + excused, _FEED_ALIVE, rules):
        feed.quiet_periods = 0
        presence.learn(feed, heard, rules)
        return True
    feed.quiet_periods += 1
    if feed.quiet_periods * rules.period_s > rules.forget_s:
        presence.restart(feed)
        presence.restart(wholes[NETWORK])
    return False


@shared
def _most_missed_in_one(cells: Array, watched: Array, end: float) -> float:
    most = 0.0
    for slot in watched:
        cell = cells[slot]
        most = max(most, cell.usual_ues - (cell.counts[0] if cell.judged_at == end else 0.0))
    return most


@shared
def _breadth(tables: Tables, slots: Array, end: float, rules: Rules) -> tuple[bool, bool]:
    """Whether most votes, and more than one cell, look low: over the window, and in its last period."""
    votes, low_votes, low_cells = 0.0, np.zeros(2), np.zeros(2)
    for k in range(len(slots) + 1):
        is_rest = k == len(slots)
        cell = tables.wholes[_REST] if is_rest else tables.cells[slots[k]]
        if cell.judged_at == end and (level.is_ready(cell, rules) or level.is_under_floor(cell, rules)):
            votes += cell.counts[0]
            for at, share in enumerate((level.share(cell, rules), level.latest_share(cell))):
                if share < _LOOKS_LOW or level.is_under_floor(cell, rules):
                    low_votes[at] += cell.counts[0]
                    low_cells[at] += 1 + is_rest
    return (
        low_cells[0] > 1 and low_votes[0] >= _WIDESPREAD * votes,
        low_cells[1] > 1 and low_votes[1] >= _WIDESPREAD * votes,
    )


@shared
def _begin(cells: Array, weeks: Array, slot: int, key: int) -> None:
    if cells[slot].judged_at:  # Otherwise its week is still zeros that take no memory.
        weeks[slot] = weeks[0]
    cells[slot] = cells[0]
    cells[slot].key = key


@shared
def _enter(cell: Record, own_week: Record, period: Record, rules: Rules) -> None:
    if not 0 < period.end - cell.counted_at <= rules.forget_s and cell.state != SILENT:
        presence.restart(cell)
    cell.counted_at, cell.recorded_shift = period.end, period.recorded_shift
    if cell.judged_at:
        week.follow(cell, own_week, period.end + period.recorded_shift - rules.period_s / 2, rules.period_s)
    else:
        cell.daily_level = cell.least_daily_level = cell.least_daily_ues = np.nan


@shared
def _is_crowded(cell: Record, period: Record, rules: Rules) -> bool:
    """Enough to be judged. A counter is, if it is alone."""
    is_load = period.ues == period.own == 1
    if period.ues and cell.is_load and not is_load:
        cell.periods = cell.filled = 0
        presence.restart(cell)
    if period.ues and cell.periods == 0:
        cell.is_load = is_load
    return bool(period.ues >= (1 if cell.is_load else level.FEWEST_UES))


@shared
def _judge_level(cell: Record, rules: Rules, common: Record, network_share: float, caution: float) -> None:
    if cell.state == SILENT or cell.filled < rules.window:
        return
    if cell.state == WELL:
        if level.is_low(cell, rules, common, network_share, caution):
            cell.state = COLLAPSED if level.is_collapsed(cell, rules) else DEGRADED
        return
    share = level.share(cell, rules) if cell.periods else 1.0
    is_back = share > level.RECOVERED_SHARE ** (1 / rules.sensitivity) and not level.is_low(
        cell, rules, common, 1.0, caution
    )
    is_back = is_back and level.figures(cell, rules)[0] >= rules.floor_mbps
    cell.calm_periods = cell.calm_periods + 1 if is_back else 0
    has_leapt = cell.state == COLLAPSED and level.has_leapt_back(cell, rules)
    if cell.calm_periods >= rules.window or has_leapt:
        cell.state = WELL
        level.unlearn(cell)
    elif cell.is_load:  # Its normal moves too fast for a change of state to be news, unless it stops.
        cell.state = COLLAPSED if share < _STOPPED else cell.state
    elif level.is_collapsed(cell, rules):
        cell.state = COLLAPSED
    elif cell.state == COLLAPSED and _has_settled_between(cell, rules):
        cell.state = DEGRADED


@shared
def _has_settled_between(cell: Record, rules: Rules) -> bool:
    """On its way back to normal, it is not called degraded."""
    normal = level.expected(cell) ** 2
    for k in range(rules.window):
        if not _STILL_COLLAPSED * normal < cell.levels[k] ** 2 < level.RECOVERED_SHARE * normal:
            return False
    return True


@shared
def _judge_presence(
    cell: Record, period: Record, rules: Rules, quiet_share: float, excused: float, may_be_silent: bool
) -> None:
    if cell.state == SILENT:
        is_back = period.ues > min(2 * quiet_share, 0.6) * presence.expected(cell)
        cell.calm_periods = cell.calm_periods + 1 if is_back else 0
        is_low = cell.judged_at == period.end and cell.periods > 0 and level.latest_share(cell) < level.COLLAPSED_SHARE
        if cell.calm_periods >= 2 and (cell.filled >= rules.window or not is_low):
            cell.state, cell.quiet_periods = COLLAPSED if is_low else WELL, 0
    elif period.untimely > period.ues:
        return
    elif presence.is_quiet(cell, period.ues + excused, quiet_share, rules):
        cell.quiet_periods += 1
        if cell.quiet_periods >= rules.window and may_be_silent:
            cell.state, cell.filled = SILENT, 0
    else:
        cell.quiet_periods = 0
        presence.learn(cell, period.ues, rules)
    week.note_ues(cell, period.ues, cell.state != WELL or cell.quiet_periods > 0)


@shared
def _note(cell: Record, slot: int, before: int, end: float, rules: Rules, changes: Array, count: int) -> int:
    """End an alarm that can no longer hold, and add the cell to the changes if its state is new."""
    reason = _OWN_NORMAL
    if cell.state == before != WELL:
        if end - cell.since >= NEW_NORMAL_S and (cell.state == SILENT or not level.is_under_floor(cell, rules)):
            cell.state, reason = WELL, _NEW_NORMAL
        elif cell.state != SILENT and abs(end - cell.judged_at) > rules.forget_s:
            cell.state, reason = WELL, _TOO_FEW_UES
    if cell.state == before:
        return count
    if cell.state in (DEGRADED, COLLAPSED) and level.is_under_floor(cell, rules):
        reason = _BELOW_FLOOR
    cell.since, cell.calm_periods = end if before == WELL else cell.since, 0
    change = changes[count]
    change.slot, change.end, change.state, change.reason, change.is_load = slot, end, cell.state, reason, cell.is_load
    change.mbps, change.normal_mbps, change.ues = level.figures(cell, rules)
    change.before, change.normal_ues = before, cell.usual_ues
    change.falls[:] = cell.normal_readings - cell.readings
    if not cell.periods:
        change.falls[:], change.normal_mbps = np.nan, np.nan
    if cell.filled < rules.window or reason == _TOO_FEW_UES:
        change.mbps = change.ues = np.nan
    if reason == _NEW_NORMAL:
        cell.periods = 0
        presence.restart(cell)
    return count + 1
