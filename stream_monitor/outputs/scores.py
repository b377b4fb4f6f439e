"""Each sample's scores, as rows of a file or messages of a topic."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from stream_monitor.outputs.linefile import LineFile, first_line
from stream_monitor.outputs.output import Origins
from stream_monitor.pipeline import Scores
from throughput_core.accuracy import ADAPTIVE, BOOSTED, BOUNDS, LAST_VALUE, RIVER
from throughput_core.errors import UserError
from throughput_core.fields import CELL, RADIO, REQUIRED, UE
from throughput_core.samples import texts
from throughput_core.wire import csv_lines, json_lines, json_rows

if TYPE_CHECKING:
    from throughput_core.kafka.producer import Producer

SCORES_VERSION = 1
# The format's columns, whichever predictors run.
SCORE_NAMES = (LAST_VALUE, BOOSTED, ADAPTIVE, RIVER, *BOUNDS)
_COPY_TO_TRUNCATION_S = 5.0  # How long logrotate's copytruncate may take from the one to the other.
_FIRST_LINE = re.compile(
    rb'"ue_id","time","throughput_mbps","last_value",.*,"version"$|\{"ue_id":.*,"drift":.*,"version":\d+\}$'
)


def score_rows(scores: Scores, origins: Origins) -> pa.RecordBatch:
    columns = {name: scores.samples[name] for name in REQUIRED}
    # The last value is a measurement, so it keeps every digit.
    columns |= {name: scores.of(name).astype(np.float64 if name == LAST_VALUE else np.float32) for name in SCORE_NAMES}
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
                raise UserError(f"{path} holds something other than scores from Kafka: choose another file")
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


class ScoreTable:
    """Keeps the scores in memory."""

    def __init__(self) -> None:
        self._batches: list[pa.RecordBatch] = []

    def write(self, scores: Scores, origins: Origins) -> None:
        self._batches.append(score_rows(scores, origins))

    def flush(self) -> None:
        pass

    def close(self) -> None:
        pass

    def rows(self) -> pa.Table:
        return pa.Table.from_batches(self._batches)
