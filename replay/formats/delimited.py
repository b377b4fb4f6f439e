"""CSV and TSV. PyArrow parses regular blocks; a ragged or untidy one goes row by row."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.csv

from replay.formats.blocks import MAX_LINE_BYTES, Block
from replay.formats.parts import HEADER_SEARCH_ROWS, Opener, Part, numbered, refuse_numbers, rows_as_raw
from replay.parsing.columns import NotALogError, header_likeness, plan_for
from replay.parsing.convert import Raw
from replay.parsing.options import ReadOptions
from replay.parsing.tally import Fault, Reason
from replay.parsing.values import MISSING_MARKS
from throughput_core.errors import UserError
from throughput_core.fields import REQUIRED

_RECENT_BYTES = 8192
_SEPARATORS = ",;\t|"
_SPARE_SPACES = re.compile(rb"(?m)^ +| +(?= |$)")


def read(blocks: Iterator[Block], opener: Opener) -> Iterator[Part]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))  # The module has no limit for each reader.
    header, separator, body = (_find_header if opener.options.has_header else _number_columns)(blocks, opener.options)
    if separator == " ":
        body = (block._replace(data=_single_spaced(block.data)) for block in body)
    table = _Table(header, separator, opener)
    yield Part(table.converter, map(table.parse, body))


def _find_header(blocks: Iterator[Block], options: ReadOptions) -> tuple[list[str], str, Iterable[Block]]:
    """Take no more blocks than needed, as a pipe may have only the header so far."""
    seen = 0
    failure: UserError = NotALogError("it is empty")
    for block in blocks:
        lines = block.data.split(b"\n", HEADER_SEARCH_ROWS)[: HEADER_SEARCH_ROWS - seen]
        if b"\0" in lines[0]:
            raise NotALogError("it is not UTF-8 text: save it as UTF-8, Parquet or xlsx")
        texts = [line.decode("utf-8-sig", "replace") for line in lines]
        rows = [(at, mark, _cells(text, mark)) for at, text in enumerate(texts) for mark in _SEPARATORS]
        at, separator, header = max(rows, key=lambda row: header_likeness(row[2], options))
        if len(header) == 1 and _is_parted_by_spaces(texts[at:]):
            separator, header = " ", _spaced_cells(texts[at])
        try:
            refuse_numbers(header)
            plan_for(header, options)
        except UserError as error:
            failure = error if not seen or isinstance(failure, NotALogError) else failure
            if (seen := seen + block.lines) >= HEADER_SEARCH_ROWS:
                break
            continue
        rest = block.data[sum(len(line) + 1 for line in lines[: at + 1]) :]
        first = Block(rest, block.first_line + at + 1, block.lines - at - 1, block.flaw)
        return header, separator, chain([first] if rest else [], blocks)
    raise failure


def _single_spaced(data: bytes) -> bytes:
    """A date and its time of day stay one cell."""
    return re.sub(rb"(?<=\d{4}-\d\d-\d\d) (?=\d\d:)", b"T", _SPARE_SPACES.sub(b"", data.replace(b"\t", b" ")))


def _spaced_cells(line: str) -> list[str]:
    return _single_spaced(line.lstrip("# ").encode()).decode().split()


def _is_parted_by_spaces(lines: Sequence[str]) -> bool:
    widths = [len(_spaced_cells(line)) for line in islice(filter(str.strip, lines), 2)]
    return len(widths) == 2 and widths[0] == widths[1] > 1


def _number_columns(blocks: Iterator[Block], _: ReadOptions) -> tuple[list[str], str, Iterable[Block]]:
    for block in blocks:
        if first := re.search(rb"(?m)^[^#\n]*\d.*", block.data):
            line = first[0].decode("utf-8-sig", "replace")
            separator = next((mark for mark in ";\t|," if mark in line), " ")
            cells = _spaced_cells(line) if separator == " " else _cells(line, separator)
            return numbered(cells), separator, chain([block], blocks)
    raise NotALogError("it has no row with a number")


def _cells(line: str, separator: str) -> list[str]:
    with suppress(csv.Error):
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return []


class _Table:
    def __init__(self, header: list[str], separator: str, opener: Opener) -> None:
        self._header, self._separator, self._tally = header, separator, opener.tally
        self._has_header = opener.options.has_header
        self.converter = opener.converter(header, prefers_comma=separator == ";")
        plan = self.converter.plan
        self._places, self._recent = plan.places, b""
        self._required = {binding.place for name, binding in plan.bindings.items() if name in REQUIRED}
        self._least_width = max(self._required, default=0) + 1
        # G-NetTrack ends each row with as many neighbour cells as it saw.
        self._is_ragged = separator == "\t" and plan.layout.startswith("G-NetTrack")

    def parse(self, block: Block) -> Raw:
        if block.flaw and not block.data:
            return rows_as_raw([], [], self._places, [Fault(block.first_line, block.flaw)])
        if block.flaw and self._has_all_its_decimals(block.data):
            block = block._replace(flaw=None)
        self._recent = block.data[-_RECENT_BYTES:]
        if not block.flaw:
            for numeric in {frozenset(self.converter.plain_number_places()): 0, frozenset[int](): 0}:
                with suppress(pa.ArrowInvalid):
                    return self._parse_regular(block, numeric)
        return self._parse_by_row(block)

    def _has_all_its_decimals(self, last_line: bytes) -> bool:
        """A last line without an end is whole if it ends in as many decimals as every line before it."""
        ending = re.compile(rb"\d[.,](\d+)$" if self._separator != "," else rb"\d\.(\d+)$")
        matches = [ending.search(line) for line in (*self._recent.splitlines()[1:], last_line)]
        return len(matches) > 3 and all(matches) and len({len(match[1]) for match in matches if match}) == 1

    def _parse_regular(self, block: Block, numeric: frozenset[int]) -> Raw:
        types = {str(at): pa.float64() if at in numeric else pa.string() for at in self._places}
        table = pyarrow.csv.read_csv(
            pa.py_buffer(block.data),
            pyarrow.csv.ReadOptions(column_names=[str(at) for at in range(len(self._header))], block_size=1 << 19),
            pyarrow.csv.ParseOptions(delimiter=self._separator),
            pyarrow.csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=MISSING_MARKS,
                strings_can_be_null=True,
            ),
        )
        columns = {at: table[str(at)].combine_chunks() for at in self._places}
        if len(table) != block.lines or any(self._is_untidy(at, columns[at]) for at in self._required - numeric):
            raise pa.ArrowInvalid("blank lines, quoted line breaks or a second header")
        return Raw(columns, np.arange(block.first_line, block.first_line + block.lines))

    def _is_untidy(self, place: int, column: pa.Array) -> bool:
        return (self._has_header and bool(column.index(self._header[place]).as_py() >= 0)) or (
            len(column) > 0 and (column[0].as_py() or "").lstrip().startswith('"')
        )

    def _parse_by_row(self, block: Block) -> Raw:
        rows, lines, faults = [], [], []
        width, header = len(self._header), self._header
        for at, row in self._records(block.data.decode("utf-8", "replace").split("\n")):
            line = block.first_line + at
            if row is None:
                faults.append(Fault(line, block.flaw or Reason.MALFORMED))
            elif not any(cell.strip() for cell in row):
                self._tally.not_samples["empty_row"] += 1
            elif row[0].startswith("#") and len(row) < self._least_width:
                self._tally.not_samples["comment"] += 1
            elif self._has_header and row[-1] in header and [cell.lstrip("\ufeff") for cell in row] == header:
                self._tally.not_samples["repeated_header"] += 1
            elif block.flaw and not block.data.endswith(b'"') and len(row) <= self._least_width:
                faults.append(Fault(line, Reason.CUT_SHORT))
            elif len(row) < self._least_width or (not self._is_ragged and any(row[width:])):
                faults.append(Fault(line, Reason.MALFORMED))
            else:
                if block.flaw and not block.data.endswith(b'"'):
                    row[-1] = ""  # It may have lost its last digits.
                rows.append(row)
                lines.append(line)
        return rows_as_raw(rows, lines, self._places, faults)

    def _records(self, lines: Sequence[str]) -> Iterator[tuple[int, list[str] | None]]:
        """Each record with its first line. An unclosed quote costs only the line that it is on."""
        at, end = 0, len(lines) - (lines[-1] == "")
        while at < end:
            start, source = at, (lines[k] + "\n" for k in range(at, end))
            reader = csv.reader(source, delimiter=self._separator, skipinitialspace=True)
            with suppress(csv.Error):
                for row in reader:
                    if start + reader.line_num > at + 1 and not self._is_one_record(row):
                        break
                    yield at, row
                    at = start + reader.line_num
            if at < end:
                yield at, None
                at += 1

    def _is_one_record(self, row: list[str]) -> bool:
        """Whether a row that spans lines is real, and not several swallowed by a stray quote."""
        swallowed = (cell.count(self._separator) >= max(len(self._header) - 1, 1) for cell in row)
        return len(row) == len(self._header) and not any(swallowed)
