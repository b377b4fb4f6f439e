"""The Kafka daemon's loop: poll, score, write, and only then commit."""

import logging
import time
from contextlib import ExitStack, closing
from dataclasses import replace

from replay.parsing.options import ReadOptions
from replay.parsing.tally import Tally
from stream_monitor.checkpoint import Progress, StateFolder
from stream_monitor.daemon import BATCH_ROWS, Daemon
from stream_monitor.outputs.dead_letters import DeadLetters
from stream_monitor.settings import Subscription
from stream_monitor.sources.kafka.intake import Decoders, Intake
from stream_monitor.sources.kafka.partitions import Partitions
from stream_monitor.sources.kafka.pool import PATIENCE_S, Pool
from stream_monitor.sources.kafka.rejections import Rejections
from stream_monitor.status import KafkaStatus, Status
from stream_monitor.throttle import THROTTLED
from throughput_core.errors import UserError
from throughput_core.features.context import FIELDS_READ
from throughput_core.fields import RADIO
from throughput_core.forest.model import Model
from throughput_core.kafka.connection import Connection
from throughput_core.kafka.consumer import Consumer, UnavailableError
from throughput_core.kafka.producer import Producer

log = logging.getLogger(__name__)

COMMIT_EVERY_S = 1.0
_BRIEF_WAIT_S = 3.0  # A shorter wait, as in any rebalance, is not logged.


class TopicSource:
    is_replay, is_topic = False, True

    def __init__(
        self,
        connection: Connection,
        subscription: Subscription,
        options: ReadOptions,
        status: Status,
        state: StateFolder | None,
        reads_all: bool,
    ) -> None:
        """Without `reads_all`, only the fields that scoring needs are read."""
        self._connection, self._subscription = connection, subscription
        self._options = options if reads_all else replace(options, wanted=frozenset((RADIO, *FIELDS_READ)))
        self.tally, self.title = Tally(), f"topic {subscription.topic}"
        self.status = replace(status, kafka=(kafka := KafkaStatus()))
        self._kafka, self._decoders = kafka, Decoders(self._options, self.tally)
        self._state = state
        self._committed_at = self._checkpointed_at = self._cause_since = time.monotonic()
        self._logged_cause: str | None = None
        self._poll_size = 100

    def read_for(self, model: Model | None) -> None:
        self._decoders.read_for(model)

    def run(self, daemon: Daemon) -> None:
        subscription, stop = self._subscription, daemon.requests.stop
        self._daemon, self._pipeline = daemon, daemon.pipeline
        self._intake = Intake(daemon, self._pipeline, self._decoders, self._kafka, self._options.resample_s)
        pool = Pool(topic, subscription.group, daemon.monitors) if (topic := subscription.cells_topic) else None
        self._pool, self._stored = pool, {**self._intake.state, **({"pool": pool} if pool else {})}
        progress = Progress(subscription.topic)
        if self._state:
            progress = self._state.load(self._pipeline, self._stored, subscription.topic, subscription.group)
        self.status.waiting_for = "Kafka"
        with ExitStack() as clients:
            dead_letters = None
            if topic := subscription.dead_letter_topic:
                dead_letters = DeadLetters(clients.enter_context(closing(Producer(self._connection, topic, stop))))
            self._rejections = Rejections(self.tally, self._kafka, self._options, dead_letters)
            if pool:
                clients.enter_context(closing(pool.connect(self._connection, stop)))
            member = self._state.member if self._state else None
            consumer = Consumer(self._connection, subscription.topic, subscription.group, member, stop)
            clients.enter_context(closing(consumer)).join()
            place = subscription.start_ms, subscription.rewind
            self._consume(consumer, Partitions(consumer, self._kafka, self._intake, progress, *place))
        if complaint := self._why_nothing_is_accepted():
            raise UserError(complaint)

    def _consume(self, consumer: Consumer, partitions: Partitions) -> None:
        subscription = self._subscription
        while self._daemon.heartbeat():
            try:
                self._wait_for(partitions.follow())
                is_read = not self.status.waiting_for and not self._kafka.is_catching_up
                self._share_cells(consumer, partitions, is_read)
                if subscription.stop_at_end and is_read and not self._waits_for_pool():
                    break
                if time.monotonic() - self._committed_at >= COMMIT_EVERY_S:
                    is_due = time.monotonic() - self._checkpointed_at >= subscription.checkpoint_every_s
                    self._commit(partitions, with_checkpoint=is_due)
                self._poll(consumer, partitions)
            except UnavailableError as error:
                log.warning("Kafka is unavailable or rebalancing, retrying: %s", error, extra=THROTTLED)
                self._wait_for("Kafka")
                time.sleep(0.2)
        try:
            self._commit(partitions, with_checkpoint=True)
        except UnavailableError as error:
            log.warning("the last commit failed, so the latest samples will be scored again: %s", error)

    def _share_cells(self, consumer: Consumer, partitions: Partitions, is_read: bool) -> None:
        if self._pool:
            has_nothing = self._subscription.stop_at_end or self.status.is_stale or not self._pipeline.series_held
            self._pool.exchange(consumer.assigned or (), consumer.partition_count, is_idle=is_read and has_nothing)
        elif partitions.has_lost_some():
            self._daemon.monitors.cells.health.expect_fewer()

    def _waits_for_pool(self) -> bool:
        """For the other daemons to end too, as their sums may yet raise alarms that are this one's to announce."""
        return self._pool is not None and not self._pool.are_all_idle and self.status.silence_s < PATIENCE_S

    def _poll(self, consumer: Consumer, partitions: Partitions) -> None:
        if polled := consumer.poll(self._poll_size):
            lines = self._intake.take(partitions.divide(polled), self._rejections)
            # Messages may hold one sample or thousands, so the next poll is sized by what this one held.
            fitting = BATCH_ROWS * sum(map(len, polled.values())) // max(lines, 1)
            self._poll_size = max(min(fitting, 2 * self._poll_size, BATCH_ROWS), 1)
        if partitions.is_current:
            self._intake.release(partitions.unread())
            partitions.advance()

    def _why_nothing_is_accepted(self) -> str | None:
        return self._rejections.why_nothing_is_accepted(has_history=self._pipeline.series_held > 0)

    def _wait_for(self, cause: str | None) -> None:
        status, now = self.status, time.monotonic()
        if cause != status.waiting_for:
            status.waiting_for, self._cause_since = cause, now
        if cause != self._logged_cause and (not cause or now - self._cause_since > _BRIEF_WAIT_S):
            if cause:
                log.warning("waiting for %s", cause)
            else:
                log.info("no longer waiting for %s", self._logged_cause)
            self._logged_cause = cause

    def _commit(self, partitions: Partitions, with_checkpoint: bool) -> None:
        """docs/kafka.md says what a crash after each step means."""
        # 1. Make scores, recordings and dead letters durable.
        self._intake.drain()
        self._daemon.flush()
        self._rejections.flush()
        if self._pool:
            self._pool.flush()
        self._committed_at = time.monotonic()
        if self._why_nothing_is_accepted():  # With the right settings, these can still be scored.
            return
        # 2. Commit the offsets.
        partitions.commit()
        # 3. Save history and the online learners, with those offsets.
        if with_checkpoint and self._state:
            partitions.note_group_offsets()
            self._state.save(self._pipeline, self._stored, partitions.progress)
            self._checkpointed_at = time.monotonic()
