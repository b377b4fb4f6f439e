"""Where rows of scores or forecasts go: a file, a topic or memory."""

import re
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import pyarrow as pa

from stream_monitor.outputs.linefile import COPY_TO_TRUNCATION_S, LineFile, first_line
from stream_monitor.outputs.output import Origins, Output
from stream_monitor.pipeline import Scores
from throughput_core.errors import UserError
from throughput_core.state.archive import replacing
from throughput_core.threads import ROWS_WORTH_A_THREAD, started
from throughput_core.wire import bundled, csv_lines, json_lines, nan_as_null

if TYPE_CHECKING:
    from throughput_core.kafka.producer import Producer

_GROUP_ROWS, _MOST_BATCHES = 100_000, 200

Messages: TypeAlias = Callable[[Scores, Origins], tuple[pa.Array, pa.Array]]  # Their keys and values.


class RowFormat(NamedTuple):
    name: str
    rows: Callable[[Scores, Origins], pa.RecordBatch]
    first_line: re.Pattern[bytes]

    def is_format_of(self, path: Path) -> bool:
        if not (first := first_line(path)).startswith(b"PAR1"):
            return bool(self.first_line.match(first))
        from pyarrow.parquet import read_schema

        with suppress(pa.ArrowException):
            return bool(
                self.first_line.match(csv_lines(pa.RecordBatch.from_pylist([], read_schema(path)), header=True))
            )
        return False


class _WriteBehind:
    """Writes a large batch while the next is scored. A failure is raised by the next call."""

    def __init__(self, is_allowed: bool = True) -> None:
        self._is_allowed = is_allowed
        self._pending: Future[None] | None = None

    def write(self, rows: pa.RecordBatch | pa.Table, writer: Callable[[Any], None]) -> None:
        self.wait()
        if self._is_allowed and len(rows) >= ROWS_WORTH_A_THREAD:
            self._pending = started(partial(writer, rows))
        elif len(rows):
            writer(rows)

    def wait(self) -> None:
        pending, self._pending = self._pending, None
        if pending:
            pending.result()


def open_rows(path: Path, row_format: RowFormat, append: bool) -> Output:
    if path.suffix.lower() != ".parquet":
        return RowFile(path, row_format, append)
    if append:
        raise UserError(f"{path}: Parquet cannot be appended to across restarts, so use .csv or .jsonl with Kafka")
    return ParquetFile(path, row_format)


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
        # Once a Kafka daemon reports no lag, its rows are there to be read.
        self._behind = _WriteBehind(is_allowed=not append)

    def write(self, scores: Scores, origins: Origins) -> None:
        rows = self._rows(scores, origins)
        self._file = file = self._file or LineFile(self._path, append=False)
        if not (self._is_json or file.header):
            file.header = csv_lines(rows[:0], header=True)
            if file.size and self._path.is_file() and first_line(self._path) not in (file.header, b""):
                raise UserError(f"{self._path} has other columns than these options give: choose another file")
        self._behind.write(rows, lambda rows: file.write(json_lines(rows) if self._is_json else csv_lines(rows)))

    def flush(self) -> None:
        self._behind.wait()
        if self._file:
            self._file.flush()

    def close(self) -> None:
        if self._file:
            with closing(self._file):
                self._behind.wait()


class ParquetFile(Output):
    """It is unreadable without its end, so it takes its name only once that is written."""

    def __init__(self, path: Path, row_format: RowFormat) -> None:
        self._path, self._rows, self._behind = path.resolve(), row_format.rows, _WriteBehind()
        self._group: list[pa.RecordBatch] = []
        self._group_rows = 0
        self._writer: Any = None
        self._failure: UserError | None = None
        self._open = ExitStack()

    def write(self, scores: Scores, origins: Origins) -> None:
        self._group.append(rows := self._rows(scores, origins))
        self._group_rows += len(rows)
        if len(self._group) >= _MOST_BATCHES:  # A paced replay's have a row or two, and kilobytes of overhead.
            self._group = [pa.concat_batches(self._group)]
        if self._group_rows >= _GROUP_ROWS:
            self._write_group()

    def close(self) -> None:
        with self._open:  # An error in here leaves any earlier file as it was.
            if self._failure:
                raise self._failure
            self._write_group()
            self._behind.wait()

    def _write_group(self) -> None:
        from pyarrow.parquet import ParquetWriter

        group, self._group, self._group_rows = self._group, [], 0
        if group and not self._writer:
            file, schema = self._open.enter_context(replacing(self._path, mode=0o600)), group[0].schema
            texts = [each.name for each in schema if pa.types.is_string(each.type)]
            self._writer = self._open.enter_context(ParquetWriter(file, schema, use_dictionary=texts))
        if group:
            self._behind.write(pa.Table.from_batches(group), self._write_table)

    def _write_table(self, rows: pa.Table) -> None:
        try:
            self._writer.write_table(pa.table(list(map(nan_as_null, rows.columns)), rows.column_names))
        except OSError as error:
            self._failure = UserError(f"cannot write {self._path}: {error.strerror}")
            raise self._failure from error


class RowTopic(Output):
    """Messages leave at once, and a flush waits until Kafka has them."""

    def __init__(self, producer: "Producer", messages: Messages, per_message: int = 1) -> None:
        self._producer, self._messages, self._per_message = producer, messages, per_message

    def write(self, scores: Scores, origins: Origins) -> None:
        keys, lines = self._messages(scores, origins)
        if self._per_message > 1:
            keys, lines = bundled(keys, lines, self._per_message, self._producer.max_message_bytes)
        for key, value in zip(*(column.cast(pa.binary()).to_pylist() for column in (keys, lines)), strict=True):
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
