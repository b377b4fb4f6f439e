"""Kafka messages in; samples, their origins and the bad lines out."""

from collections.abc import Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from replay.formats.jsonlines import LineDecoder, line_starts
from replay.formats.nesting import leaves
from replay.parsing.convert import Raw
from replay.parsing.tally import Reason
from replay.parsing.values import identifiers, is_text
from stream_monitor.outputs.dead_letters import Rejection
from stream_monitor.outputs.output import Origins
from throughput_core.fields import TIME, UE
from throughput_core.jit import Array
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

    samples, lines, faults = decoder.converter.convert(
        _completed(decoder.decode(data, starts=starts), decoder, records, messages)
    )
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


def _completed(raw: Raw, decoder: LineDecoder, records: Sequence[Message], messages: Array) -> Raw:
    """A missing UE is the message's key, and a missing time its timestamp, unless that could merge samples."""
    plan, options, columns = decoder.converter.plan, decoder.converter.options, dict(raw.columns)
    ue_at, time_at, owners = plan.bindings[UE].place, plan.bindings[TIME].place, messages[raw.lines]
    if columns[ue_at].null_count and UE not in options.columns and not decoder.shape.has_list:
        keys = pa.array(
            [each.key.decode(errors="backslashreplace") if each.key else None for each in records], pa.string()
        )
        columns[ue_at] = pc.coalesce(identifiers(columns[ue_at]), keys.take(owners))
    if columns[time_at].null_count and TIME not in options.columns and not options.time_format:
        is_one_line = np.bincount(messages[np.unique(raw.lines)], minlength=len(records)) == 1
        stamps = np.fromiter(map(attrgetter("timestamp"), records), np.int64, len(records))
        seconds = pa.array(stamps / 1000, mask=(stamps <= 0) | ~is_one_line).take(owners)
        given = columns[time_at] if is_text(columns[time_at]) else columns[time_at].cast(pa.float64(), safe=False)
        columns[time_at] = pc.coalesce(given, seconds.cast(given.type))
    return raw._replace(columns=columns)


def keys_of(line: bytes) -> list[str]:
    with suppress(ValueError, RecursionError):
        return list(dict(leaves(msgspec.json.decode(line, type=dict[str, Any]))))
    return []


def _why_unreadable(value: bytes | None) -> Reason | None:
    if value is None:
        return Reason.TOMBSTONE
    if len(value) > MAX_MESSAGE_BYTES:
        return Reason.OVERSIZE
    return None if value.strip() else Reason.MALFORMED
