"""Where the daemon stands in each partition, through rebalances, restarts and retention."""

import logging
import time
from bisect import bisect_left
from collections.abc import Collection
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np
from kafka import ConsumerRebalanceListener, TopicPartition
from kafka.structs import OffsetAndMetadata

from stream_monitor.logbook import THROTTLED
from stream_monitor.status import KafkaStatus
from throughput_core.features import FIRST, Features, History
from throughput_core.jit import Array, kernel
from throughput_core.keytable import SideTable

log = logging.getLogger(__name__)

TIMEOUT_MS = 3000
_RESUME_REWINDS = 20  # Whole histories are worth a longer re-read than rebuilding them from nothing.


class Homes(SideTable):
    """The partition that each UE's samples come from."""

    def __init__(self, history: History) -> None:
        super().__init__(np.dtype([("partition", "i4"), ("has_strayed", "?")]), history.ues)
        self._history = history

    def note(self, features: Features, partitions: Array) -> Array:
        """Gives the samples whose UE has, for the first time, come from a second partition."""
        return np.flatnonzero(_note(self.rows, features.slots, features.status, partitions))

    def forget(self, partition: int) -> None:
        self._history.forget(np.flatnonzero(self.rows["partition"][: len(self._history.ues) + 1] == partition))


@kernel
def _note(homes: Array, slots: Array, status: Array, partitions: Array) -> Array:
    strays = np.zeros(len(slots), np.bool_)
    for i, slot in enumerate(slots):
        home = homes[slot]
        if status[i] == FIRST:
            home.partition, home.has_strayed = partitions[i], False
        elif home.partition != partitions[i] and not home.has_strayed:
            home.has_strayed = strays[i] = True
    return strays


@dataclass
class _Cursor:
    next: int  # The next offset to read.
    scored_to: int  # All before this has been scored, here or elsewhere, and is only rehearsed.
    committed: int | None
    goal: int  # The partition's end when it was assigned.
    end: int


class Partitions(ConsumerRebalanceListener):  # type: ignore[misc]
    """The listener runs on kafka-python's I/O thread, so it only notes that something changed."""

    def __init__(
        self,
        consumer: Any,
        status: KafkaStatus,
        homes: Homes,
        known_to: dict[int, int],
        start_ms: int | None,
        rewind: int,
    ) -> None:
        self._consumer, self._status, self._homes = consumer, status, homes
        self._start_ms, self._rewind = start_ms, rewind
        self._created_ms = int(time.time() * 1000)
        self.known_to = known_to  # For each partition, the offset up to which history is in memory.
        self._cursors: dict[TopicPartition, _Cursor] = {}
        self._scored_to: dict[int, int] = {}  # By this process, in partitions that it may get back.
        self._assignments = self._settled = 0
        self._is_rebalancing = True

    def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        self._is_rebalancing = True
        # If a poll times out during a join that new metadata caused, kafka-python 3.0 forgets to finish it.
        self._consumer._coordinator.request_rejoin()

    def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        self._assignments += 1
        self._is_rebalancing = False

    @property
    def is_settled(self) -> bool:
        return not self._is_rebalancing and self._settled == self._assignments

    @property
    def is_at_goal(self) -> bool:
        return self.is_settled and all(cursor.next >= cursor.goal for cursor in self._cursors.values())

    def unsettle(self) -> None:
        """Have `settle` seek again, as polled records may have been dropped."""
        self._settled = -1

    def settle(self) -> None:
        """After an assignment, seek each partition to where its history must be rebuilt from."""
        assignments, consumer = self._assignments, self._consumer
        if self._is_rebalancing:
            return
        assigned = sorted(consumer.assignment())
        firsts, ends = (ask(assigned, TIMEOUT_MS) for ask in (consumer.beginning_offsets, consumer.end_offsets))
        self._cursors = {each: self._open(each, firsts[each], ends[each]) for each in assigned}
        self._settled = assignments
        if self._start_ms is None and assigned:  # A partition added later is read from this moment, not its end.
            self._start_ms = self._created_ms
        log.info("assigned partitions: %s", ", ".join(str(each.partition) for each in assigned) or "none")
        self.measure()

    def _open(self, partition: TopicPartition, first: int, end: int) -> _Cursor:
        number = partition.partition
        committed = self._consumer.committed(partition, timeout_ms=TIMEOUT_MS)
        scored_to = max(committed or 0, self._scored_to.get(number, 0))
        if committed is None and number not in self._scored_to:
            scored_to = self._starting_offset(partition, first, end)
        if scored_to > end:
            log.warning("partition %d ends before the group's offset %d: reading it again", number, scored_to)
            scored_to = first
        if scored_to < first:
            self._report_loss(number, scored_to, first)
            scored_to = first
        self._scored_to[number] = scored_to
        start = max(first, scored_to - self._rewind)
        if max(first, scored_to - _RESUME_REWINDS * self._rewind) <= self.known_to.get(number, -1) <= scored_to:
            start = self.known_to[number]
        else:
            self._homes.forget(number)
        self.known_to[number] = start
        self._consumer.seek(partition, start)
        return _Cursor(start, scored_to, committed, end, end)

    def _starting_offset(self, partition: TopicPartition, first: int, end: int) -> int:
        if not self._start_ms:
            return end if self._start_ms is None else first
        found = self._consumer.offsets_for_times({partition: self._start_ms}, TIMEOUT_MS)[partition]
        return found.offset if found else end

    def divide(self, polled: dict[TopicPartition, list[Any]]) -> tuple[list[Any], list[Any]]:
        """The records to rehearse and those to score. From here on they count as read."""
        old: list[Any] = []
        new: list[Any] = []
        for partition, records in polled.items():  # This may fail, so nothing counts as read before it.
            self._explain_jump(partition, self._cursors[partition], records[0].offset)
        for partition, records in polled.items():
            cursor, number = self._cursors[partition], partition.partition
            split = bisect_left(records, cursor.scored_to, key=attrgetter("offset"))
            old += records[:split]
            new += records[split:]
            self._advance(number, cursor, records[-1].offset + 1)
        return old, new

    def _advance(self, number: int, cursor: _Cursor, offset: int) -> None:
        self.known_to[number] = cursor.next = offset
        self._scored_to[number] = cursor.scored_to = max(cursor.scored_to, offset)

    def _explain_jump(self, partition: TopicPartition, cursor: _Cursor, offset: int) -> None:
        if offset < cursor.next:
            log.warning("partition %d went back from offset %d to %d", partition.partition, cursor.next, offset)
            cursor.scored_to = cursor.goal = offset
        elif offset > cursor.scored_to:
            # Compaction and transactions leave gaps too, but do not move the partition's beginning.
            first = self._consumer.beginning_offsets([partition], TIMEOUT_MS)[partition]
            if first > cursor.scored_to:
                self._report_loss(partition.partition, cursor.scored_to, min(first, offset))
                cursor.scored_to = min(first, offset)

    def _report_loss(self, number: int, start: int, end: int) -> None:
        self._status.lost_to_retention += end - start
        message = "retention deleted %d messages of partition %d before they were read (offsets %d to %d)"
        log.error(message, end - start, number, start, end - 1, extra=THROTTLED)

    def catch_up_with_consumer(self) -> None:
        """On an idle feed: check that the broker answers, and step over offsets that hold no message."""
        ends = self._consumer.end_offsets(list(self._cursors), TIMEOUT_MS)
        for partition, cursor in self._cursors.items():
            cursor.end = ends[partition]
            if (
                cursor.next < cursor.end
                and (position := self._consumer.position(partition, TIMEOUT_MS) or 0) > cursor.next
            ):
                self._explain_jump(partition, cursor, position)
                self._advance(partition.partition, cursor, position)

    def measure(self) -> None:
        for partition, cursor in self._cursors.items():
            cursor.end = max(cursor.end, self._consumer.highwater(partition) or 0)
        self._status.lag = {each.partition: max(c.end - c.scored_to, 0) for each, c in self._cursors.items()}
        self._status.is_catching_up = not self.is_at_goal

    def commit(self) -> None:
        moved = {each: cursor for each, cursor in self._cursors.items() if cursor.committed != cursor.scored_to}
        if moved:
            offsets = {each: OffsetAndMetadata(cursor.scored_to, "", -1) for each, cursor in moved.items()}
            self._consumer.commit(offsets, TIMEOUT_MS)
        for cursor in moved.values():
            cursor.committed = cursor.scored_to
