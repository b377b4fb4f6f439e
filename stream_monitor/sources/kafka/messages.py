"""Kafka messages in; samples, their origins and the bad lines out."""

from collections.abc import Sequence
from contextlib import suppress
from operator import attrgetter
from typing import NamedTuple

import msgspec
import numpy as np

from replay.formats.jsonlines import LineDecoder, line_starts
from replay.parsing.tally import Reason
from stream_monitor.outputs.dead_letters import Rejection
from stream_monitor.outputs.output import Origins
from throughput_core.kafka.consumer import Message
from throughput_core.samples import Samples
from throughput_core.wire import MAX_MESSAGE_BYTES

_MOST_BAD_LINES = 100  # A message of more broken lines, and no sample, is rejected once, whole.
_INDENTED = (b"{\n", b"{\r\n")  # How one object begins that is spread over many lines.


class Decoded(NamedTuple):
    samples: Samples
    origins: Origins
    bad: list[Rejection]


def decode(records: Sequence[Message], decoder: LineDecoder) -> Decoded:
    """All messages are parsed as one text, and each line is then traced back to its message."""
    values, bad = list(map(attrgetter("value"), records)), []
    sizes = np.fromiter(map(len, values), np.int64, len(values)) if all(values) else None
    if sizes is None or sizes.max() > MAX_MESSAGE_BYTES or any(map(bytes.isspace, values)):
        for at, value in enumerate(values):
            if reason := _why_unreadable(value):
                bad.append(Rejection(records[at], 0, reason, value or b""))
                values[at] = b""
        sizes = np.fromiter(map(len, values), np.int64, len(values))
    data = b"\n".join(values)
    starts = line_starts(data)
    if len(starts) > len(values) and any(value.startswith(_INDENTED) for value in values):
        data = b"\n".join(value.replace(b"\n", b" ") if value.startswith(_INDENTED) else value for value in values)
        starts = line_starts(data)
    first_lines = np.searchsorted(starts, np.cumsum(sizes + 1) - sizes - 1)
    messages = np.repeat(np.arange(len(values)), np.diff(first_lines, append=len(starts)))
    positions = np.arange(len(starts)) - first_lines[messages]

    samples, lines, faults = decoder.converter.convert(decoder.decode(data, starts=starts))
    ends = np.r_[starts[1:] - 1, len(data)]
    at_fault = np.bincount(
        messages[[fault.line for fault in faults if fault.reason is Reason.MALFORMED]], minlength=len(values)
    )
    is_junk = (at_fault > _MOST_BAD_LINES) & (np.bincount(messages[lines], minlength=len(values)) == 0)
    bad += [Rejection(records[at], 0, Reason.MALFORMED, values[at]) for at in np.flatnonzero(is_junk).tolist()]
    for line, reason in faults:
        if not is_junk[at := messages[line]]:
            bad.append(Rejection(records[at], int(positions[line]), reason, data[starts[line] : ends[line]]))
    origins = {
        name: np.fromiter(map(attrgetter(name), records), np.int64, len(records))[messages[lines]]
        for name in ("partition", "offset")
    }
    return Decoded(samples, origins | {"position": positions[lines]}, bad)


def keys_of(line: bytes) -> list[str]:
    with suppress(ValueError, RecursionError):
        return list(msgspec.json.decode(line, type=dict[str, msgspec.Raw]))
    return []


def _why_unreadable(value: bytes | None) -> Reason | None:
    if value is None:
        return Reason.TOMBSTONE
    if len(value) > MAX_MESSAGE_BYTES:
        return Reason.OVERSIZE
    return None if value.strip() else Reason.MALFORMED
