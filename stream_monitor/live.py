"""The Kafka daemon's loop: poll, score, write, and only then commit."""

import logging
import time
from collections.abc import Sequence
from contextlib import closing

from replay.formats.jsonlines import LineDecoder
from replay.parsing.columns import ReadOptions, listed_names
from replay.parsing.tally import Tally
from stream_monitor.checkpoint import StateFolder
from stream_monitor.daemon import BATCH_ROWS, Daemon
from stream_monitor.dead_letters import DeadLetters
from stream_monitor.logbook import THROTTLED
from stream_monitor.messages import Bad, decode, keys_of
from stream_monitor.partitions import Homes, Partitions, Progress
from stream_monitor.plans import Subscription
from stream_monitor.status import KafkaStatus
from throughput_core.errors import UserError
from throughput_core.features.inputs import Input
from throughput_core.fields import REQUIRED, TIME
from throughput_core.kafka.connection import Connection
from throughput_core.kafka.consumer import Consumer, Message, UnavailableError
from throughput_core.samples import numbers

log = logging.getLogger(__name__)

COMMIT_EVERY_S = 1.0
RIVER_TIME_SHARE, _RIVER_BURST_S = 0.05, 0.02
_REJECTIONS_STUDIED = 100
_BRIEF_WAIT_S = 3.0  # A shorter wait, as in any rebalance, is not logged.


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
        self._state = StateFolder(subscription.state) if subscription.state else None
        self._progress = Progress(subscription.topic)
        if self._state:
            self._progress = self._state.load(daemon.monitor, self._homes, subscription.topic, subscription.group)
        self._river_budget = _RiverBudget()
        if challenger := daemon.monitor.scorer.challenger:
            challenger.has_time = self._river_budget.has_time
        self._committed_at = self._checkpointed_at = self._cause_since = time.monotonic()
        self._logged_cause: str | None = None
        self._poll_size = 100
        self._rejected_keys: dict[str, None] = {}
        self._has_complained = False

    def run(self) -> None:
        self._daemon.status.waiting_for = "Kafka"
        if challenger := self._daemon.monitor.scorer.challenger:
            _ = challenger.forest  # Import River before joining the group, so that no sample waits for it.
        subscription, member = self._subscription, self._state.member if self._state else None
        consumer = Consumer(self._connection, subscription.topic, subscription.group, member, self._daemon.stop)
        with closing(consumer):
            consumer.join()
            self._consume(consumer)
        if complaint := self._why_nothing_is_accepted():
            raise UserError(complaint)

    def _consume(self, consumer: Consumer) -> None:
        daemon, subscription = self._daemon, self._subscription
        partitions = Partitions(
            consumer, self._status, self._homes, self._progress, subscription.start_ms, subscription.rewind
        )
        while daemon.beat():
            try:
                self._wait_for(partitions.follow())
                if subscription.stop_at_end and not daemon.status.waiting_for and not self._status.is_catching_up:
                    break
                if time.monotonic() - self._committed_at >= COMMIT_EVERY_S:
                    is_due = time.monotonic() - self._checkpointed_at >= subscription.checkpoint_every_s
                    self._commit(partitions, with_checkpoint=is_due)
                if polled := consumer.poll(self._poll_size):
                    self._score(*partitions.divide(polled))
            except UnavailableError as error:
                log.warning("Kafka is unavailable or rebalancing, retrying: %s", error, extra=THROTTLED)
                self._wait_for("Kafka")
                daemon.stop.wait(0.2)
        try:
            self._commit(partitions, with_checkpoint=True)
        except UnavailableError as error:
            log.warning("the last commit failed, so the latest samples will be scored again: %s", error)

    def _wait_for(self, cause: str | None) -> None:
        status, now = self._daemon.status, time.monotonic()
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
        self._daemon.flush()
        if self.dead_letters:
            self.dead_letters.flush()
        self._committed_at = time.monotonic()
        if complaint := self._why_nothing_is_accepted():  # With the right settings, these can still be scored.
            if not self._has_complained:
                log.warning("so far, %s", complaint)
            self._has_complained = True
            return
        # 2. Commit the offsets.
        partitions.commit()
        # 3. Save history and the online learners, with those offsets.
        if with_checkpoint and self._state:
            self._state.save(self._daemon.monitor, self._homes, partitions.progress)
            self._checkpointed_at = time.monotonic()

    def _score(self, old: list[Message], new: list[Message]) -> None:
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
        if self._daemon.tally.rejected.total() <= _REJECTIONS_STUDIED:
            self._rejected_keys |= dict.fromkeys(keys_of(bad.content)[:100])
        origin = bad.record.topic, bad.record.partition, bad.record.offset, bad.position
        log.warning("rejected %s, partition %d, offset %d, position %d: %s", *origin, bad.reason, extra=THROTTLED)
        if self.dead_letters:
            self.dead_letters.send(bad)
            self._status.dead_letters += 1

    def _why_nothing_is_accepted(self) -> str | None:
        rejected = +self._daemon.tally.rejected
        if self._daemon.monitor.samples or not rejected:
            return None
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in rejected.items())
        needed = ", ".join(self._options.columns.get(name, name) for name in REQUIRED)
        seen = (
            f"Their keys: {listed_names(list(self._rejected_keys))}"
            if self._rejected_keys
            else "None was a JSON object"
        )
        return (
            f"every message of {self._subscription.topic} was rejected ({reasons}), and no offset was committed. "
            f"{seen}. A sample needs {needed}; --column FIELD=NAME and --unit say what a feed has instead"
        )

    def _read_inputs(self, inputs: Sequence[Input]) -> None:
        options = self._options.for_inputs(inputs)
        self._decoder = LineDecoder.for_feed(options, self._daemon.tally)
        self._silent_decoder = LineDecoder.for_feed(options, Tally())  # What is rehearsed was counted before.
