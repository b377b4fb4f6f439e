"""A versioned file of arrays and JSON, replaced atomically. Models and checkpoints are both one."""

import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np

from throughput_core.errors import UserError
from throughput_core.jit import Array


class DamagedError(UserError):
    pass


class _Header(msgspec.Struct):
    format: str
    version: int
    info: msgspec.Raw


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Write a file so that readers, and a crash, see the old one or the new one whole."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
        sync_folder(path.parent)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from error
    finally:
        if partial.is_file():
            partial.unlink()


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@dataclass(frozen=True)
class Format:
    name: str
    version: int
    max_bytes: int  # Unpacked; a file that claims more is refused before it is read.

    def write(self, file: BinaryIO, info: msgspec.Struct, arrays: Mapping[str, Array]) -> None:
        header = _Header(f"stream-monitor {self.name}", self.version, msgspec.Raw(msgspec.json.encode(info)))
        np.savez(file, allow_pickle=False, header=np.frombuffer(msgspec.json.encode(header), "u1"), **arrays)

    @contextmanager
    def read(self, path: Path) -> Iterator[tuple[bytes, Mapping[str, Array]]]:
        """Give the JSON and the arrays. Whatever fails to fit inside the block counts as damage."""
        try:
            file = path.open("rb")
        except OSError as error:
            raise UserError(f"cannot read the {self.name} {path}: {error.strerror}") from error
        try:
            with file, np.lib.npyio.NpzFile(file) as arrays:
                if arrays.zip and sum(entry.file_size for entry in arrays.zip.infolist()) > self.max_bytes:
                    raise ValueError(f"it unpacks to more than {self.max_bytes >> 20} MiB")
                header = msgspec.json.decode(arrays["header"].tobytes(), type=_Header)
                if header.format != f"stream-monitor {self.name}":
                    raise ValueError("it is another kind of file")
                if header.version > self.version:
                    raise UserError(
                        f"{path} is a {self.name} of format version {header.version}, newer than the "
                        f"version {self.version} that this release reads: upgrade stream-monitor"
                    )
                yield bytes(header.info), arrays
        except _SIGNS_OF_DAMAGE as error:
            raise DamagedError(f"{path} is damaged or is not a {self.name}: {error}") from error


_SIGNS_OF_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, msgspec.DecodeError),
    *(ValueError, LookupError, TypeError, EOFError, OSError, RuntimeError, SyntaxError, MemoryError),
)
