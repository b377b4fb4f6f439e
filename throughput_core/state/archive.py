"""A versioned file of arrays and JSON, replaced atomically. Models and checkpoints are both one."""

import fcntl
import os
import re
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec
import numpy as np
from numpy.lib.format import read_array

from throughput_core.errors import UserError, printable
from throughput_core.jit import Array

_ENTRY_COUNT_FROM_END = -12  # In a zip file without a comment.


class DamagedError(UserError):
    pass


class _Header(msgspec.Struct):
    format: str
    version: int
    info: msgspec.Raw


class Contents(NamedTuple):
    version: int
    json: bytes
    arrays: dict[str, Array]


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Write a file so that readers, and a crash, see the old one or the new one whole."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        if path.exists() and not (path.is_file() or path.is_dir()):
            raise UserError(f"cannot write {path}: it is a pipe or a device, and would be replaced")
        with open(partial, "wb", opener=lambda name, flags: os.open(name, flags & ~os.O_TRUNC, mode)) as file:
            if not _claims(file, partial):
                raise UserError(f"cannot write {path}: another process is writing it")
            try:
                file.truncate()  # A crash may have left one.
                yield file
                file.flush()
                os.fsync(file.fileno())
                partial.replace(path)
            except BaseException:
                partial.unlink(missing_ok=True)
                raise
        sync_folder(path.parent)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from error


def _claims(file: BinaryIO, path: Path) -> bool:
    """False if another writer has it, or has renamed it since it was opened."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return is_at(path, os.fstat(file.fileno()))


def is_at(path: Path, opened: os.stat_result) -> bool:
    """Whether an open file still has this name."""
    try:
        return os.path.samestat(path.stat(), opened)
    except FileNotFoundError:
        return False


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def is_archive(path: Path) -> bool:
    """Whether it begins as these files do, even if it is damaged further on."""
    with path.open("rb") as file:
        return bool(re.match(rb"(?s)PK\x03\x04.{26}header\.npy", file.read(40)))


@dataclass(frozen=True)
class Format:
    name: str
    version: int
    max_bytes: int  # Unpacked; a file that claims more is refused before it is read.

    def write(self, file: BinaryIO, info: msgspec.Struct, arrays: Mapping[str, Array]) -> None:
        header = _Header(f"stream-monitor {self.name}", self.version, msgspec.Raw(msgspec.json.encode(info)))
        np.savez(file, allow_pickle=False, header=np.frombuffer(msgspec.json.encode(header), "u1"), **arrays)

    @contextmanager
    def read(self, path: Path) -> Iterator[Contents]:
        """Give the JSON and the arrays. Whatever fails to fit inside the block counts as damage."""
        try:
            file = path.open("rb")
        except OSError as error:
            raise UserError(f"cannot read the {self.name} {path}: {error.strerror}") from error
        try:
            with file:
                arrays = self._unpack(file)
            header = msgspec.json.decode(arrays.pop("header").tobytes(), type=_Header)
            if header.format != f"stream-monitor {self.name}":
                raise ValueError("it is another kind of file")
            if header.version > self.version:
                raise UserError(
                    f"{path} is a {self.name} of format version {header.version}, newer than the "
                    f"version {self.version} that this release reads: upgrade stream-monitor"
                )
            yield Contents(header.version, bytes(header.info), arrays)
        except UserError:
            raise
        except Exception as error:  # zipfile, its decompressors and NumPy's parser have no common error.
            raise DamagedError(f"{path} is damaged or is not a {self.name}: {error}") from error

    def _unpack(self, file: BinaryIO) -> dict[str, Array]:
        with zipfile.ZipFile(file) as archive:
            entries = archive.infolist()
            if sum(entry.file_size for entry in entries) > self.max_bytes:
                raise ValueError(f"it unpacks to more than {self.max_bytes >> 20} MiB")
            # The directory has no checksum, and a wrong length in it hides the entries that follow.
            file.seek(_ENTRY_COUNT_FROM_END, os.SEEK_END)
            if int.from_bytes(file.read(2), "little") != len(entries):
                raise ValueError("its directory is incomplete")
            # NumPy may stop short of an entry's end, where its checksum is tested.
            if failed := archive.testzip():
                raise ValueError(f"its part '{printable(failed)}' fails its checksum")
            return {entry.filename.removesuffix(".npy"): read_array(archive.open(entry)) for entry in entries}
