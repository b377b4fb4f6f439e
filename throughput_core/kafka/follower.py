"""Reads every partition of a topic, outside any group."""

import threading
import time
from collections.abc import Mapping
from contextlib import suppress

from kafka import KafkaConsumer, TopicPartition, errors

from throughput_core.errors import UserError, printable
from throughput_core.kafka.connection import Connection
from throughput_core.kafka.consumer import Message
from throughput_core.kafka.options import CONSUMER_OPTIONS

_TIMEOUT_MS = 3000


class Follower:
    """It starts each partition at its offset in `offsets`, or `reach_s` back. An absent broker only delays it."""

    def __init__(
        self, connection: Connection, topic: str, offsets: Mapping[int, int], reach_s: float, stop: threading.Event
    ) -> None:
        settings = {"allow_auto_create_topics": False, "fetch_max_wait_ms": 100, "metadata_max_age_ms": 10_000}
        settings |= connection.options_among(CONSUMER_OPTIONS)
        self._consumer = connection.connect(
            KafkaConsumer, stop, auto_offset_reset="earliest", enable_auto_commit=False, **settings
        )
        self._topic, self._from_ms, self.offsets = topic, int(1000 * (time.time() - reach_s)), dict(offsets)
        self.partitions: list[int] = []

    def poll(self, most: int) -> list[Message]:
        """What has arrived. It does not wait."""
        try:
            self._follow_partitions()
            polled = self._consumer.poll(0, most) if self.partitions else {}
        except errors.AuthorizationError as error:
            raise UserError(f"cannot read {printable(self._topic)}: {error!r}") from error
        except errors.KafkaError:
            self.partitions = []  # The client may have dropped messages that it had fetched.
            return []
        self.offsets |= {each.partition: messages[-1].offset + 1 for each, messages in polled.items()}
        return [message for messages in polled.values() for message in messages]

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._consumer.close(autocommit=False, timeout_ms=2000)

    def _follow_partitions(self) -> None:
        known = self._consumer._client.cluster.partitions_for_topic(self._topic)
        numbers = sorted((known if self.partitions else self._consumer.partitions_for_topic(self._topic)) or ())
        if numbers and numbers != self.partitions:
            named = [TopicPartition(self._topic, number) for number in numbers]
            unknown = {each: self._from_ms for each in named if each.partition not in self.offsets}
            starts = self._consumer._fetcher.offsets_by_times(unknown, _TIMEOUT_MS) if unknown else {}
            self._consumer.assign(named)
            for each in named:
                if each.partition in self.offsets:
                    self._consumer.seek(each, self.offsets[each.partition])
                elif start := starts.get(each):
                    self._consumer.seek(each, start.offset)
                else:
                    self._consumer.seek_to_end(each)
                    self.offsets[each.partition] = self._consumer.position(each, _TIMEOUT_MS)
            self.partitions = numbers
