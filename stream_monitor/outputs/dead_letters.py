"""Sends what was rejected to a topic, with the reason and the origin as headers."""

from typing import NamedTuple

from replay.parsing.tally import Reason
from throughput_core.kafka.consumer import Message
from throughput_core.kafka.producer import Producer

# A broker takes about 1 MiB unless told otherwise, and refusing a dead letter would stop the daemon.
PART_BYTES = 900_000


class Rejection(NamedTuple):
    record: Message
    position: int  # The line within the message, from 0.
    reason: Reason
    content: bytes  # That line, or the whole message if it could not be split.


class DeadLetters:
    def __init__(self, producer: Producer) -> None:
        self._producer, self._part_bytes = producer, min(PART_BYTES, producer.max_message_bytes)

    def send(self, bad: Rejection) -> None:
        record = bad.record
        starts = range(0, max(len(bad.content), 1), self._part_bytes)
        origin = {"topic": record.topic, "partition": record.partition, "offset": record.offset}
        # Parts must stay in order, which needs a key.
        key = record.key if record.key and len(record.key) < 1000 else str(record.partition).encode()
        for number, start in enumerate(starts, 1):
            about = {
                "reason": bad.reason,
                **origin,
                "position": bad.position,
                "part": f"{number}/{len(starts)}",
            }
            headers = [(name, str(value).encode()) for name, value in about.items()]
            self._producer.send(key, bad.content[start : start + self._part_bytes], headers)

    def flush(self) -> None:
        self._producer.flush()
