"""The Kafka daemon's loop: poll, score, write, and only then commit."""

import logging
import time
from collections.abc import Sequence
from typing import Any

from kafka import KafkaConsumer, errors
from kafka.errors import KafkaError

from replay.columns import ReadOptions
from replay.jsonlines import LineDecoder
from replay.publisher import DELIVERY_TIMEOUT_S
from replay.tally import Tally
from stream_monitor.checkpoint import StateFolder
from stream_monitor.daemon import BATCH_ROWS, Daemon
from stream_monitor.dead_letters import DeadLetters
from stream_monitor.logbook import THROTTLED
from stream_monitor.messages import Bad, decode
from stream_monitor.partitions import Homes, Partitions
from stream_monitor.plans import Subscription
from stream_monitor.status import KafkaStatus
from throughput_core.errors import UserError
from throughput_core.fields import TIME
from throughput_core.inputs import Input
from throughput_core.kafka import Connection
from throughput_core.samples import numbers

log = logging.getLogger(__name__)

COMMIT_EVERY_S = 1.0
RIVER_TIME_SHARE, _RIVER_BURST_S = 0.05, 0.02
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
_POLL_MS = 200
_TOPIC_GRACE_S = 5.0


class _RiverBudget:
    """A live feed never waits for River: it gets a small share of the time, and skips the rest."""

    def __init__(self) -> None:
        self._granted_at, self._deadline, self._left = time.monotonic(), 0.0, _RIVER_BURST_S

    def has_time(self) -> bool:
        now = time.monotonic()
        self._deadline = self._deadline or now + self._left
        self._left = self._deadline - now
        return self._left > 0

    def renew(self) -> None:
        now = time.monotonic()
        self._left = min(self._left + RIVER_TIME_SHARE * (now - self._granted_at), _RIVER_BURST_S)
        self._granted_at, self._deadline = now, 0.0


class LiveFeed:
    def __init__(
        self,
        daemon: Daemon,
        connection: Connection,
        subscription: Subscription,
        options: ReadOptions,
    ) -> None:
        self._daemon, self._connection, self._subscription = daemon, connection, subscription
        self._status = daemon.status.kafka = KafkaStatus()
        self._options = options
        self._read_inputs(daemon.monitor.scorer.inputs)
        daemon.on_model = lambda model: self._read_inputs(model.info.inputs)
        self.dead_letters: DeadLetters | None = None
        self._homes = Homes(daemon.monitor.scorer.history)
        self._state = StateFolder(subscription.state, subscription.topic) if subscription.state else None
        self._known_to = self._state.load(daemon.monitor, self._homes) if self._state else {}
        self._river_budget = _RiverBudget()
        if challenger := daemon.monitor.scorer.challenger:
            challenger.has_time = self._river_budget.has_time
        self._committed_at = self._checkpointed_at = self._heard_at = time.monotonic()
        self._poll_size = 100

    def run(self) -> None:
        self._daemon.status.waiting_for = "Kafka"
        if challenger := self._daemon.monitor.scorer.challenger:
            _ = challenger.forest  # Import River before joining the group, so that no sample waits for it.
        consumer = self._connection.connect(
            KafkaConsumer,
            self._daemon.stop,
            group_id=self._subscription.group,
            group_instance_id=self._state.member if self._state else None,
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            allow_auto_create_topics=False,
            isolation_level="read_committed",
            session_timeout_ms=10_000,
            heartbeat_interval_ms=1000,
            max_poll_interval_ms=(DELIVERY_TIMEOUT_S + 60) * 1000,
            fetch_max_wait_ms=100,
            fetch_max_bytes=16 << 20,
            metadata_max_age_ms=30_000,
        )
        try:
            self._consume(consumer)
        finally:
            consumer.close(autocommit=False, timeout_ms=2000)

    def _consume(self, consumer: Any) -> None:
        daemon, subscription = self._daemon, self._subscription
        self._require_topic(consumer)
        partitions = Partitions(
            consumer, self._status, self._homes, self._known_to, subscription.start_ms, subscription.rewind
        )
        consumer.subscribe([subscription.topic], listener=partitions)
        daemon.status.waiting_for = "partitions"
        while daemon.beat() and not (subscription.stop_at_end and partitions.is_at_goal):
            try:
                self._step(consumer, partitions)
            except _PERMANENT as error:
                hint = ": was the --state folder copied?" if isinstance(error, errors.FencedInstanceIdError) else ""
                raise UserError(f"cannot read {subscription.topic}: {error!r}{hint}") from error
            except KafkaError as error:
                self._connection.check_welcome(error)
                log.warning("Kafka is unavailable or rebalancing, retrying: %r", error, extra=THROTTLED)
                daemon.status.waiting_for = "Kafka"
                partitions.unsettle()
                daemon.stop.wait(0.2)
        try:
            self._commit(partitions, with_checkpoint=True)
        except KafkaError as error:
            log.warning("the last commit failed, so the latest samples will be scored again: %r", error)

    def _step(self, consumer: Any, partitions: Partitions) -> None:
        polled = consumer.poll(_POLL_MS, self._poll_size)
        if not partitions.is_settled:
            self._daemon.status.waiting_for = self._daemon.status.waiting_for or "partitions"
            partitions.settle()  # This seeks, so what was just polled will come again.
            self._heard_at = 0
            return
        now = time.monotonic()
        if polled:
            self._score(*partitions.divide(polled))
        elif now - self._heard_at > COMMIT_EVERY_S:
            partitions.catch_up_with_consumer()
        else:
            now = self._heard_at
        self._heard_at, self._daemon.status.waiting_for = now, None
        partitions.measure()
        if time.monotonic() - self._committed_at >= COMMIT_EVERY_S:
            is_due = time.monotonic() - self._checkpointed_at >= self._subscription.checkpoint_every_s
            self._commit(partitions, with_checkpoint=is_due)

    def _commit(self, partitions: Partitions, with_checkpoint: bool) -> None:
        """docs/kafka.md says what a crash after each step means."""
        # 1. Make scores, recordings and dead letters durable.
        self._daemon.flush()
        if self.dead_letters:
            self.dead_letters.flush()
        # 2. Commit the offsets.
        self._committed_at = time.monotonic()
        partitions.commit()
        # 3. Save history and the online learners, with those offsets.
        if with_checkpoint and self._state:
            self._state.save(self._daemon.monitor, self._homes, partitions.known_to)
            self._checkpointed_at = time.monotonic()

    def _score(self, old: list[Any], new: list[Any]) -> None:
        count = 0
        if old:
            samples, origins, _ = decode(old, self._silent_decoder)
            if count := len(samples):
                self._homes.note(self._daemon.monitor.scorer.rehearse(samples).features, origins["partition"])
        if new:
            samples, origins, bad = decode(new, self._decoder)
            for each in bad:
                self._reject(each)
            if len(samples):
                self._river_budget.renew()
                scores = self._daemon.process(samples, numbers(samples, TIME), origins)
                for at in self._homes.note(scores.features, origins["partition"]):
                    self._status.ues_on_two_partitions += 1
                    message = "partition %d, offset %d: its UE was also seen on another partition; key messages by UE"
                    log.warning(message, origins["partition"][at], origins["offset"][at], extra=THROTTLED)
            count += len(samples) + len(bad)
        # Messages may hold one sample or thousands, so the next poll is sized by what this one held.
        fitting = BATCH_ROWS * (len(old) + len(new)) // max(count, 1)
        self._poll_size = max(min(fitting, 2 * self._poll_size, BATCH_ROWS), 1)

    def _reject(self, bad: Bad) -> None:
        self._daemon.tally.rejected[bad.reason] += 1
        origin = bad.record.topic, bad.record.partition, bad.record.offset, bad.position
        log.warning("rejected %s, partition %d, offset %d, position %d: %s", *origin, bad.reason, extra=THROTTLED)
        if self.dead_letters:
            self.dead_letters.send(bad)
            self._status.dead_letters += 1

    def _require_topic(self, consumer: Any) -> None:
        topic, deadline = self._subscription.topic, time.monotonic() + _TOPIC_GRACE_S
        while not self._daemon.stop.is_set():
            try:
                if topic in consumer.topics():
                    return
                if time.monotonic() > deadline:
                    raise UserError(f"Kafka has no topic '{topic}', or we may not read it")
            except KafkaError as error:
                self._connection.check_welcome(error)
            self._daemon.stop.wait(0.5)

    def _read_inputs(self, inputs: Sequence[Input]) -> None:
        options = self._options.for_inputs(inputs)
        self._decoder = LineDecoder.for_feed(options, self._daemon.tally)
        self._silent_decoder = LineDecoder.for_feed(options, Tally())  # What is rehearsed was counted before.
