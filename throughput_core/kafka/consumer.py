"""One member of a consumer group, reading one topic. Partitions are known by their numbers."""

import math
import re
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from typing import Any, NamedTuple, Protocol

from kafka import ConsumerRebalanceListener, KafkaConsumer, TopicPartition, errors
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.protocol.consumer import OffsetSpec
from kafka.structs import OffsetAndMetadata

from throughput_core.errors import StoppedError, UserError, printable
from throughput_core.kafka.connection import Connection
from throughput_core.kafka.options import CONSUMER_OPTIONS
from throughput_core.kafka.producer import DELIVERY_TIMEOUT_S

_POLL_MS, _TIMEOUT_MS = 100, 3000
_TOPIC_GRACE_S = 5.0
_OPEN_MARK = "open-since="
_TOPIC_ID_MARK = "topic-id="
_PERMANENT = (
    errors.AuthorizationError,
    errors.CorruptRecordError,
    errors.FencedInstanceIdError,
    errors.InconsistentGroupProtocolError,
    errors.InvalidGroupIdError,
    errors.InvalidSessionTimeoutError,
    errors.UnsupportedCodecError,
    errors.UnsupportedVersionError,
)


class UnavailableError(Exception):
    """Kafka did not answer, or the group is rebalancing. It is worth trying again."""


class Message(Protocol):
    topic: str
    partition: int
    offset: int
    timestamp: int  # Milliseconds, or -1.
    key: bytes | None
    value: bytes | None


class Commit(NamedTuple):
    offset: int
    open_since: int | None = None  # Messages from here on are in averages that are not yet scored.

    @classmethod
    def of(cls, commit: OffsetAndMetadata) -> "Commit":
        found = re.match(rf"{_OPEN_MARK}(\d{{1,18}}) ", commit.metadata or "")
        return cls(commit.offset, int(found[1]) if found else None)

    def marked(self, topic_id: str | None) -> OffsetAndMetadata:
        note = "" if self.open_since is None else f"{_OPEN_MARK}{self.open_since} "
        return OffsetAndMetadata(self.offset, note + (_TOPIC_ID_MARK + topic_id if topic_id else ""), -1)


class Bounds(NamedTuple):
    first: int
    end: int  # Of what can be read now, which is nothing behind an open transaction.


class Consumer:
    """It never chooses an offset: a partition is read only after `read_from`.

    A rebalance, an error or an offset that no longer exists pauses every partition, and raises `epoch`.
    """

    def __init__(
        self, connection: Connection, topic: str, group: str, member: str | None, stop: threading.Event
    ) -> None:
        self.topic, self._connection, self._stop = topic, connection, stop
        self.epoch = 0
        self.assigned: list[int] | None = None  # None during a rebalance.
        self.truncated_at: dict[int, int] = {}  # Where a new leader's log parts from what was read.
        self._member_id: str | None = None
        self._settings = {
            "allow_auto_create_topics": False,
            "isolation_level": "read_committed",
            "session_timeout_ms": 10_000,
            "heartbeat_interval_ms": 1000,
            "max_poll_interval_ms": (DELIVERY_TIMEOUT_S + 60) * 1000,
            "fetch_max_wait_ms": 100,
            "fetch_max_bytes": 16 << 20,
            "metadata_max_age_ms": 2000,  # A fetch names the topic, so only this shows that it is a new one.
        } | connection.options_among(CONSUMER_OPTIONS)
        in_group = {
            "group_id": group,
            "group_instance_id": member,
            "partition_assignment_strategy": [_Assignor],
            "enable_auto_commit": False,
        }
        self._consumer = connection.connect(KafkaConsumer, stop, auto_offset_reset="none", **in_group, **self._settings)
        self._network, self._coordinator = self._consumer._client, self._consumer._coordinator
        self._fetcher = self._consumer._fetcher
        self._handle_fetch, self._fetcher._handle_fetch_response = (
            self._fetcher._handle_fetch_response,
            self._on_fetched,
        )
        self._silent_since: dict[int, float] = {}  # For each broker that owes the answer to a fetch.
        self._readable_end: dict[int, int] = {}
        self._fetched_at: dict[int, float] = {}
        self._latest_fetch_at = -math.inf
        self._waits_for_commits = self._settings["isolation_level"] == "read_committed"
        self._patience_s = (self._consumer.config["fetch_max_wait_ms"] + _TIMEOUT_MS) / 1000

    def join(self) -> None:
        deadline = time.monotonic() + _TOPIC_GRACE_S
        while True:
            with suppress(UnavailableError), self._translating():
                if self.topic in self._consumer.topics():
                    self._consumer.subscribe([self.topic], listener=_Listener(self._on_revoked, self._on_assigned))
                    return
                if time.monotonic() > deadline:
                    raise UserError(f"Kafka has no topic '{printable(self.topic)}', or we may not read it")
            if self._stop.wait(0.5):
                raise StoppedError

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._consumer.close(autocommit=False, timeout_ms=2000)

    def poll(self, most: int) -> dict[int, list[Message]]:
        with self._translating():
            try:
                return {each.partition: messages for each, messages in self._consumer.poll(_POLL_MS, most).items()}
            except errors.LogTruncationError as error:
                self.truncated_at |= {p.partition: at.offset if at else 0 for p, at in error.divergent_offsets.items()}
                self.pause_all()
            except errors.OffsetOutOfRangeError:
                self.pause_all()
        return {}

    def read_from(self, partition: int, offset: int) -> None:
        self._consumer.seek(self._named(partition), offset)
        self.pause(partition, is_paused=False)

    def pause(self, partition: int, is_paused: bool) -> None:
        (self._consumer.pause if is_paused else self._consumer.resume)(self._named(partition))

    def pause_all(self) -> None:
        self.epoch += 1
        for each in self._consumer.assignment():
            self._consumer.seek(each, 0)  # Without a position, the next poll would look for one.
            self._consumer.pause(each)

    # What the client already knows. None of these waits for a broker.

    @property
    def has_topic(self) -> bool:
        return self._network.cluster.partitions_for_topic(self.topic) is not None

    @property
    def partition_count(self) -> int:
        return len(self._network.cluster.partitions_for_topic(self.topic) or ())

    @property
    def topic_id(self) -> str | None:
        """It differs once the topic has been deleted and created again. Brokers before 2.8 have none."""
        found = self._network.cluster.topic_id(self.topic)
        return str(found) if found else None

    def has_coordinator(self) -> bool:
        self._connection.check_welcome(self._network)
        return not self._coordinator.coordinator_unknown()

    def has_leader(self, partition: int) -> bool:
        """Whether there is a connection to it, and it answers. If there is none, one is begun."""
        leader = self._network.cluster.leader_for_partition(self._named(partition))
        if leader in (None, -1):
            return False
        if not self._network.connected(leader):
            with suppress(errors.KafkaError):
                self._consumer._net.run(self._network.maybe_connect, leader)
        if leader not in self._fetcher._nodes_with_pending_fetch_requests:
            self._silent_since.pop(leader, None)
        elif time.monotonic() - self._silent_since.setdefault(leader, time.monotonic()) > self._patience_s:
            return False
        return bool(self._network.connected(leader))

    def position(self, partition: int) -> int:
        """Past the last message polled, and past transaction markers and aborted messages after it."""
        return int(self._consumer._subscription.assignment[self._named(partition)].position.offset)

    def is_read(self, partition: int) -> bool:
        """Whether all that it held has been polled, as of about the latest fetch of any partition."""
        fetched_at = self._fetched_at.get(partition, -math.inf)
        is_current = fetched_at >= self._latest_fetch_at - self._patience_s / 3
        return is_current and self.position(partition) >= self._readable_end.get(partition, math.inf)

    def last_seen_end(self, partition: int) -> int:
        return self._consumer.highwater(self._named(partition)) or 0

    # Questions for the brokers.

    def refresh(self) -> None:
        with self._translating(), suppress(errors.UnknownTopicOrPartitionError):
            self._consumer._net.run(
                self._consumer._manager.wait_for, self._network.cluster.request_update(), _TIMEOUT_MS
            )

    def bounds(self, partitions: Collection[int]) -> dict[int, Bounds]:
        """Without the partitions that have just lost their leader."""
        firsts, ends = (
            self._offsets(self._consumer, partitions, at) for at in (OffsetSpec.EARLIEST, OffsetSpec.LATEST)
        )
        return {number: Bounds(firsts[number], ends[number]) for number in firsts if number in ends}

    def end_with_open_transactions(self, partition: int) -> int:
        settings = self._settings | {"isolation_level": "read_uncommitted"}
        with closing(self._connection.connect(KafkaConsumer, self._stop, **settings)) as plain:
            return self._offset(plain, partition, OffsetSpec.LATEST, default=None)

    def offset_at(self, partition: int, time_ms: int, default: int) -> int:
        return self._offset(self._consumer, partition, time_ms, default)

    def committed(self) -> dict[int, Commit]:
        """The group's offsets in all partitions, without any that are of an earlier topic of this name."""
        partitions = list(map(self._named, self._network.cluster.partitions_for_topic(self.topic) or ()))
        with self._translating():
            found = self._coordinator.fetch_committed_offsets(partitions, _TIMEOUT_MS)

        def is_current(note: str | None) -> bool:
            _, mark, topic_id = (note or "").partition(_TOPIC_ID_MARK)
            return not mark or self.topic_id in (topic_id, None)

        return {each.partition: Commit.of(commit) for each, commit in found.items() if is_current(commit.metadata)}

    def commit(self, commits: Mapping[int, Commit], topic_id: str | None) -> None:
        marked = {self._named(number): each.marked(topic_id) for number, each in commits.items()}
        with self._translating():
            self._consumer.commit(marked, _TIMEOUT_MS)

    def _named(self, partition: int) -> TopicPartition:
        return TopicPartition(self.topic, partition)

    def _offsets(self, client: Any, partitions: Collection[int], at: int) -> dict[int, int]:
        # The public `beginning_offsets` and `end_offsets` raise KeyError for a partition without a leader.
        with self._translating():
            found = client._fetcher.offsets_by_times(dict.fromkeys(map(self._named, partitions), at), _TIMEOUT_MS)
        return {each.partition: answer.offset for each, answer in found.items() if answer}

    def _offset(self, client: Any, partition: int, at: int, default: int | None) -> int:
        if (offset := self._offsets(client, [partition], at).get(partition, default)) is None:
            raise UnavailableError(f"partition {partition} has no offsets")
        return offset

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except _PERMANENT as error:
            hint = ": was the state folder copied?" if isinstance(error, errors.FencedInstanceIdError) else ""
            raise UserError(f"cannot read {self.topic}: {error!r}{hint}") from error
        except errors.KafkaError as error:
            self._connection.check_welcome(self._network, error)
            self.pause_all()  # The client may have dropped messages that it had fetched.
            raise UnavailableError(repr(error)) from error

    # The rest run on kafka-python's I/O thread; those of a rebalance while `poll` waits for it.

    def _on_fetched(self, broker: int, offsets: Mapping[TopicPartition, int], sent_at: float, response: Any) -> None:
        self._silent_since.pop(broker, None)
        for answer in (each for topic in response.responses for each in topic.partitions if not each.error_code):
            end = answer.last_stable_offset if self._waits_for_commits else answer.high_watermark
            self._readable_end[answer.partition_index] = end
        self._fetched_at |= {each.partition: sent_at for each in offsets}  # Those left out of it have not changed.
        self._latest_fetch_at = max(self._latest_fetch_at, sent_at)
        self._handle_fetch(broker, offsets, sent_at, response)

    def _on_revoked(self) -> None:
        self.assigned = None
        # If a poll times out during a join that new metadata caused, kafka-python 3.0 forgets to finish it.
        self._coordinator.request_rejoin()

    def _on_assigned(self) -> None:
        self.pause_all()
        coordinator, earlier_id = self._coordinator, self._member_id
        self._member_id = coordinator._generation.member_id
        # kafka-python lacks KIP-814, so a static leader that returns is told that it is a follower, and nobody
        # would assign new partitions. A second join ends that, and changes nothing for a real follower.
        if self._member_id != earlier_id and not (coordinator.is_dynamic_member() or coordinator._is_leader):
            coordinator.request_rejoin()
        else:
            self.assigned = sorted(each.partition for each in self._consumer.assignment())


class _Assignor(RangePartitionAssignor):  # type: ignore[misc]
    @classmethod
    def assign(cls, cluster: Any, members: list[Any]) -> Any:
        """It groups static and dynamic members without sorting them first, and drops some if they alternate."""
        return super().assign(cluster, sorted(members, key=lambda member: member.group_instance_id is None))


class _Listener(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, on_revoked: Callable[[], None], on_assigned: Callable[[], None]) -> None:
        self._on_revoked, self._on_assigned = on_revoked, on_assigned

    def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        self._on_revoked()

    def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        self._on_assigned()
