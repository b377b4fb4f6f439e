"""The one alarm that means "the model no longer fits this feed".

It judges shares and ratios over a fixed stretch of event time, never a count of samples or a p-value, so it means
the same for one UE as for a fleet. Samples are summed by tick, and ticks are judged in order behind the watermark.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from stream_monitor.monitoring.buckets import NO_STAMP, Buckets, claim, find
from stream_monitor.monitoring.radios import RADIO_NAMES
from stream_monitor.pipeline import Scores
from throughput_core.accuracy import BOOSTED, LAST_VALUE, ratio
from throughput_core.cadence import Cadence
from throughput_core.clock import Timing
from throughput_core.forest.model import ModelInfo
from throughput_core.jit import Array, Record, inline, kernel
from throughput_core.misfit import (
    CADENCE_MARGIN,
    DRIFT_TICKS,
    ERROR_MARGIN,
    FEWEST_SAMPLES,
    LONGEST_TICKS,
    SLOW_SAMPLES,
    capped_errors,
)
from throughput_core.state.stored import Stored

REASONS = ("error", "throughput_range", "input_range", "cadence")
_ERROR, _THROUGHPUT_RANGE, _INPUT_RANGE, _CADENCE = (1 << bit for bit in range(len(REASONS)))

SHARE_BELOW, SHARE_ABOVE = 0.5, 0.4  # Of a stretch's samples, outside the trained range.
HOLD_TICKS = 4  # A finding must last this long to raise the alarm, and be gone as long to clear it.
_RELEASE = 0.85  # While the alarm is on, limits shrink by this, so that it does not flap.
_FEWEST_STEPS = 10
_REACH = 256  # Ticks: the longest stretch, and the longest that the watermark waits.

# A tick's sums: these, the misfits of each radio type, then _SIGNAL_SUMS for throughput and for each input.
_OWN_ERROR, _LAST_ERROR, _STEPS, _LONGER_STEPS, _SHORTER_STEPS, FIRST_RADIO = range(6)
FIRST_SIGNAL = FIRST_RADIO + len(RADIO_NAMES)
_PRESENT, _BELOW, _ABOVE, _SUM, _SIGNAL_SUMS = range(5)

_STATE = np.dtype(
    [
        ("judged", "i8"),  # Every tick up to this one has been.
        ("latest", "i8"),  # The last of those that had samples.
        ("began", "i8"),  # When the feed began or came back.
        ("disputed", "i8"),  # Since when the findings dispute the alarm, or NO_STAMP.
        ("reasons", "i8"),
        *((name, "f8") for name in ("steps", "longer_steps", "shorter_steps")),  # Counts that fade.
    ]
)


class _Rules(NamedTuple):
    tick_s: float
    shift_s: float  # A fleet that reports in step does so in the middle of a tick, and not at its edge.
    wanted_samples: float
    error_limit: float
    steps_s: tuple[float, float]  # The least and the most that are usual for the model, or NaN.
    bounds: Array


class _Batch(NamedTuple):
    measured: Array
    inputs: Array
    own_errors: Array
    last_errors: Array
    gaps: Array
    radios: Array


class Signal(NamedTuple):
    name: str
    outside: float  # The share of its values outside the trained range.
    shift: float | None  # Its mean's distance from training's, in standard deviations.


class Reading(NamedTuple):
    """The last stretch."""

    reasons: tuple[str, ...]  # Empty unless the alarm is on.
    error_ratio: float | None
    signals: list[Signal]  # Those that moved most come first.
    radio_types: list[str]  # Those with the most misfit samples come first.


class Drift(Stored):
    STORED, depends_on_model = ("state",), True

    def __init__(self, info: ModelInfo, cadence: Cadence) -> None:
        self.info, self.cadence = info, cadence
        self.error_limit = max(ERROR_MARGIN * (info.held_out_error_ratio or math.inf), info.worst_error_ratio or 0)
        step_s = info.cadence_s or math.nan
        self._rules = _Rules(
            tick_s=cadence.drift_tick_s,
            shift_s=cadence.step_s / 2,
            wanted_samples=float(SLOW_SAMPLES) if cadence.drift_tick_s < 4 * cadence.step_s else 0.0,
            error_limit=self.error_limit,
            steps_s=info.usual_steps_s or (step_s / CADENCE_MARGIN, step_s * CADENCE_MARGIN),
            bounds=np.array([(each.low, each.high) for each in info.ranges.values()]),
        )
        self.state = np.zeros(1, _STATE)
        self.state["judged"] = self.state["latest"] = self.state["disputed"] = NO_STAMP
        self._ticks = Buckets(_REACH, (FIRST_SIGNAL + _SIGNAL_SUMS * len(info.ranges),))
        self._lead_tick = 0

    def observe(self, scores: Scores, radios: Array) -> tuple[Array, list[tuple[int, Reading]]]:
        """Fill in `scores.drift`. Gives which samples are misfits, and the place and reading of each change."""
        measured, features, count = scores.outcome.mbps, scores.features, len(scores.samples)
        own, last = (capped_errors(scores.of(name), measured, features.scale) for name in (BOOSTED, LAST_VALUE))
        batch, is_misfit = _Batch(measured, features.inputs, own, last, features.gap, radios), np.zeros(count, np.bool_)
        state = self.state, self._ticks.stamps, self._ticks.newer, self._ticks.rows, self._rules
        changes, done = [], 0
        while (done := _observe(*state, scores.timing, batch, done, is_misfit, scores.drift)) < count:
            changes.append((done, self._read(int(self.state["latest"][0]))))
        self._lead_tick = math.floor((scores.timing.lead[-1] + self._rules.shift_s) / self._rules.tick_s)
        return is_misfit, changes

    @property
    def is_on(self) -> bool:
        return bool(self.state["reasons"][0])

    def is_below_range(self) -> bool:
        """Whether a good part of the last stretch's throughput is."""
        sums = self._ticks.between(self._lead_tick - DRIFT_TICKS, self._lead_tick).sum(axis=0)[FIRST_SIGNAL:]
        return bool(sums[_BELOW] > SHARE_BELOW / 2 * sums[_PRESENT])

    def read(self) -> Reading:
        """Up to the lead, of which the last ticks are not yet judged."""
        return self._read(self._lead_tick)

    def _read(self, last_tick: int) -> Reading:
        stretch, signals = self._ticks.between(last_tick - DRIFT_TICKS, last_tick).sum(axis=0), []
        is_text = [False, *(each.vocabulary is not None for each in self.info.inputs)]
        by_signal = stretch[FIRST_SIGNAL:].reshape(-1, _SIGNAL_SUMS)
        for (name, trained), sums, text in zip(self.info.ranges.items(), by_signal, is_text, strict=True):
            if present := sums[_PRESENT]:
                shift = None if text else ratio(sums[_SUM] / present - trained.mean, trained.deviation)
                signals.append(Signal(name, float((sums[_BELOW] + sums[_ABOVE]) / present), shift))
        signals.sort(key=lambda each: -(4 * each.outside + abs(each.shift or 0)))
        misfits = stretch[FIRST_RADIO:FIRST_SIGNAL]
        return Reading(
            tuple(name for bit, name in enumerate(REASONS) if self.state["reasons"][0] >> bit & 1),
            ratio(stretch[_OWN_ERROR], stretch[_LAST_ERROR]),
            signals,
            [RADIO_NAMES[at] for at in np.argsort(-misfits) if misfits[at] and at < len(RADIO_NAMES) - 1],
        )

    def snapshot(self) -> dict[str, Array]:
        stamps, sums = self._ticks.saved(int(self.state["judged"][0]) - LONGEST_TICKS if self._has_begun else NO_STAMP)
        return super().snapshot() | {"stamps": stamps, "sums": sums, "lead_tick": np.array([self._lead_tick])}

    def restore(self, arrays: Mapping[str, Array], is_same_model: bool = True) -> None:
        if "sums" in arrays:
            super().restore(arrays)
            self._lead_tick = int(arrays["lead_tick"][0])
            self._ticks.load(arrays["stamps"], arrays["sums"], self._lead_tick)

    @property
    def _has_begun(self) -> bool:
        return bool(self.state["judged"][0] != NO_STAMP)


@inline
def _tick(time: float, rules: _Rules) -> int:
    return math.floor((time + rules.shift_s) / rules.tick_s)


@kernel
def _observe(
    state: Array,
    stamps: Array,
    newer: Array,
    ticks: Array,
    rules: _Rules,
    timing: Timing,
    batch: _Batch,
    start: int,
    is_misfit: Array,
    is_on: Array,
) -> int:
    """Take samples from `start` until the alarm changes. Gives the place of the first one not taken."""
    alarm, times, watermarks = state[0], timing.time, timing.watermark
    while start < len(times):
        closed, tick = _tick(watermarks[start], rules) - 1, _tick(times[start], rules)
        if closed < alarm.judged:  # The feed's clocks were set back.
            stamps[:], alarm.judged, alarm.latest = NO_STAMP, closed, NO_STAMP
        if closed > alarm.judged and _judge_until_change(alarm, stamps, ticks, rules, closed):
            return start

        end = start + 1
        if times[start] >= watermarks[start]:
            # The run of samples that share a tick, and between which none is judged.
            first, judged_from = tick * rules.tick_s - rules.shift_s, (closed + 1) * rules.tick_s - rules.shift_s
            while (
                end < len(times)
                and max(first, watermarks[end]) <= times[end] < first + rules.tick_s
                and judged_from <= watermarks[end] < judged_from + rules.tick_s
            ):
                end += 1
            row = find(stamps, tick)
            if row < 0:
                row = claim(stamps, newer, tick, _tick(timing.lead[start], rules))
                ticks[row] = 0
            _add(ticks[row], rules, batch, start, end, is_misfit)
        is_on[start:end] = alarm.reasons != 0
        start = end
    return start


@inline
def _add(sums: Array, rules: _Rules, batch: _Batch, start: int, end: int, is_misfit: Array) -> None:
    _count(batch.measured, start, end, rules.bounds, 0, sums, is_misfit)
    for row in range(len(batch.inputs)):
        _count(batch.inputs[row], start, end, rules.bounds, row + 1, sums, is_misfit)
    for i in range(start, end):
        own, last, gap = batch.own_errors[i], batch.last_errors[i], batch.gaps[i]
        if not math.isnan(last):
            sums[_OWN_ERROR] += own
            sums[_LAST_ERROR] += last
            is_misfit[i] |= own > rules.error_limit * last
        if gap > 0:
            sums[_STEPS] += 1
            sums[_LONGER_STEPS] += gap > rules.steps_s[1]
            sums[_SHORTER_STEPS] += gap < rules.steps_s[0]
        sums[FIRST_RADIO + batch.radios[i]] += is_misfit[i]


@inline
def _count(values: Array, start: int, end: int, bounds: Array, signal: int, sums: Array, is_misfit: Array) -> None:
    present = below = above = 0
    total, low, high = 0.0, bounds[signal, 0], bounds[signal, 1]
    for i in range(np.uint64(start), np.uint64(end)):
        value = values[i]
        present += value == value
        below += value < low
        above += value > high
        total += value if value == value else 0.0
        is_misfit[i] |= (value < low) | (value > high)
    at = FIRST_SIGNAL + _SIGNAL_SUMS * signal
    sums[at + _PRESENT] += present
    sums[at + _BELOW] += below
    sums[at + _ABOVE] += above
    sums[at + _SUM] += total


@kernel
def _judge_until_change(alarm: Record, stamps: Array, ticks: Array, rules: _Rules, closed: int) -> bool:
    """Judge each tick up to `closed` that has samples. Says whether it stopped early, as the alarm changed."""
    while alarm.judged < closed:
        if alarm.judged < closed - 1:  # Skip to the next tick with samples.
            later = stamps[stamps > alarm.judged]
            alarm.judged = min(later.min(), closed) - 1 if len(later) else closed - 1
        alarm.judged += 1
        row = find(stamps, alarm.judged)
        if row >= 0:
            was_on = alarm.reasons != 0
            _judge_cadence(alarm, ticks[row])
            _judge_stretch(alarm, stamps, ticks, rules)
            if was_on != (alarm.reasons != 0):
                return True
    return False


@inline
def _judge_cadence(alarm: Record, sums: Array) -> None:
    """By the last ticks that had samples: a feed far slower than the model's fills no stretch."""
    kept = 1 - 1 / DRIFT_TICKS
    alarm.steps = kept * alarm.steps + sums[_STEPS]
    alarm.longer_steps = kept * alarm.longer_steps + sums[_LONGER_STEPS]
    alarm.shorter_steps = kept * alarm.shorter_steps + sums[_SHORTER_STEPS]
    if alarm.steps >= _FEWEST_STEPS:
        limit = 0.5 if alarm.reasons & _CADENCE else 0.75
        is_off = max(alarm.longer_steps, alarm.shorter_steps) > limit * alarm.steps
        alarm.reasons = alarm.reasons | _CADENCE if is_off else alarm.reasons & ~_CADENCE


@inline
def _judge_stretch(alarm: Record, stamps: Array, ticks: Array, rules: _Rules) -> None:
    tick = alarm.judged
    if tick - alarm.latest > DRIFT_TICKS:  # A feed that was away must fill a whole stretch again.
        alarm.began, alarm.disputed = tick, NO_STAMP
    alarm.latest = tick
    stretch = np.zeros(ticks.shape[1])
    for age in range(LONGEST_TICKS):
        if age >= DRIFT_TICKS and stretch[FIRST_SIGNAL + _PRESENT] >= rules.wanted_samples:
            break
        row = find(stamps, tick - age)
        if row >= 0:
            for column in range(len(stretch)):
                stretch[column] += ticks[row, column]
    if tick - alarm.began + 1 < DRIFT_TICKS or stretch[FIRST_SIGNAL + _PRESENT] < FEWEST_SAMPLES:
        return
    was_on = alarm.reasons & ~_CADENCE != 0
    found = _findings(stretch, rules, _RELEASE if was_on else 1.0)
    if (found != 0) == was_on:
        alarm.disputed = NO_STAMP
    elif alarm.disputed == NO_STAMP:
        alarm.disputed = tick
    if (was_on and found) or NO_STAMP < alarm.disputed <= tick - HOLD_TICKS:
        alarm.reasons, alarm.disputed = found | alarm.reasons & _CADENCE, NO_STAMP


@inline
def _findings(stretch: Array, rules: _Rules, ease: float) -> int:
    samples = stretch[FIRST_SIGNAL + _PRESENT]
    found = _ERROR if stretch[_OWN_ERROR] > ease * rules.error_limit * stretch[_LAST_ERROR] else 0
    for signal in range(len(rules.bounds)):
        at = FIRST_SIGNAL + _SIGNAL_SUMS * signal
        if stretch[at + _BELOW] > ease * SHARE_BELOW * samples or stretch[at + _ABOVE] > ease * SHARE_ABOVE * samples:
            found |= _INPUT_RANGE if signal else _THROUGHPUT_RANGE
    return found
