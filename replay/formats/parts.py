"""What every container gives: one or more parts, each a table with its own header."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from replay.parsing.columns import NotALogError, is_known_name, plan_for
from replay.parsing.convert import Converter, Raw
from replay.parsing.options import ReadOptions
from replay.parsing.tally import Fault, Tally
from throughput_core.errors import setting

HEADER_SEARCH_ROWS = 101  # A hundred rows may stand above the header.


class Part(NamedTuple):
    converter: Converter
    batches: Iterator[Raw]
    note: str = ""  # Said about it in `describe`.


@dataclass(frozen=True)
class Opener:
    """What a container needs to know about the file that it reads."""

    label: str  # Names the file's runs.
    options: ReadOptions
    tally: Tally

    def converter(self, header: Sequence[str], part: str = "", prefers_comma: bool = False) -> Converter:
        label = f"{self.label}#{part}" if part else self.label
        return Converter(plan_for(header, self.options), self.options, self.tally, label, prefers_comma)


def numbered(cells: Sequence[str]) -> list[str]:
    """The names of a table's columns where it has no header."""
    return [str(number) for number in range(1, len(cells) + 1)]


def refuse_numbers(header: Sequence[str]) -> None:
    cells = [cell for cell in header if cell.strip()]
    are_numbers = [bool(re.fullmatch(r"\s*[-+]?\d[-+\d.,:/eTZ\s]*", cell)) for cell in cells]
    if cells and 2 * sum(are_numbers) >= len(cells) and not any(map(is_known_name, cells)):
        example = setting("column", {"throughput": str(len(cells) - are_numbers[::-1].index(True))})
        raise NotALogError(
            f"its first row holds numbers, and no names: add {setting('no_header')}, "
            f"and give columns by their place, for example {example}"
        )


def rows_as_raw(
    rows: Sequence[Sequence[str]], lines: Sequence[int], places: Sequence[int], faults: Sequence[Fault] = ()
) -> Raw:
    columns = {at: pa.array([row[at] if at < len(row) else None for row in rows], pa.string()) for at in places}
    return Raw(columns, np.array(lines, np.int64), faults)
