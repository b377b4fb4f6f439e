"""Event time: how far the feed has got by its samples' own timestamps, some of which are late or wrong.

The *lead* is the latest time that can be believed. One sample may move it a little. A jump, either way, takes most
of a panel of series: those with the lowest keys, so that neither the order of arrival nor a flood decides who votes.
The *watermark* trails the lead by as much as samples have lately been late, and what is before it is judged. That
cannot be undone, so it also waits for a quarter of the panel: one series alone can walk the lead anywhere.
"""

import math
from typing import NamedTuple

import numpy as np

from throughput_core.cadence import Cadence
from throughput_core.jit import Array, Record, inline, kernel
from throughput_core.state.stored import Stored

GRACE_S = 5.0
WAITED_FOR_SHARE = 0.1  # The watermark waits for late samples if they are at least this share of the feed.
_DELAY_MARGIN = 1.25
_DELAY_BINS = 48  # Two for each doubling, from a second up.
_SETTLING_S = 180.0  # Until then nothing is known of delays, and the longest are waited for.
_PANEL = 32
_VOTES = 3  # A jump must have the majority this many times in a row.
_MISSED_STEPS = 3  # A jump over no more than this needs it once.
_RECENT_S = 30.0
_UPLOAD_EXPIRIES = 12  # A run of old samples may be one UE's upload of what it had saved, up to this long.

_STATE = np.dtype(
    [
        ("samples", "i8"),
        ("lead", "f8"),
        ("stride", "f8"),  # Its last step, which shows how sparse the feed is.
        ("highest", "f8"),
        ("elapsed", "f8"),
        ("backed", "f8"),  # A quarter of the panel had got this far when it was last asked,
        ("trusted", "f8"),  # so the watermark may follow the lead up to here.
        ("began", "f8"),
        ("watermark", "f8"),
        ("allowed_delay", "f8"),
        ("delays", "f8", _DELAY_BINS),  # Counts that fade,
        ("reviewed_at", "f8"),  # as of this elapsed time.
        ("recent_samples", "f8"),  # A member that was silent for this many samples has left.
        ("votes", "i8"),
        ("previous", "f8"),
        ("unanswered_s", "f8"),  # How far samples out of step have got since the last one in step,
        ("answered_at", "f8"),  # which came after this many samples.
        ("worst_rank", "u8"),  # No higher rank can join the panel,
        ("vacant_at", "f8"),  # before this many samples.
    ],
    align=True,
)
# Its last time, that minus the lead, and after how many samples it came.
_MEMBER = np.dtype([("rank", "u8"), ("time", "f8"), ("offset", "f8"), ("heard", "f8")])


class Timing(NamedTuple):
    """For each sample: its own time, and the clock once it had arrived."""

    time: Array
    lead: Array
    watermark: Array  # It goes back only when most of the feed's clocks are behind it.
    elapsed: Array  # Seconds that the lead has advanced in all, without its long jumps. It never goes back.


class FeedClock(Stored):
    """
    >>> times = np.array([100, 101, 9e9, 102, 5.0, 103])
    >>> FeedClock().advance(times, np.ones(6, np.uint64), Cadence.of(1)).lead.tolist()
    [100.0, 101.0, 101.0, 102.0, 102.0, 103.0]
    """

    STORED = ("state", "panel")

    def __init__(self) -> None:
        self.state, self.panel = np.zeros(1, _STATE), np.zeros(_PANEL, _MEMBER)
        self.panel["heard"] = -np.inf

    @property
    def elapsed(self) -> float:
        return float(self.state["elapsed"][0])

    def advance(self, times: Array, series: Array, cadence: Cadence) -> Timing:
        timing = Timing(times.astype(np.float64), *np.empty((3, len(times))))
        _advance(self.state, self.panel, series, cadence, timing)
        return timing


@kernel
def _advance(state: Array, panel: Array, series: Array, cadence: Cadence, out: Timing) -> None:
    clock = state[0]
    for i, time in enumerate(out.time):
        if clock.samples == 0:
            _restart(clock, time, cadence)
        clock.samples += 1
        if 0 < time - clock.lead <= max(cadence.ahead_s, min(1.5 * clock.stride, cadence.lateness_s)):
            _move(clock, panel, time, cadence)

        offset, rank = time - clock.lead, series[i] * np.uint64(0x9E3779B97F4A7C15)
        is_out_of_step = offset > 0 or offset < -cadence.ahead_s
        _notice_departures(clock, time, is_out_of_step, cadence)
        if (rank <= clock.worst_rank or clock.samples > clock.vacant_at) and _report(clock, panel, rank, time):
            if is_out_of_step and _has_majority(clock, panel, offset, cadence):
                clock.votes += _VOTES if 0 < offset <= _MISSED_STEPS * cadence.step_s else 1
            elif clock.votes and not _is_outnumbered(clock, panel, cadence):
                clock.votes = 0
            if clock.votes >= _VOTES:
                _jump(clock, panel, time, cadence)

        delay = abs(clock.lead - time)  # If many are early, the lead may yet move to them and leave the rest late.
        if delay <= cadence.lateness_s:
            clock.recent_samples += time <= clock.lead
            clock.delays[0 if delay <= 1 else min(math.ceil(2 * math.log2(delay)), _DELAY_BINS - 1)] += 1
        out.lead[i], out.watermark[i], out.elapsed[i] = clock.lead, clock.watermark, clock.elapsed


@inline
def _restart(clock: Record, time: float, cadence: Cadence) -> None:
    clock.lead = clock.highest = time
    _wait_afresh(clock, time, cadence)


@inline
def _wait_afresh(clock: Record, time: float, cadence: Cadence) -> None:
    clock.began = clock.backed = clock.trusted = time
    clock.allowed_delay, clock.watermark = cadence.lateness_s, time - cadence.lateness_s - GRACE_S


@kernel
def _move(clock: Record, panel: Array, time: float, cadence: Cadence) -> None:
    step = time - clock.lead
    clock.lead, clock.stride = time, step if step <= cadence.lateness_s else 0.0
    if time > clock.highest:
        advance = time - clock.highest if time - clock.highest <= cadence.lateness_s else cadence.step_s
        clock.highest, clock.elapsed = time, clock.elapsed + advance
    if time > clock.backed + cadence.ahead_s:
        clock.backed = _reached_by_a_quarter(clock, panel, time)
    trusted = max(min(time, clock.backed + cadence.ahead_s), time - cadence.lateness_s)
    if trusted > clock.trusted:
        advance = trusted - clock.trusted if trusted - clock.trusted <= cadence.lateness_s else cadence.step_s
        clock.trusted = trusted
        clock.recent_samples /= 1 + advance / max(_RECENT_S, 5 * cadence.step_s)
    if clock.elapsed - clock.reviewed_at >= cadence.drift_tick_s:
        _review_delays(clock, cadence)
    clock.watermark = max(clock.watermark, max(trusted - clock.allowed_delay, time - cadence.lateness_s) - GRACE_S)


@kernel
def _reached_by_a_quarter(clock: Record, panel: Array, lead: float) -> float:
    """And by more than one. Fewer than three members cannot outvote each other, and back any lead."""
    times, present = np.empty(_PANEL), 0
    for member in panel:
        if not _has_left(clock, member):
            at = present
            while at and times[at - 1] < member.time:
                times[at], at = times[at - 1], at - 1
            times[at], present = member.time, present + 1
    return lead if present < 3 else min(float(times[max(present // 4, 1)]), lead)


@inline
def _review_delays(clock: Record, cadence: Cadence) -> None:
    delays, total = clock.delays, 0.0
    for k in range(_DELAY_BINS):
        total += delays[k]
    later, longest = 0.0, _DELAY_BINS - 1
    while longest > 0 and later + delays[longest] <= WAITED_FOR_SHARE * total:
        later, longest = later + delays[longest], longest - 1
    if clock.lead - clock.began >= max(_SETTLING_S, cadence.ahead_s):
        clock.allowed_delay = min(_DELAY_MARGIN * 2 ** (longest / 2), cadence.lateness_s) if longest else 0.0
    kept = math.exp((clock.reviewed_at - clock.elapsed) / cadence.expiry_s)
    for k in range(_DELAY_BINS):
        delays[k] = delays[k] * kept if delays[k] > 1e-6 else 0.0
    clock.reviewed_at = clock.elapsed


@kernel
def _jump(clock: Record, panel: Array, time: float, cadence: Cadence) -> None:
    for member in panel:
        member.offset -= time - clock.lead
    is_settling = clock.lead - clock.began < max(_SETTLING_S, cadence.ahead_s)
    if time < clock.highest - cadence.lateness_s or (is_settling and abs(time - clock.lead) > cadence.lateness_s):
        _restart(clock, time, cadence)
    elif time < clock.lead:
        clock.lead, clock.began = time, min(clock.began, time)
        if time < clock.watermark:  # Or most of the feed would be too late to be judged.
            _wait_afresh(clock, time, cadence)
    else:
        clock.began += (time - clock.lead) * is_settling
        _move(clock, panel, time, cadence)
    clock.votes = 0


@inline
def _notice_departures(clock: Record, time: float, is_out_of_step: bool, cadence: Cadence) -> None:
    """A few UEs would take days to send as much as a whole fleet that has gone, so their own time counts too."""
    if not is_out_of_step:
        clock.unanswered_s, clock.answered_at = 0, clock.samples
    elif 0 < time - clock.previous <= cadence.ahead_s:
        clock.unanswered_s += time - clock.previous
    if clock.unanswered_s > cadence.expiry_s * (1 if time > clock.lead else _UPLOAD_EXPIRIES):
        clock.recent_samples = min(clock.recent_samples, clock.samples - clock.answered_at - 1)
        clock.unanswered_s = clock.vacant_at = 0
    clock.previous = time


@inline
def _has_left(clock: Record, member: Record) -> bool:
    return bool(clock.samples - member.heard > max(clock.recent_samples, 2 * _VOTES))


@kernel
def _report(clock: Record, panel: Array, rank: np.uint64, time: float) -> bool:
    """Note a sample if its series is on the panel, or can join it."""
    own, oldest, worst = -1, 0, 0
    for k in range(_PANEL):
        own = k if panel[k].rank == rank else own
        oldest = k if panel[k].heard < panel[oldest].heard else oldest
        worst = k if panel[k].rank > panel[worst].rank else worst
    if own < 0:
        own = oldest if _has_left(clock, panel[oldest]) else worst if rank < panel[worst].rank else -1
    # Both may now be too generous, which only costs another look.
    clock.worst_rank = max(panel[worst].rank, rank if own >= 0 else np.uint64(0))
    clock.vacant_at = panel[oldest].heard + clock.recent_samples
    if own >= 0:
        member = panel[own]
        member.rank, member.time, member.offset, member.heard = rank, time, time - clock.lead, clock.samples
    return own >= 0


@kernel
def _has_majority(clock: Record, panel: Array, offset: float, cadence: Cadence) -> bool:
    """Whether most members are out of step to the same side as `offset`, and by about as much."""
    balance = 0
    for member in panel:
        if not _has_left(clock, member):
            is_same_side = member.offset > 0 if offset > 0 else member.offset < -cadence.ahead_s
            balance += 1 if is_same_side and abs(member.offset - offset) <= cadence.expiry_s else -1
    return balance > 0


@kernel
def _is_outnumbered(clock: Record, panel: Array, cadence: Cadence) -> bool:
    """Whether most members are out of step."""
    balance = 0
    for member in panel:
        if not _has_left(clock, member):
            balance += -1 if -cadence.ahead_s <= member.offset <= 0 else 1
    return balance > 0
