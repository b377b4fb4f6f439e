"""Where scores and recorded samples go."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np
import pyarrow as pa

from stream_monitor.linefile import LineFile, first_line
from stream_monitor.scorer import SCORE_NAMES, Scores
from throughput_core.errors import UserError
from throughput_core.fields import CELL, RADIO, REQUIRED, UE
from throughput_core.jit import Array
from throughput_core.samples import texts
from throughput_core.wire import csv_lines, json_lines, json_rows

if TYPE_CHECKING:
    from throughput_core.kafka.producer import Producer

Origins = Mapping[str, Array]  # Partition, offset and position of each sample; empty for files.

SCORES_VERSION = 1
_RECORDINGS = 16
_COPY_TO_TRUNCATION_S = 5.0  # How long logrotate's copytruncate may take from the one to the other.
_FIRST_LINE = re.compile(
    rb'"ue_id","time","throughput_mbps","last_value",.*,"version"$|\{"ue_id":.*,"drift":.*,"version":\d+\}$'
)


class Sink(Protocol):
    def write(self, scores: Scores, origins: Origins) -> None: ...

    def flush(self) -> None:
        """Make what was written durable."""

    def close(self) -> None: ...


def score_rows(scores: Scores, origins: Origins) -> pa.RecordBatch:
    columns = {name: scores.samples[name] for name in REQUIRED}
    columns[SCORE_NAMES[0]] = scores.mbps[0]  # A measurement, so it keeps every digit.
    columns |= dict(zip(SCORE_NAMES[1:], scores.mbps[1:].astype(np.float32), strict=True))
    columns["drift"] = scores.drift
    columns |= {name: texts(scores.samples, name) for name in (CELL, RADIO)}
    version = np.full(len(scores.drift), SCORES_VERSION, np.uint8)
    return pa.record_batch({**columns, **origins, "version": version})


def is_scores_file(path: Path) -> bool:
    return bool(_FIRST_LINE.match(first_line(path)))


class ScoreFile:
    """CSV, or JSON Lines if the name ends in .jsonl. An earlier file stays until there is a score to replace it."""

    def __init__(self, path: Path, append: bool) -> None:
        self._path, self._is_json = path, path.suffix.lower() in (".jsonl", ".ndjson")
        if append and path.is_file():
            first = first_line(path)
            is_own = first.startswith(b'{"ue_id"' if self._is_json else b'"ue_id"') and b'"offset"' in first
            is_torn = not first.endswith(b"\n") and first[:2] in (b"", b"{", b'{"', b'"', b'"u')
            if not (is_own or is_torn):
                raise UserError(f"{path} holds something other than scores from Kafka: choose another --scores file")
        self._file = LineFile(path, append=True, repeat_s=_COPY_TO_TRUNCATION_S) if append else None

    def write(self, scores: Scores, origins: Origins) -> None:
        rows = score_rows(scores, origins)
        self._file = self._file or LineFile(self._path, append=False)
        if not (self._is_json or self._file.header):
            self._file.header = csv_lines(rows[:0], header=True)
        self._file.write(json_lines(rows) if self._is_json else csv_lines(rows))

    def flush(self) -> None:
        if self._file:
            self._file.flush()

    def close(self) -> None:
        if self._file:
            self._file.close()


class ScoreTopic:
    """One JSON message for each score, keyed by UE."""

    def __init__(self, producer: "Producer") -> None:
        self._producer = producer

    def write(self, scores: Scores, origins: Origins) -> None:
        rows = score_rows(scores, origins)
        ues, values = (column.cast(pa.binary()).to_pylist() for column in (rows[UE], json_rows(rows)))
        for ue, value in zip(ues, values, strict=True):
            self._producer.send(ue, value)

    def flush(self) -> None:
        self._producer.flush()

    def close(self) -> None:
        self._producer.close()


def recordings(folder: Path) -> list[Path]:
    return sorted(folder.glob(f"samples-v1-{'[0-9]' * 9}.jsonl"))


class Recorder:
    """Keeps the latest samples in rotating JSON Lines files that `train` reads."""

    def __init__(self, folder: Path, max_bytes: int) -> None:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise UserError(f"cannot record in {folder}: {error.strerror}") from error
        self._folder, self._max_bytes, self._file_bytes = folder, max_bytes, max_bytes // _RECORDINGS
        self._file = LineFile(max(recordings(folder), default=self._path(1)), append=True)

    def write(self, scores: Scores, origins: Origins) -> None:
        data = json_lines(scores.samples)
        while data:
            if end := data.rfind(b"\n", 0, max(self._file_bytes - self._file.size, 0)) + 1:
                self._file.write(data[:end])
            elif self._file.size:
                self._rotate()
            else:
                end = data.index(b"\n") + 1  # One sample is larger than a whole file may be.
            data = data[end:]

    def flush(self) -> None:
        self._file.flush()

    def close(self) -> None:
        self._file.close()

    def _path(self, number: int) -> Path:
        return self._folder / f"samples-v1-{number:09}.jsonl"

    def _rotate(self) -> None:
        following = LineFile(self._path(int(self._file.path.stem[-9:]) + 1), append=True)
        self._file.flush()
        self._file.close()
        self._file, room = following, self._max_bytes - self._file_bytes
        for path in reversed(recordings(self._folder)):
            if (room := room - path.stat().st_size) < 0:
                path.unlink()
