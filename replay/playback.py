"""Lays recorded samples out on one time line, and releases them at a chosen speed."""

import itertools
import threading
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from throughput_core.clock import AHEAD_S, BEHIND_S, FeedClock
from throughput_core.defaults import DEFAULT_MAX_UES
from throughput_core.features.history import EXPIRY_S
from throughput_core.fields import TIME, UE
from throughput_core.jit import Array, kernel
from throughput_core.samples import Samples, keys, numbers, with_column
from throughput_core.state.keytable import KeyTable

_BATCH_ROWS = 32_768
_TICK_S = 0.01

_RUN = np.dtype([("shift", "f8"), ("time", "f8")])
_TIMELINE = np.dtype([("end", "f8"), ("shift", "f8"), ("slot", "i8"), ("streak", "i8")])


class Played(NamedTuple):
    samples: Samples  # With their recorded times.
    times: Array  # When each plays.


def in_turn(logs: Iterable[Samples], loop: bool = False) -> Iterator[Played]:
    """Play runs one after another, with idle time closed up. Interleaved UEs stay interleaved."""
    runs = KeyTable(_RUN, DEFAULT_MAX_UES, idle_s=EXPIRY_S)
    timeline, clock = np.zeros(1, _TIMELINE), FeedClock()
    for lap in itertools.count(1) if loop else (1,):
        for samples in logs:
            if lap > 1:
                samples = with_column(samples, UE, pc.binary_join_element_wise(samples[UE], f"lap{lap}", "/"))
            ues = keys(samples[UE])
            slots, is_new = runs.find(ues, np.full(len(samples), clock.now))
            times = _line_up(timeline, runs.rows, slots, is_new, numbers(samples, TIME))
            clock.advance(times, ues)
            yield Played(samples, times)


@kernel
def _line_up(state: Array, runs: Array, slots: Array, is_new: Array, recorded: Array) -> Array:
    """Shift each run by whole seconds, so that the spacing of its samples is kept exactly."""
    timeline = state[0]
    times = np.empty(len(slots))
    for i, slot in enumerate(slots):
        run, time = runs[slot], recorded[i]
        if timeline.streak == 0:
            timeline.end = time
        if is_new[i]:
            # After one UE had the timeline to itself, an earlier time can only be the next run.
            behind = 1.0 if timeline.streak > 2 else BEHIND_S
            fits = -behind <= time + timeline.shift - timeline.end <= AHEAD_S
            run.shift = timeline.shift if fits else np.floor(timeline.end - time) + (timeline.streak > 2)
        elif timeline.slot == slot and min(time - run.time, time + run.shift - timeline.end) > EXPIRY_S:
            # The same UE's next run. Enough of the gap stays for it to begin a new history.
            run.shift = np.floor(timeline.end - time + EXPIRY_S) + 2
        times[i] = time + run.shift
        run.time = time
        timeline.streak = timeline.streak + 1 if timeline.slot == slot else 1
        timeline.slot = slot
        if times[i] - timeline.end <= AHEAD_S or timeline.streak > 2:
            timeline.end, timeline.shift = max(timeline.end, times[i]), run.shift
        elif timeline.streak == 1 and run.shift == timeline.shift and times[i] - timeline.end <= EXPIRY_S:
            timeline.end = times[i]
    return times


def as_fleet(samples: Samples, size: int, loop: bool = False) -> Iterator[Played]:
    """Play `size` UEs at once. Each plays one recorded run whole, from a starting point of its own."""
    runs = np.asarray(samples[UE].dictionary_encode().indices)
    order = np.argsort(runs, kind="stable")
    samples, runs = samples.take(order), runs[order]
    recorded = numbers(samples, TIME)
    run_starts = np.flatnonzero(np.r_[True, runs[1:] != runs[:-1]])
    steps = np.clip(np.diff(recorded, prepend=recorded[0]), 0, EXPIRY_S)
    steps[run_starts] = 0
    elapsed = np.cumsum(steps)
    elapsed = np.round(elapsed - elapsed[run_starts][runs], 3)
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
        rows = row_at[cells][owner] + np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]
        second, member = start + owner // size, owner % size
        ues = names.take(member)
        if loop:
            laps = pa.array(second // length[member] + 1).cast(pa.string())
            ues = pc.binary_join_element_wise(ues, laps, "/lap")
        times = np.round(np.floor(recorded[0]) + second + elapsed[rows] % 1 + np.round(member / size, 3), 3)
        if len(rows):
            yield Played(with_column(with_column(samples.take(rows), UE, ues), TIME, times), times)


def paced(played: Iterable[Played], speed: float | None, stop: threading.Event) -> Iterator[Played]:
    """Release samples when they are due, `speed` seconds of feed time in each real second."""
    clock, origin = FeedClock(), None
    for samples, times in played:
        if speed is None:
            yield Played(samples, times)
        else:
            due = clock.advance(times, keys(samples[UE])) / speed
            origin = time.monotonic() - due[0] if origin is None else origin
            start = 0
            while start < len(due) and not stop.is_set():
                now = time.monotonic() - origin
                if (end := int(np.searchsorted(due, now + 1e-6, side="right"))) > start:
                    yield Played(samples.slice(start, end - start), times[start:end])
                    start = end
                else:
                    stop.wait(max(due[start] - now, _TICK_S))
        if stop.is_set():
            return
