"""Where rows of scores or forecasts go: a file, a topic or memory."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import pyarrow as pa

from stream_monitor.outputs.linefile import COPY_TO_TRUNCATION_S, LineFile, first_line
from stream_monitor.outputs.output import Origins, Output
from stream_monitor.pipeline import Scores
from throughput_core.errors import UserError
from throughput_core.wire import csv_lines, json_lines

if TYPE_CHECKING:
    from throughput_core.kafka.producer import Producer

Messages: TypeAlias = Callable[[Scores, Origins], tuple[pa.Array, pa.Array]]  # Their keys and values.


class RowFormat(NamedTuple):
    name: str
    rows: Callable[[Scores, Origins], pa.RecordBatch]
    first_line: re.Pattern[bytes]

    def is_format_of(self, path: Path) -> bool:
        return bool(self.first_line.match(first_line(path)))


class RowFile(Output):
    """CSV, or JSON Lines if the name ends in .jsonl. An earlier file stays until there is a row to replace it."""

    def __init__(self, path: Path, row_format: RowFormat, append: bool) -> None:
        self._path, self._rows, self._is_json = path, row_format.rows, path.suffix.lower() in (".jsonl", ".ndjson")
        if append and path.is_file():
            first = first_line(path)
            is_own = row_format.is_format_of(path) and first.startswith(b"{") == self._is_json and b'"offset"' in first
            is_torn = not first.endswith(b"\n") and first[:2] in (b"", b"{", b'{"', b'"', b'"u')
            if not (is_own or is_torn):
                raise UserError(f"{path} holds something other than {row_format.name} from Kafka: choose another file")
        self._file = LineFile(path, append=True, repeat_s=COPY_TO_TRUNCATION_S) if append else None

    def write(self, scores: Scores, origins: Origins) -> None:
        rows = self._rows(scores, origins)
        self._file = self._file or LineFile(self._path, append=False)
        if not (self._is_json or self._file.header):
            self._file.header = csv_lines(rows[:0], header=True)
            if self._file.size and self._path.is_file() and first_line(self._path) not in (self._file.header, b""):
                raise UserError(f"{self._path} has other columns than these options give: choose another file")
        if len(rows):
            self._file.write(json_lines(rows) if self._is_json else csv_lines(rows))

    def flush(self) -> None:
        if self._file:
            self._file.flush()

    def close(self) -> None:
        if self._file:
            self._file.close()


class RowTopic(Output):
    """Messages leave at once, and a flush waits until Kafka has them."""

    def __init__(self, producer: "Producer", messages: Messages) -> None:
        self._producer, self._messages = producer, messages

    def write(self, scores: Scores, origins: Origins) -> None:
        keys, values = (column.cast(pa.binary()).to_pylist() for column in self._messages(scores, origins))
        for key, value in zip(keys, values, strict=True):
            self._producer.send(key, value)

    def flush(self) -> None:
        self._producer.flush()

    def close(self) -> None:
        self._producer.close()


class RowTable(Output):
    def __init__(self, row_format: RowFormat) -> None:
        self._rows = row_format.rows
        self._batches: list[pa.RecordBatch] = []

    def write(self, scores: Scores, origins: Origins) -> None:
        self._batches.append(self._rows(scores, origins))

    def rows(self) -> pa.Table:
        return pa.Table.from_batches(self._batches)
