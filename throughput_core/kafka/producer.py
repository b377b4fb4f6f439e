"""Sends to a topic, with a bound on what is in flight."""

import logging
import threading
import time
from typing import Any

from kafka import KafkaProducer
from kafka.errors import KafkaError

from throughput_core.errors import UserError
from throughput_core.kafka.connection import Connection
from throughput_core.kafka.options import PRODUCER_OPTIONS

log = logging.getLogger(__name__)

DELIVERY_TIMEOUT_S = 240
_GRACE_S = 10  # How long a stop waits for an absent broker.
_COMPLAIN_EVERY_S = 10
# Some brokers close the connection on a request above a million bytes. The client counts only its batches.
_MAX_REQUEST_BYTES = 950_000
_ENVELOPE_BYTES = 2000  # Room for a message's key and headers.
_GENERATION_MESSAGES, _GENERATION_BYTES = 10_000, 16 << 20


class Producer:
    """kafka-python buffers without limit, so sending waits for the generation of messages before last."""

    def __init__(self, connection: Connection, topic: str, stop: threading.Event, may_create: bool = False) -> None:
        self.topic, self._stop = topic, stop
        request_bytes: int = connection.options.get("max_request_size", _MAX_REQUEST_BYTES)
        self.max_message_bytes = max(request_bytes - _ENVELOPE_BYTES, 1)
        settings = {
            "acks": "all",
            "linger_ms": 5,
            "batch_size": min(256 << 10, request_bytes),
            "max_request_size": request_bytes,
            "delivery_timeout_ms": DELIVERY_TIMEOUT_S * 1000,
            "max_block_ms": 5000,
            "allow_auto_create_topics": may_create,
        } | connection.options_among(PRODUCER_OPTIONS)
        self._producer = connection.connect(KafkaProducer, stop, **settings)
        self._older: list[Any] = []
        self._newer: list[Any] = []
        self._bytes = 0
        try:
            self._producer.partitions_for(topic)
        except (KafkaError, ValueError) as error:
            self.close()
            raise UserError(f"Kafka has no topic '{topic}', or we may not write to it ({error})") from error

    def send(
        self,
        key: bytes | None,
        value: bytes,
        headers: list[tuple[str, bytes]] | None = None,
        partition: int | None = None,
    ) -> None:
        try:
            self._newer.append(self._producer.send(self.topic, value, key, headers, partition))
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
        try:
            self._producer.close(timeout=1)
        except KafkaError:  # It flushes first, and gives up closing if that fails.
            self._producer._sender.force_close()

    def _settle(self, futures: list[Any]) -> None:
        began = complained_at = time.monotonic()
        for future in futures:
            while not future.is_done:
                time.sleep(0.002)
                if self._stop.is_set() and time.monotonic() - began > _GRACE_S:
                    raise UserError(f"stopped before Kafka had taken every message for '{self.topic}'")
                if time.monotonic() - complained_at > _COMPLAIN_EVERY_S:
                    complained_at = time.monotonic()
                    message = "Kafka has taken nothing for '%s' in %.0f s: a broker is down, or takes smaller requests"
                    log.warning(message, self.topic, complained_at - began)
            if future.exception:
                raise self._refusal(future.exception)

    def _refusal(self, error: Exception) -> UserError:
        return UserError(f"Kafka did not take a message for '{self.topic}': {error}")
