"""Events as JSON lines of a file, or messages of a topic."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from stream_monitor.monitoring.events import Event
from stream_monitor.outputs.linefile import COPY_TO_TRUNCATION_S, LineFile, first_line
from stream_monitor.outputs.output import Output
from throughput_core.errors import UserError

if TYPE_CHECKING:
    from throughput_core.kafka.producer import Producer


def is_events_file(path: Path) -> bool:
    return bool(re.match(rb'\{"time":[^,]*,"event":"', first_line(path)))


class EventFile(Output):
    def __init__(self, path: Path, append: bool) -> None:
        if append and path.is_file() and (first := first_line(path)) and not is_events_file(path):
            is_torn = not first.endswith(b"\n") and b'{"time":'.startswith(first[:8])
            if not is_torn:
                raise UserError(f"{path} holds something other than events: choose another file")
        self._file = LineFile(path, append, repeat_s=COPY_TO_TRUNCATION_S if append else 0)

    def announce(self, events: Sequence[Event]) -> None:
        self._file.write(msgspec.json.Encoder().encode_lines(events))

    def flush(self) -> None:
        self._file.flush()

    def close(self) -> None:
        self._file.close()


class EventTopic(Output):
    """Keyed by cell, or by the first word of the event's name, so that each subject's events stay in order."""

    def __init__(self, producer: "Producer") -> None:
        self._producer = producer

    def announce(self, events: Sequence[Event]) -> None:
        for event in events:
            self._producer.send((event.cell_id or event.event.partition("_")[0]).encode(), msgspec.json.encode(event))

    def flush(self) -> None:
        self._producer.flush()

    def close(self) -> None:
        self._producer.close()
