"""Kafka messages in; samples, their origins and the bad lines out."""

from collections.abc import Sequence
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from replay.jsonlines import LineDecoder
from replay.tally import Reason
from stream_monitor.sinks import Origins
from throughput_core.samples import Samples

MAX_MESSAGE_BYTES = 1 << 20


class Bad(NamedTuple):
    record: Any
    position: int  # The line within the message, from 0.
    reason: Reason
    content: bytes  # That line, or the whole message if it could not be split.


class Decoded(NamedTuple):
    samples: Samples
    origins: Origins
    bad: list[Bad]


def decode(records: Sequence[Any], decoder: LineDecoder) -> Decoded:
    values = list(map(attrgetter("value"), records))
    bad = []
    if all(values) and _are_plain_lines(values):
        lines, messages, positions = values, np.arange(len(values)), np.zeros(len(values), np.int64)
    else:
        split = [_lines(value) for value in values]
        for record, own in zip(records, split, strict=True):
            if not own:
                bad.append(Bad(record, 0, _why_unreadable(record.value), record.value or b""))
        lines, counts = list(chain.from_iterable(split)), np.fromiter(map(len, split), np.int64)
        messages = np.repeat(np.arange(len(values)), counts)
        positions = np.arange(len(lines)) - (np.cumsum(counts) - counts)[messages]

    samples, kept, faults = decoder.converter.convert(decoder.decode(lines, np.arange(len(lines))))
    bad += [Bad(records[messages[at]], int(positions[at]), reason, lines[at]) for at, reason in faults]
    origins = {
        name: np.fromiter(map(attrgetter(name), records), np.int64, len(records))[messages[kept]]
        for name in ("partition", "offset")
    }
    return Decoded(samples, origins | {"position": positions[kept]}, bad)


def _are_plain_lines(values: list[bytes]) -> bool:
    """Whether each message is one line, which is usual and needs no splitting."""
    if b"\n" in values[0] or max(map(len, values)) > MAX_MESSAGE_BYTES or any(map(bytes.isspace, values)):
        return False
    return b"\n" not in b"".join(values)


def _lines(value: bytes | None) -> list[bytes]:
    if not value or len(value) > MAX_MESSAGE_BYTES or value.isspace():
        return []
    is_one_indented_object = value.startswith((b"{\n ", b"{\r\n ", b"{\n\t", b"{\r\n\t", b'{\n"'))
    return [value] if is_one_indented_object else value.removesuffix(b"\n").split(b"\n")


def _why_unreadable(value: bytes | None) -> Reason:
    if value is None:
        return Reason.TOMBSTONE
    return Reason.OVERSIZE if len(value) > MAX_MESSAGE_BYTES else Reason.MALFORMED
