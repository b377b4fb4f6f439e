"""The one alarm that means "the model no longer fits this feed".

It judges shares and ratios over a fixed stretch of feed time, never a count of samples or a p-value,
so it means the same for one UE as for a fleet, however alike neighbouring samples are.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_monitor.monitoring.radios import RADIO_NAMES
from stream_monitor.pipeline import Scores
from throughput_core.accuracy import BOOSTED, LAST_VALUE, ratio
from throughput_core.forest.model import DRIFT_STRETCH_S, ModelInfo
from throughput_core.jit import Array, kernel
from throughput_core.misfit import capped_errors
from throughput_core.state.stored import Stored

REASONS = ("error", "throughput_range", "input_range")

ERROR_MARGIN = 1.5  # How much worse than on its held-out runs the model may do.
SHARE_BELOW, SHARE_ABOVE = 0.5, 0.4  # Of a stretch's samples, outside the trained range.
HOLD_S = 40  # A finding must last this long to raise the alarm, and be gone as long to clear it.
_RELEASE = 0.85  # While the alarm is on, limits shrink by this, so that it does not flap.
_TICK_S = 10
_TICKS = DRIFT_STRETCH_S // _TICK_S
_FEWEST_SAMPLES = 30

# A tick has a row for each signal (throughput, then the inputs), and these columns.
_PRESENT, _BELOW, _ABOVE, _SUM = range(4)
# In ticks: now; when the feed began or came back; and since when the findings dispute the alarm, or 0.
_STATE = np.dtype([("tick", "i8"), ("began", "i8"), ("disputed", "i8"), ("reasons", "i8")])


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
    STORED, depends_on_model = ("state", "signals", "errors", "radios"), True

    def __init__(self, info: ModelInfo) -> None:
        self._info = info
        self._bounds = np.array([(each.low, each.high) for each in info.ranges.values()])
        self.error_limit = ERROR_MARGIN * (info.held_out_error_ratio or math.inf)
        self.state = np.zeros(1, _STATE)
        self.signals = np.zeros((_TICKS, len(info.ranges), 4))
        self.errors = np.zeros((_TICKS, 2))  # The model's and the last value's.
        self.radios = np.zeros((_TICKS, len(RADIO_NAMES)))

    def observe(self, scores: Scores, radios: Array) -> tuple[Array, list[Reading]]:
        """Fill in `scores.drift`. Gives which samples are misfits, and a reading at each change of the alarm."""
        is_misfit = np.zeros(len(scores.now), np.bool_)
        state = self.state, self.signals, self.errors, self.radios, self._bounds, self.error_limit
        capped = capped_errors(
            np.stack([scores.of(BOOSTED), scores.of(LAST_VALUE)]), scores.outcome.mbps, scores.features.scale
        )
        batch = scores.now, scores.outcome.mbps, scores.features.inputs, capped, radios
        changes, done = [], 0
        while (done := _observe(*state, *batch, done, is_misfit, scores.drift)) < len(scores.now):
            changes.append(self.read())
        return is_misfit, changes

    def read(self) -> Reading:
        signals = []
        is_text = [False, *(each.vocabulary is not None for each in self._info.inputs)]
        for (name, trained), sums, text in zip(self._info.ranges.items(), self.signals.sum(0), is_text, strict=True):
            if present := sums[_PRESENT]:
                shift = None if text else ratio(sums[_SUM] / present - trained.mean, trained.deviation)
                signals.append(Signal(name, float((sums[_BELOW] + sums[_ABOVE]) / present), shift))
        signals.sort(key=lambda each: -(4 * each.outside + abs(each.shift or 0)))
        misfits = self.radios.sum(axis=0)
        return Reading(
            tuple(name for bit, name in enumerate(REASONS) if self.state["reasons"][0] >> bit & 1),
            ratio(*self.errors.sum(axis=0)),
            signals,
            [RADIO_NAMES[at] for at in np.argsort(-misfits) if misfits[at] and at < len(RADIO_NAMES) - 1],
        )


@kernel
def _observe(
    state: Array,
    signals: Array,
    errors: Array,
    radios: Array,
    bounds: Array,
    error_limit: float,
    now: Array,
    measured: Array,
    inputs: Array,
    capped: Array,
    radio: Array,
    start: int,
    is_misfit: Array,
    is_on: Array,
) -> int:
    """Take samples from `start` until the alarm changes. Gives the place of the first one not taken."""
    alarm = state[0]
    while start < len(now):
        tick = int(now[start] / _TICK_S)
        if tick > alarm.tick:
            was_on = alarm.reasons != 0
            found = _findings(signals, errors, bounds, error_limit, _RELEASE if was_on else 1.0)
            if tick - alarm.began >= _TICKS and found >= 0:
                alarm.disputed = (alarm.disputed or tick) if (found != 0) != was_on else 0
                if (was_on and found) or 0 < alarm.disputed <= tick - HOLD_S // _TICK_S:
                    alarm.reasons, alarm.disputed = found, 0
            for passed in range(alarm.tick + 1, min(tick, alarm.tick + _TICKS) + 1):
                signals[passed % _TICKS] = errors[passed % _TICKS] = radios[passed % _TICKS] = 0
            if tick - alarm.tick > _TICKS:  # A feed that was away must fill a whole stretch again.
                alarm.began, alarm.disputed = tick, 0
            alarm.tick = tick
            if was_on != (alarm.reasons != 0):
                return start

        end, at = start, tick % _TICKS
        while end < len(now) and now[end] < (tick + 1) * _TICK_S:
            end += 1
        end = max(end, start + 1)
        misfits = is_misfit[start:end]
        _count(measured[start:end], bounds[0], signals[at, 0], misfits)
        for row in range(len(inputs)):
            _count(inputs[row, start:end], bounds[row + 1], signals[at, row + 1], misfits)
        for i in range(start, end):
            own, baseline = capped[0, i], capped[1, i]
            if not math.isnan(baseline):
                errors[at, 0] += own
                errors[at, 1] += baseline
                is_misfit[i] |= own > error_limit * baseline
            radios[at, radio[i]] += is_misfit[i]
            is_on[i] = alarm.reasons != 0
        start = end
    return start


@kernel
def _count(values: Array, bounds: Array, sums: Array, is_misfit: Array) -> None:
    present = below = above = 0
    total, low, high = 0.0, bounds[0], bounds[1]
    for i, value in enumerate(values):
        present += value == value
        below += value < low
        above += value > high
        total += value if value == value else 0.0
        is_misfit[i] |= (value < low) | (value > high)
    sums[_PRESENT] += present
    sums[_BELOW] += below
    sums[_ABOVE] += above
    sums[_SUM] += total


@kernel
def _findings(signals: Array, errors: Array, bounds: Array, error_limit: float, ease: float) -> int:
    """A bit for each of REASONS that holds over the stretch, or -1 if it has too few samples to tell."""
    samples = signals[:, 0, _PRESENT].sum()
    if samples < _FEWEST_SAMPLES:
        return -1
    found = int(errors[:, 0].sum() > ease * error_limit * errors[:, 1].sum())
    for row in range(len(bounds)):
        below, above = signals[:, row, _BELOW].sum(), signals[:, row, _ABOVE].sum()
        if below > ease * SHARE_BELOW * samples or above > ease * SHARE_ABOVE * samples:
            found |= 4 if row else 2
    return found
