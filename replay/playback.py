"""Lays recorded samples out on one time line, and releases them at a chosen speed."""

import itertools
import threading
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from throughput_core.cadence import Cadence
from throughput_core.cadence_meter import CadenceMeter, measure_step
from throughput_core.clock import FeedClock
from throughput_core.defaults import DEFAULT_MAX_UES
from throughput_core.fields import TIME, UE
from throughput_core.grouping import places_within
from throughput_core.jit import Array, kernel
from throughput_core.samples import Samples, keys, numbers, series_keys, with_column
from throughput_core.state.keytable import KeyTable

_BATCH_ROWS = 32_768
_TICK_S = 0.01

_RUN = np.dtype([("shift", "f8"), ("time", "f8")])
_TIMELINE = np.dtype([("end", "f8"), ("shift", "f8"), ("slot", "i8"), ("streak", "i8"), ("beyond", "i8")])


class Played(NamedTuple):
    samples: Samples  # With their recorded times.
    times: Array  # Their times on the one time line.
    elapsed: Array  # When each is due, in seconds from the start.

    def part(self, start: int, end: int) -> "Played":
        return Played(self.samples[start:end], self.times[start:end], self.elapsed[start:end])


def in_turn(logs: Iterable[Samples], loop: bool = False) -> Iterator[Played]:
    """Play runs one after another, with idle time closed up. Interleaved UEs stay interleaved."""
    runs = KeyTable(_RUN, DEFAULT_MAX_UES, idle_s=0)
    timeline, clock, meter = np.zeros(1, _TIMELINE), FeedClock(), CadenceMeter()
    for lap in itertools.count(1) if loop else (1,):
        for samples in logs:
            if lap > 1:
                samples = with_column(samples, UE, pc.binary_join_element_wise(samples[UE], f"lap{lap}", "/"))
            ues, recorded = keys(samples[UE]), numbers(samples, TIME)
            cadence = meter.follow(ues, recorded)
            runs.idle_s = 2 * cadence.expiry_s
            slots, is_new = runs.find(ues, np.full(len(samples), clock.elapsed))
            times = _line_up(timeline, runs.rows, slots, is_new, recorded, cadence)
            yield Played(samples, times, clock.advance(times, ues, cadence).elapsed)


@kernel
def _line_up(state: Array, runs: Array, slots: Array, is_new: Array, recorded: Array, cadence: Cadence) -> Array:
    """Shift each run by whole seconds, so that the spacing of its samples is kept exactly."""
    timeline, times = state[0], np.empty(len(slots))
    step, expiry = np.ceil(cadence.step_s), cadence.expiry_s
    for i, slot in enumerate(slots):
        run, time, is_alone = runs[slot], recorded[i], timeline.streak > 2
        if timeline.streak == 0:
            timeline.end = time
        if is_new[i]:
            # After one UE had the time line to itself, an earlier time can only be the next run.
            fits = -(1.0 if is_alone else cadence.lateness_s) <= time + timeline.shift - timeline.end <= cadence.ahead_s
            run.shift = timeline.shift if fits else np.floor(timeline.end - time) + step * is_alone
        elif timeline.slot == slot and min(time - run.time, time + run.shift - timeline.end) > expiry:
            # The same UE's next run. Enough of the gap stays for it to begin a new history.
            run.shift = np.floor(timeline.end - time + expiry) + 2
        times[i], run.time = time + run.shift, time
        timeline.streak = timeline.streak + 1 if timeline.slot == slot else 1
        timeline.slot = slot
        # One odd time does not move the end, but a few in a row do.
        timeline.beyond = timeline.beyond + 1 if times[i] - timeline.end > cadence.ahead_s else 0
        if not timeline.beyond or timeline.beyond > 2 or timeline.streak > 2:
            timeline.end, timeline.shift = max(timeline.end, times[i]), run.shift
        elif timeline.streak == 1 and run.shift == timeline.shift and times[i] - timeline.end <= expiry:
            timeline.end = times[i]
    return times


def as_fleet(samples: Samples, size: int, loop: bool = False) -> Iterator[Played]:
    """Play `size` UEs at once. Each plays one recorded run whole, from a starting point of its own."""
    runs = np.asarray(samples[UE].dictionary_encode().indices)
    order = np.argsort(runs, kind="stable")
    samples, runs = samples.take(order), runs[order]
    recorded = numbers(samples, TIME)
    run_starts = np.flatnonzero(np.r_[True, runs[1:] != runs[:-1]])
    cadence = Cadence.of(measure_step(series_keys(samples), recorded) or 1)
    unit = np.ceil(cadence.step_s)  # Below, a second is this long.
    steps = np.clip(np.diff(recorded, prepend=recorded[0]), 0, cadence.expiry_s)
    steps[run_starts] = 0
    elapsed = np.cumsum(steps)
    elapsed = np.round(elapsed - elapsed[run_starts][runs], 3) / unit
    lengths = np.maximum.reduceat(elapsed, run_starts).astype(np.int64) + 1
    first_seconds = np.cumsum(lengths) - lengths
    # The rows of each second of each run begin here.
    row_at = np.searchsorted(first_seconds[runs] + elapsed.astype(np.int64), np.arange(lengths.sum() + 1))

    members = np.arange(size)
    run, copy = members % len(lengths), members // len(lengths)
    length = lengths[run]
    phase = (copy * 0.618034 % 1 * length).astype(np.int64)
    names = pc.binary_join_element_wise(samples[UE].take(run_starts[run]), pa.array(copy + 1).cast("string"), "/")
    span = max(_BATCH_ROWS // size, 1)
    for start in itertools.count(0, span) if loop else range(0, length.max(), span):
        seconds = np.arange(start, start + span)[:, None]
        cells = (first_seconds[run] + (phase + seconds) % length).ravel()
        counts = (row_at[cells + 1] - row_at[cells]) * (loop | (seconds < length)).ravel()
        owner = np.repeat(np.arange(len(cells)), counts)
        rows = row_at[cells][owner] + places_within(counts)
        second, member = start + owner // size, owner % size
        ues = names.take(member)
        if loop:
            laps = pa.array(second // length[member] + 1).cast(pa.string())
            ues = pc.binary_join_element_wise(ues, laps, "/lap")
        played = np.round(unit * (second + elapsed[rows] % 1 + np.round(member / size, 3)), 3)
        times = np.round(np.floor(recorded[0]) + played, 3)
        if len(rows):
            yield Played(
                with_column(with_column(samples.take(rows), UE, ues), TIME, times), times, np.maximum.accumulate(played)
            )


def paced(played: Iterable[Played], speed: float | None, stop: threading.Event) -> Iterator[Played]:
    """Release samples when they are due, `speed` seconds of feed time in each real second."""
    origin = None
    for batch in played:
        if speed is None:
            yield batch
        else:
            due = batch.elapsed / speed
            origin = time.monotonic() - due[0] if origin is None else origin
            start = 0
            while start < len(due) and not stop.is_set():
                now = time.monotonic() - origin
                if (end := int(np.searchsorted(due, now + 1e-6, side="right"))) > start:
                    yield batch.part(start, end)
                    start = end
                else:
                    stop.wait(max(due[start] - now, _TICK_S))
        if stop.is_set():
            return
