"""Sends to Kafka with a bound on what is in flight, and publishes played logs."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
from kafka import KafkaProducer
from kafka.errors import KafkaError

from replay.playback import Played
from throughput_core.errors import UserError
from throughput_core.fields import TIME, UE
from throughput_core.kafka import Connection
from throughput_core.samples import with_column
from throughput_core.wire import json_rows

log = logging.getLogger(__name__)

DELIVERY_TIMEOUT_S = 240
_GRACE_S = 10  # How long a stop waits for an absent broker.
_GENERATION_MESSAGES, _GENERATION_BYTES = 10_000, 16 << 20


class Publisher:
    """kafka-python buffers without limit, so sending waits for the generation of messages before last."""

    def __init__(self, connection: Connection, topic: str, stop: threading.Event, may_create: bool = False) -> None:
        self.topic, self._stop = topic, stop
        self._producer = connection.connect(
            KafkaProducer,
            stop,
            acks="all",
            linger_ms=5,
            batch_size=256 << 10,
            max_request_size=64 << 20,  # The broker's own limit decides.
            delivery_timeout_ms=DELIVERY_TIMEOUT_S * 1000,
            max_block_ms=5000,
            allow_auto_create_topics=may_create,
        )
        self._older: list[Any] = []
        self._newer: list[Any] = []
        self._bytes = 0
        try:
            self._producer.partitions_for(topic)
        except (KafkaError, ValueError) as error:
            self.close()
            raise UserError(f"Kafka has no topic '{topic}', or we may not write to it ({error})") from error

    def send(self, key: bytes | None, value: bytes, headers: list[tuple[str, bytes]] | None = None) -> None:
        try:
            self._newer.append(self._producer.send(self.topic, value, key, headers))
        except KafkaError as error:
            raise self._refusal(error) from error
        self._bytes += len(value)
        if len(self._newer) >= _GENERATION_MESSAGES or self._bytes >= _GENERATION_BYTES:
            self._settle(self._older)
            self._older, self._newer, self._bytes = self._newer, [], 0

    def flush(self) -> None:
        """Return once every replica in step has every message."""
        unsettled, self._older, self._newer = self._older + self._newer, [], []
        self._settle(unsettled)

    def close(self) -> None:
        self._producer.close(timeout=1)

    def _settle(self, futures: list[Any]) -> None:
        began = time.monotonic()
        for future in futures:
            while not future.is_done:
                time.sleep(0.002)
                if self._stop.is_set() and time.monotonic() - began > _GRACE_S:
                    raise UserError(f"stopped before Kafka had taken every message for '{self.topic}'")
            if future.exception:
                raise self._refusal(future.exception)

    def _refusal(self, error: Exception) -> UserError:
        """Not a KafkaError, which a consumer's loop would retry as if the message had been sent."""
        return UserError(f"Kafka did not take a message for '{self.topic}': {error}")


def publish(played: Iterable[Played], publisher: Publisher, keep_times: bool, per_message: int = 1) -> int:
    """Send samples keyed by UE, stamped from now on unless `keep_times`. Gives their number."""
    count, shift, next_sweep = 0, None, 0.0
    waiting: defaultdict[bytes, list[bytes]] = defaultdict(list)

    def send_waiting() -> None:
        for ue, lines in waiting.items():
            publisher.send(ue, b"\n".join(lines))
        waiting.clear()

    for samples, times in played:
        if shift is None:
            shift, next_sweep = round(time.time() - times[0]), times[0] + 10 * per_message
        if not keep_times:
            samples = with_column(samples, TIME, times + shift)
        ues, rows = (column.cast(pa.binary()).to_pylist() for column in (samples[UE], json_rows(samples)))
        for ue, row in zip(ues, rows, strict=True):
            if per_message == 1:
                publisher.send(ue, row)
            else:
                waiting[ue].append(row)
                if len(waiting[ue]) == per_message:
                    publisher.send(ue, b"\n".join(waiting.pop(ue)))
        count += len(rows)
        if times[-1] >= next_sweep:  # UEs that have left will never fill their message.
            send_waiting()
            next_sweep = times[-1] + 10 * per_message
    send_waiting()
    publisher.flush()
    return count
