"""Sets up the process for the command line. Nothing here happens when the packages are only imported."""

import errno
import gc
import io
import os
import signal
import sys
from importlib import import_module
from importlib.abc import MetaPathFinder
from typing import TYPE_CHECKING, TextIO

from throughput_core.errors import UserError

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


def hold_reloads(is_held: bool = True) -> None:
    """Keep SIGHUP pending, as it would end the process before the daemon is there to take it."""
    signal.pthread_sigmask(signal.SIG_BLOCK if is_held else signal.SIG_UNBLOCK, [signal.SIGHUP])


def tune() -> None:
    # Imports and Kafka polls make objects by the hundred thousand, and hardly a cycle among them.
    gc.set_threshold(200_000)
    # Each batch needs the same few large buffers. Once glibc has freed one this large it keeps
    # smaller ones for reuse, Arrow's included, instead of faulting their pages in again each time.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    bytes(30 << 20)


def skip_unused_imports() -> None:
    """Arrow looks for pandas, Numba for SciPy and River for SQLAlchemy, only to support them. Each slows the start."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its threads would start, spin, and never be used.
    sys.meta_path.insert(0, _Hiding("sqlalchemy"))
    sys.meta_path.insert(0, until_needed := _Hiding("pandas", "scipy.linalg"))
    try:
        import_module("numba.np.arraymath")
        import_module("pyarrow").array([])
    finally:
        sys.meta_path.remove(until_needed)


class _Hiding(MetaPathFinder):
    def __init__(self, *names: str) -> None:
        self._names = names

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name in self._names:
            raise ModuleNotFoundError(name)


def outlive_readers() -> None:
    """Go on working when whoever reads standard output or error has gone, or never was there."""
    # A closed one's number would go to the next file opened, and so would what is printed.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)
    sys.stdout, sys.stderr = _reopened(1, sys.stdout), _reopened(2, sys.stderr)


def _reopened(descriptor: int, old: TextIO | None) -> TextIO:
    buffer = io.BufferedWriter(_Output(descriptor, "w", closefd=False))
    return io.TextIOWrapper(buffer, old.encoding if old else None, "backslashreplace", line_buffering=True)


class _Output(io.FileIO):
    _is_lost = False

    def write(self, data: "ReadableBuffer", /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            # Results that someone still waits for must not go missing in silence. Said once, as exit flushes again.
            if self.fileno() == 1 and error.errno not in (errno.EPIPE, errno.EIO) and not self._is_lost:
                self._is_lost = True
                raise UserError(f"cannot write to standard output: {error.strerror}") from error
            return memoryview(data).nbytes
