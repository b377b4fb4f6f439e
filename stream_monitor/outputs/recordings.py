"""Keeps the latest samples, for training."""

from pathlib import Path

from stream_monitor.outputs.linefile import LineFile
from stream_monitor.outputs.output import Origins, Output
from stream_monitor.pipeline import Scores
from throughput_core.errors import UserError
from throughput_core.wire import json_lines

_RECORDINGS = 16


def recordings(folder: Path) -> list[Path]:
    return sorted(folder.glob(f"samples-v1-{'[0-9]' * 9}.jsonl"))


class Recorder(Output):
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
