"""Puts the samples of several partitions into the order of their times, keeping each partition's own order.

Kafka hands over a backlog a partition at a time. Samples wait here until every partition with unread messages has
got as far, so the pipeline sees one feed, however it was split up.
"""

import math
from collections import defaultdict, deque
from collections.abc import Collection
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stream_monitor.outputs.output import Origins
from throughput_core.cadence import Cadence
from throughput_core.clock import FeedClock
from throughput_core.fields import TIME
from throughput_core.jit import Array
from throughput_core.samples import Samples, concatenate, numbers, series_keys

_SLACK_S = 2.0  # Well within the watermark's grace, and enough that a live feed never waits.
_MOST_WAITING, _LEAST_SHARE = 400_000, 2000  # Samples: in all, and for each partition. One fetch may be added.


class Merged(NamedTuple):
    samples: Samples
    origins: Origins


class _Chunk(NamedTuple):
    samples: Samples
    origins: Origins
    due: Array  # How far its partition had got with each sample's message. It never falls.

    def part(self, rows: slice) -> "_Chunk":
        return _Chunk(self.samples[rows], {name: each[rows] for name, each in self.origins.items()}, self.due[rows])


class Merge:
    def __init__(self) -> None:
        self._clocks: defaultdict[int, FeedClock] = defaultdict(FeedClock)
        self._reached: dict[int, float] = {}
        self._waiting: defaultdict[int, deque[_Chunk]] = defaultdict(deque)

    def add(self, samples: Samples, origins: Origins, cadence: Cadence) -> None:
        """Each partition's samples must be together, and in their order."""
        if not len(samples):
            return
        times, series, partitions = numbers(samples, TIME), series_keys(samples), origins["partition"]
        whole = _Chunk(samples, origins, np.empty(len(samples)))
        for start, end in pairwise([0, *(np.flatnonzero(np.diff(partitions)) + 1).tolist(), len(samples)]):
            number, chunk = int(partitions[start]), whole.part(slice(start, end))
            lead, offsets = (
                self._clocks[number].advance(times[start:end], series[start:end], cadence).lead,
                chunk.origins["offset"],
            )
            # A message stays whole, and a time that the partition went back on holds nothing up.
            chunk.due[::-1] = np.minimum.accumulate(lead[np.searchsorted(offsets, offsets, "right") - 1][::-1])
            if chunk.due[0] < self._reached.get(number, -math.inf):
                for earlier in self._waiting[number]:
                    np.minimum(earlier.due, chunk.due[0], out=earlier.due)
            self._waiting[number].append(chunk)
            self._reached[number] = float(chunk.due[-1])

    def release(self, unread: Collection[int]) -> Merged | None:
        """What no message of the `unread` partitions is expected to precede."""
        limit = min((self._reached.get(number, -math.inf) for number in unread), default=math.inf) + _SLACK_S
        ready = []
        for chunks in self._waiting.values():
            while chunks and chunks[0].due[0] <= limit:
                chunk = chunks.popleft()
                if chunk.due[-1] > limit:
                    count = int(np.searchsorted(chunk.due, limit, "right"))
                    chunks.appendleft(chunk.part(slice(count, None)))
                    chunk = chunk.part(slice(count))
                ready.append(chunk)
        if len(ready) < 2:
            return Merged(ready[0].samples, ready[0].origins) if ready else None
        order = np.argsort(np.concatenate([chunk.due for chunk in ready]), kind="stable")
        origins = {name: np.concatenate([chunk.origins[name] for chunk in ready])[order] for name in ready[0].origins}
        return Merged(concatenate(chunk.samples for chunk in ready).take(order), origins)

    def first_waiting(self, partition: int) -> int | None:
        """The offset up to which the partition has been released, unless all of it has."""
        chunks = self._waiting.get(partition)
        return int(chunks[0].origins["offset"][0]) if chunks else None

    def ahead(self, partitions: int) -> set[int]:
        """Those that have their share of samples waiting, and are not to be read for now."""
        share = max(_MOST_WAITING // max(partitions, 1), _LEAST_SHARE)
        return {number for number, chunks in self._waiting.items() if sum(len(each.due) for each in chunks) >= share}

    def clear(self) -> None:
        """What waits will be read again."""
        for number, chunks in self._waiting.items():
            if chunks:
                self._reached[number] = float(chunks[0].due[0])
                del self._clocks[number]
        self._waiting.clear()
