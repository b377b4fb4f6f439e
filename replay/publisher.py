"""Publishes played logs to Kafka."""

import time
from collections import defaultdict
from collections.abc import Iterable

import pyarrow as pa

from replay.playback import Played
from throughput_core.fields import TIME, UE
from throughput_core.kafka.producer import Producer
from throughput_core.samples import with_column
from throughput_core.wire import MAX_MESSAGE_BYTES, json_rows


def publish(played: Iterable[Played], producer: Producer, keep_times: bool, per_message: int = 1) -> int:
    """Send samples keyed by UE, stamped from now on unless `keep_times`. Gives their number."""
    count, shift, next_sweep = 0, None, 0.0
    waiting: defaultdict[bytes, list[bytes]] = defaultdict(list)

    def send_bundle(ue: bytes, lines: list[bytes]) -> None:
        value = b"\n".join(lines)
        if len(lines) > 1 and len(ue) + len(value) > min(producer.max_message_bytes, MAX_MESSAGE_BYTES):
            send_bundle(ue, lines[: len(lines) // 2])
            send_bundle(ue, lines[len(lines) // 2 :])
        else:
            producer.send(ue, value)

    def send_waiting() -> None:
        for ue, lines in waiting.items():
            send_bundle(ue, lines)
        waiting.clear()

    for samples, times, _ in played:
        if shift is None:
            shift, next_sweep = round(time.time() - times[0]), times[0] + 10 * per_message
        if not keep_times:
            samples = with_column(samples, TIME, times + shift)
        ues, rows = (column.cast(pa.binary()).to_pylist() for column in (samples[UE], json_rows(samples)))
        for ue, row in zip(ues, rows, strict=True):
            if per_message == 1:
                producer.send(ue, row)
            else:
                waiting[ue].append(row)
                if len(waiting[ue]) == per_message:
                    send_bundle(ue, waiting.pop(ue))
        count += len(rows)
        if times[-1] >= next_sweep:  # UEs that have left will never fill their message.
            send_waiting()
            next_sweep = times[-1] + 10 * per_message
    send_waiting()
    producer.flush()
    return count
