"""xlsx workbooks."""

import zipfile
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, BinaryIO

from python_calamine import CalamineError, CalamineWorkbook

from replay.formats.parts import HEADER_SEARCH_ROWS, Opener, Part, numbered, refuse_numbers, rows_as_raw
from replay.parsing.columns import NotALogError, header_likeness
from replay.parsing.convert import Converter, Raw
from throughput_core.errors import UserError

MAX_WORKBOOK_BYTES = 512 << 20  # Unpacked. A workbook is read whole.
_BATCH_ROWS = 32_768


def read_workbook(file: BinaryIO, opener: Opener) -> Iterator[Part]:
    """Each sheet that holds a log is a run of its own."""
    try:
        with zipfile.ZipFile(file) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise UserError(f"it unpacks to more than the limit of {MAX_WORKBOOK_BYTES >> 20} MiB")
        file.seek(0)
        workbook = CalamineWorkbook.from_filelike(file)
        sheets = {name: workbook.get_sheet_by_name(name, load_merged_cells=False) for name in workbook.sheet_names}
    except (zipfile.BadZipFile, CalamineError) as error:
        raise NotALogError(f"it is not a readable xlsx workbook ({error})") from error

    failures: dict[str, UserError] = {}
    for name, sheet in sheets.items():
        rows = ([_spelled(cell) for cell in row] for row in (sheet.iter_rows() if sheet.height else ()))
        top = list(islice(rows, HEADER_SEARCH_ROWS)) or [[]]
        at = max(range(len(top)), key=lambda k: header_likeness(top[k], opener.options))
        if not opener.options.has_header:
            at = -1
        header = top[at] if opener.options.has_header else numbered(top[0])
        try:
            if opener.options.has_header:
                refuse_numbers(header)
            converter = opener.converter(header, name if len(sheets) > 1 else "")
        except UserError as error:
            failures[name] = error
            continue
        yield Part(converter, _row_batches(chain(top[at + 1 :], rows), at + 2, converter))
    if len(failures) == len(sheets):
        raise min(failures.values(), key=lambda error: isinstance(error, NotALogError))
    opener.tally.skipped_files |= {f"{opener.label}, sheet {name}": str(why) for name, why in failures.items()}


def _row_batches(rows: Iterator[list[str]], line: int, converter: Converter) -> Iterator[Raw]:
    while batch := list(islice(rows, _BATCH_ROWS)):
        yield rows_as_raw(batch, range(line, line + len(batch)), converter.plan.places)
        line += len(batch)


def _spelled(cell: Any) -> str:
    return f"{cell:.0f}" if isinstance(cell, float) and cell.is_integer() else str(cell)
