"""Where the daemon stands in each partition, through rebalances, restarts, retention and deletion."""

import logging
import time
from bisect import bisect_left
from contextlib import suppress
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple, Protocol

from stream_monitor.checkpoint import Progress
from stream_monitor.sources.kafka.merge import Merge
from stream_monitor.status import KafkaStatus
from stream_monitor.throttle import THROTTLED
from throughput_core.kafka.consumer import Bounds, Commit, Consumer, Message, UnavailableError

log = logging.getLogger(__name__)

_RESUME_REWINDS = 20  # Whole histories are worth a longer re-read than rebuilding them from nothing.
_STUCK_S = 10.0  # A partition that yields nothing for this long holds up the others no more.


class Reader(Protocol):
    merge: Merge

    def forget(self, partition: int) -> None:
        """Drop what is remembered of its UEs, which is about to be rebuilt."""

    def open_since(self, partition: int) -> int | None:
        """The first offset of a sample that was taken, and awaits the rest of its period."""

    def give_up(self, partition: int) -> bool:
        """It has moved to another daemon. Says whether what is remembered of it is still whole."""


class Divided(NamedTuple):
    repeats: list[Message]  # Scored here after the checkpoint. They rebuild the figures too.
    warm_up: list[Message]  # Scored elsewhere, or long ago. They only rebuild history.
    new: list[Message]


@dataclass
class _Cursor:
    next: int  # All before this has been through the pipeline.
    scored_to: int  # All before this has been scored, here or elsewhere, and only warms up.
    committed: int | None
    goal: int  # The partition's end when it was assigned.
    end: int
    position: int  # All before this has been polled.
    moved_at: float  # When that last changed, or could not.
    is_paused: bool = False


class Partitions:
    def __init__(
        self,
        consumer: Consumer,
        status: KafkaStatus,
        reader: Reader,
        progress: Progress,
        start_ms: int | None,
        rewind: int,
    ) -> None:
        self._consumer, self._status, self.progress = consumer, status, progress
        self._reader, self._merge = reader, reader.merge
        self._start_ms, self._rewind = start_ms, rewind
        self._created_ms = int(time.time() * 1000)
        self._cursors: dict[int, _Cursor] = {}
        self._scored_to: dict[int, int] = {}  # By this process, in partitions that it may get back.
        self._epoch = consumer.epoch
        self._announced: list[int] | None = None
        self._first_assigned: list[int] = []
        self._with_leader: set[int] = set()
        self._checkpointed = set(progress.offsets)
        self._readable = set(progress.offsets)
        self._repeats_to: dict[int, int] = {}  # This daemon scored up to here after its checkpoint.

    def follow(self) -> str | None:
        """Call before each poll. Opens the partitions that can be read, and says what the rest wait for."""
        consumer = self._consumer
        self._follow_topic()
        assigned = consumer.assigned
        if assigned is None or self._epoch != consumer.epoch:
            self._cursors, self._epoch = {}, consumer.epoch
            self._merge.clear()
        if not consumer.has_coordinator():
            return "Kafka"
        if not consumer.has_topic:
            return f"the topic '{consumer.topic}', which has been deleted"
        if assigned is None:
            return "partitions"
        if assigned != self._announced:
            for number in self.progress.offsets.keys() - set(assigned):
                if not self._reader.give_up(number):
                    del self.progress.offsets[number]
            log.info("assigned partitions: %s", ", ".join(map(str, assigned)) or "none")
            self._announced, self._first_assigned = assigned, self._first_assigned or assigned
        with_leader = self._with_leader = {number for number in assigned if consumer.has_leader(number)}
        if unopened := with_leader - self._cursors.keys():
            consumer.refresh()  # Offsets mean nothing unless it is still the same topic.
            if consumer.topic_id not in (self.progress.topic_id, None) or not consumer.has_topic:
                return "partitions"
            committed = consumer.committed()
            for number, bounds in consumer.bounds(unopened).items():
                self._cursors[number] = self._open(number, bounds, committed.get(number))
            self.commit()  # Where a new group starts is settled before anything is read.
        self._measure(assigned)
        unread = [str(number) for number in assigned if number not in with_leader or number not in self._cursors]
        return f"a leader of partition{'s' * (len(unread) > 1)} {', '.join(unread)}" if unread else None

    def _follow_topic(self) -> None:
        consumer, progress = self._consumer, self.progress
        earlier, progress.topic_id = progress.topic_id, consumer.topic_id or progress.topic_id
        if earlier not in (progress.topic_id, None):
            unread, self._status.lag = sum(self._status.lag.values()), {}
            self._status.lost_messages += unread
            message = "the topic %s was deleted and created again, and is read from its beginning (%d seen unread)"
            log.error(message, consumer.topic, unread)
            self._scored_to, progress.offsets, progress.committed, self._start_ms = {}, {}, {}, 0
            consumer.pause_all()

    def _open(self, number: int, bounds: Bounds, commit: Commit | None) -> _Cursor:
        """Seek to where the partition's history must be rebuilt from."""
        consumer, known_to = self._consumer, self.progress.offsets
        committed, open_since = commit or (None, None)
        scored_to = self._resuming_offset(number, bounds, committed)
        if (truncated_at := consumer.truncated_at.pop(number, scored_to)) < scored_to:
            log.warning("partition %d went back from offset %d to %d", number, scored_to, truncated_at)
            scored_to = max(truncated_at, bounds.first)
        if scored_to > bounds.end and scored_to > consumer.end_with_open_transactions(number):
            log.warning("partition %d ends before the group's offset %d: reading it again", number, scored_to)
            scored_to = bounds.first
        if scored_to < bounds.first:
            self._status.lost_messages += bounds.first - scored_to
            message = "retention deleted %d messages of partition %d before they were read (offsets %d to %d)"
            log.error(message, bounds.first - scored_to, number, scored_to, bounds.first - 1, extra=THROTTLED)
            scored_to = bounds.first
        if not max(bounds.first, scored_to - _RESUME_REWINDS * self._rewind) <= known_to.get(number, -1) <= scored_to:
            self._reader.forget(number)
            self._repeats_to.pop(number, None)
            rewound = scored_to - self._rewind
            known_to[number] = max(bounds.first, rewound if open_since is None else min(rewound, open_since))
        elif number in self._checkpointed and number in self._first_assigned:
            self._repeats_to[number] = scored_to
        self._checkpointed.discard(number)
        self._scored_to[number] = scored_to
        consumer.read_from(number, known_to[number])
        return _Cursor(
            known_to[number], scored_to, committed, bounds.end, bounds.end, known_to[number], time.monotonic()
        )

    def _resuming_offset(self, number: int, bounds: Bounds, committed: int | None) -> int:
        if committed is not None or number in self._scored_to:
            return max(committed or 0, self._scored_to.get(number, 0))
        if number in self.progress.committed:
            return self.progress.committed[number]
        if self._start_ms is None and number in self._first_assigned:
            return bounds.end
        # Even from the latest offset, a partition added later is read from the daemon's start.
        start_ms = self._created_ms if self._start_ms is None else self._start_ms
        return self._consumer.offset_at(number, start_ms, default=bounds.end) if start_ms else bounds.first

    def _measure(self, assigned: list[int]) -> None:
        self.advance()
        for number, cursor in self._cursors.items():
            cursor.end = max(cursor.end, self._consumer.last_seen_end(number))
        lag = {number: max(cursor.end - cursor.scored_to, 0) for number, cursor in self._cursors.items()}
        self._status.lag = dict.fromkeys(assigned, 0) | lag
        self._status.is_catching_up = any(c.next < c.goal for n, c in self._cursors.items() if n in self._with_leader)

    def has_lost_some(self) -> bool:
        """Since it was last asked: to another daemon, or for lack of a leader while others are read."""
        if not (self._with_leader and self.is_current):
            return False
        lost, self._readable = self._readable - self._with_leader, self._with_leader
        return bool(lost)

    def divide(self, polled: dict[int, list[Message]]) -> Divided:
        divided = Divided([], [], [])
        for number, messages in polled.items():
            ends = self._repeats_to.get(number, 0), self._cursors[number].scored_to
            repeats, old = (bisect_left(messages, end, key=attrgetter("offset")) for end in ends)
            divided.repeats.extend(messages[:repeats])
            divided.warm_up.extend(messages[repeats:old])
            divided.new.extend(messages[old:])
        return divided

    def unread(self) -> list[int]:
        """The partitions whose next messages are worth waiting for."""
        now, unread = time.monotonic(), []
        for number, cursor in self._cursors.items():
            if number in self._with_leader:
                position, is_read = self._consumer.position(number), self._consumer.is_read(number)
                if is_read or cursor.is_paused or position != cursor.position:
                    cursor.position, cursor.moved_at = position, now
                if not is_read and now - cursor.moved_at < _STUCK_S:
                    unread.append(number)
        return unread

    def advance(self) -> None:
        """Count as done what was polled and waits no more, and pause the partitions that have run ahead."""
        ahead = self._merge.ahead(len(self._cursors))
        for number, cursor in self._cursors.items() if self.is_current else ():
            waiting = self._merge.first_waiting(number)
            self.progress.offsets[number] = cursor.next = (
                self._consumer.position(number) if waiting is None else waiting
            )
            self._scored_to[number] = cursor.scored_to = max(cursor.scored_to, cursor.next)
            if cursor.is_paused != (number in ahead):
                cursor.is_paused = number in ahead
                self._consumer.pause(number, cursor.is_paused)

    @property
    def is_current(self) -> bool:
        """Whether the cursors still hold, which a poll may end."""
        return self._consumer.assigned is not None and self._epoch == self._consumer.epoch

    def commit(self) -> None:
        assigned = self._consumer.assigned
        if assigned is None or not self._consumer.has_topic:
            return
        cursors = {number: cursor for number, cursor in self._cursors.items() if number in assigned}
        if moved := {number: each for number, each in cursors.items() if each.committed != each.scored_to}:
            commits = {
                number: Commit(each.scored_to, self._reader.open_since(number)) for number, each in moved.items()
            }
            self._consumer.commit(commits, self.progress.topic_id)
        for cursor in cursors.values():
            cursor.committed = cursor.scored_to

    def note_group_offsets(self) -> None:
        """For the checkpoint. Those of other daemons' partitions too, as this one may be the first to return."""
        with suppress(UnavailableError):
            self.progress.committed |= {number: each.offset for number, each in self._consumer.committed().items()}
