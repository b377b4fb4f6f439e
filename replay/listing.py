"""Finds the files of paths, folders and zips, and gives each a label of its own."""

import os
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from io import BufferedReader
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, NamedTuple, cast

from replay.parsing.names import without_subscriber
from throughput_core.errors import UserError, printable

if TYPE_CHECKING:
    import pandas as pd

STDIN, FRAME = Path("-"), Path("DataFrame")


class LogFile(NamedTuple):
    path: Path
    is_named: bool  # By the user, and not just found in a folder.
    label: str = ""  # Unique among the files.
    frame: "pd.DataFrame | None" = None  # In place of a file.
    member: tuple[zipfile.ZipFile, str] | None = None

    @property
    def name(self) -> str:
        return "standard input" if self.path == STDIN else printable(without_subscriber(str(self.path)), 500)

    def stat(self) -> os.stat_result:
        return (
            os.fstat(0)
            if self.path == STDIN
            else Path(str(self.member[0].filename) if self.member else self.path).stat()
        )

    def open(self, stack: ExitStack) -> BufferedReader:
        if self.member:
            try:
                return cast(BufferedReader, stack.enter_context(self.member[0].open(self.member[1])))
            except RuntimeError as error:
                raise UserError("it is encrypted, or packed in a way that cannot be read: unzip it first") from error
        # A reader of its own on standard input: exit would wait for the lock of sys.stdin.
        return stack.enter_context(open(0, "rb", closefd=False) if self.path == STDIN else self.path.open("rb"))


def list_files(sources: "Sequence[Path | pd.DataFrame]") -> list[LogFile]:
    found: dict[Path | int, LogFile] = {}
    for number, path in enumerate(sources):
        if not isinstance(path, Path):
            found[number] = LogFile(FRAME, True, frame=path)
        elif path.is_dir():
            inside = (each for each in path.rglob("*") if each.is_file() and _is_visible(each.relative_to(path).parts))
            for each in sorted(inside, key=_natural_order):
                found.setdefault(each.resolve(), LogFile(each, False))
        elif path == STDIN or path.exists():
            found[path.resolve()] = LogFile(path, True)
        else:
            raise UserError(f"{printable(str(path))}: no such file or folder")
    files: dict[str, LogFile] = {}
    for file in (inner for outer in found.values() for inner in _unzipped(outer)):
        name = without_subscriber(file.path.name)
        stem = printable("stdin" if file.path == STDIN else re.sub(r"(\.[A-Za-z]\w*)?(\.gz)?$", "", name) or name)
        label, copy = stem, 1
        while label in files:
            copy += 1
            label = f"{stem}~{copy}"
        files[label] = file._replace(label=label)
    return list(files.values())


def _unzipped(file: LogFile) -> Iterator[LogFile]:
    """A zip reads like a folder."""
    if file.path.suffix.lower() != ".zip" or not (file.path.is_file() and zipfile.is_zipfile(file.path)):
        yield file
        return
    try:
        archive = zipfile.ZipFile(file.path)
    except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError) as error:
        raise UserError(f"{file.name}: it is a damaged zip ({error})") from error
    names = [name for name in archive.namelist() if not name.endswith("/") and _is_visible(PurePosixPath(name).parts)]
    for name in sorted(set(names), key=_natural_order):
        yield LogFile(file.path / name.lstrip("/"), file.is_named and len(names) == 1, member=(archive, name))


def _is_visible(parts: Sequence[str]) -> bool:
    return not any(part.startswith((".", "__MACOSX")) for part in parts)


def _natural_order(path: Path | str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", str(path))]
