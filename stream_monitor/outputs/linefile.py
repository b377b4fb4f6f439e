"""A file of whole lines that logrotate may move, compress or truncate at any moment."""

import os
import stat
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from throughput_core.errors import UserError
from throughput_core.state.archive import is_at, sync_folder

COPY_TO_TRUNCATION_S = 5.0  # How long logrotate's copytruncate may take from the one to the other.
_LONGEST_LINE = 8 << 20
_MOST_REPEATED_BYTES = 64 << 20
_CREATION_S = 0.1  # logrotate makes the new file itself, and sets aside one that is in its way.


def first_line(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.readline(_LONGEST_LINE)


class LineFile:
    """Only its owner can read it, as its lines name UEs.

    logrotate renames a file before it compresses it, so lines are safe if the file still has its name after
    they were written. If it has not, they are written again. A truncation follows a copy that may have missed
    the latest lines, so those of the last `repeat_s` are written again.
    """

    def __init__(self, path: Path, append: bool, repeat_s: float = 0) -> None:
        self.path, self._repeat_s = path, repeat_s
        self.header = b""  # Begins each new file.
        self._recent: deque[tuple[float, bytes]] = deque()
        self._recent_bytes = 0
        with self._reporting():
            self._open(append)

    def write(self, lines: bytes) -> None:
        with self._reporting():
            self._follow_rotation()
            self._append(lines)
            self._recent.append((time.monotonic(), lines))
            self._recent_bytes += len(lines)
            self._follow_rotation(unconfirmed=lines)

    def flush(self) -> None:
        if self._is_regular:
            with self._reporting():
                self._follow_rotation()
                os.fsync(self._descriptor)

    def close(self) -> None:
        os.close(self._descriptor)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UserError(f"cannot write {self.path}: {error.strerror}") from error

    def _open(self, append: bool) -> None:
        flags = os.O_CREAT | os.O_APPEND | os.O_WRONLY | (0 if append else os.O_TRUNC)
        self._descriptor, self.size = os.open(self.path, flags, 0o600), 0
        self._is_regular = stat.S_ISREG(os.fstat(self._descriptor).st_mode)
        if self._is_regular:
            self._drop_torn_line()
            sync_folder(self.path.resolve().parent)

    def _drop_torn_line(self) -> None:
        if size := os.fstat(self._descriptor).st_size:
            with self.path.open("rb") as file:
                start = file.seek(max(size - _LONGEST_LINE, 0))
                self.size = start + file.read().rfind(b"\n") + 1
            os.ftruncate(self._descriptor, self.size)

    def _append(self, lines: bytes) -> None:
        data = lines if self.size or not lines else self.header + lines
        rest = memoryview(data)
        try:
            while rest:
                rest = rest[os.write(self._descriptor, rest) :]
        except OSError:
            with suppress(OSError):
                os.ftruncate(self._descriptor, os.fstat(self._descriptor).st_size - (len(data) - len(rest)))
            raise
        self.size += len(data)

    def _follow_rotation(self, unconfirmed: bytes = b"") -> None:
        while self._is_regular:
            own = os.fstat(self._descriptor)
            if not is_at(self.path, own):
                os.fsync(old := self._descriptor)
                time.sleep(_CREATION_S)
                self._open(append=True)
                os.close(old)
                self._append(unconfirmed)
            elif own.st_size < self.size:
                # What is there may be the last write alone, without a header.
                self.size = own.st_size if own.st_size > len(unconfirmed) else 0
                os.ftruncate(self._descriptor, self.size)
                self._append(b"".join(lines for _, lines in self._recent))
            else:
                break
        oldest_kept = time.monotonic() - self._repeat_s
        while self._recent and (self._recent[0][0] <= oldest_kept or self._recent_bytes > _MOST_REPEATED_BYTES):
            self._recent_bytes -= len(self._recent.popleft()[1])
