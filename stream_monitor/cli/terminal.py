"""Tables and progress for people. Users' text is printed as text, never as markup or control codes."""

import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
import rich.box
import rich.table
from rich.cells import cell_len
from rich.console import Console, Group, JustifyMethod
from rich.live import Live
from rich.text import Text

from stream_monitor.reports.tables import Table
from throughput_core.errors import printable

log = logging.getLogger(__name__)

_LONGEST_WHOLE_WORD = 20


def _console() -> Console:
    return Console(width=None if sys.stdout.isatty() else 140, highlight=False)


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text, 2000), style)


def _rendered(table: Table, width: int) -> Group:
    columns = [[printable(cell, 2000) for cell in column] for column in zip(table.columns, *table.rows, strict=True)]
    grids = _grids(columns[: table.text_columns], columns[table.text_columns :], width)
    return Group(_text(table.title, "bold"), *grids, *([_text(table.note, "dim")] if table.note else []), Text())


def _grids(names: list[list[str]], figures: list[list[str]], width: int) -> list[rich.table.Table]:
    """Rich would break names and numbers as readily as headings. Here only phrases wrap, or the table is split."""
    columns = names + figures
    words = ([word for cell in column for word in cell.split()] for column in columns)
    widths = [min(max(map(cell_len, each), default=1), _LONGEST_WHOLE_WORD) for each in words]
    gap = 2 if sum(widths) + 2 * (len(columns) - 1) <= width else 1
    spare = width - sum(widths) - gap * (len(columns) - 1)
    if spare < 0 and len(figures) > 1:
        half = (len(figures) + 1) // 2
        return _grids(names, figures[:half], width) + _grids(names, figures[half:], width)
    for first_row in (1, 0):  # The cells are widened before the headings.
        for place, column in enumerate(columns):
            growth = max(min(max(map(cell_len, column[first_row:]), default=0) - widths[place], spare), 0)
            widths[place], spare = widths[place] + growth, spare - growth
    grid = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, gap - 1, 0, 0))
    for place, column in enumerate(columns):
        justify: JustifyMethod = "left" if place < len(names) else "right"
        grid.add_column(Text(column[0]), justify=justify, overflow="fold", width=widths[place])
    for row in zip(*(column[1:] for column in columns), strict=True):
        grid.add_row(*map(Text, row))
    return [grid]


def show(tables: Iterable[Table], verdict: str) -> None:
    console = _console()
    for table in tables:
        console.print(_rendered(table, console.width))
    console.print(_text(verdict, "bold"), soft_wrap=True)


def show_json(value: Any) -> None:
    print(msgspec.json.format(msgspec.json.encode(value)).decode())


def every(seconds: float, action: Callable[..., None]) -> Callable[..., None]:
    """`action`, but skipped until `seconds` have passed since it last ran."""
    due = time.monotonic() + seconds

    def when_due(*arguments: Any) -> None:
        nonlocal due
        if time.monotonic() >= due:
            action(*arguments)
            due = time.monotonic() + seconds

    return when_due


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """A line that updates on a terminal, and a log line now and then elsewhere."""
    if sys.stderr.isatty():
        with Console(stderr=True).status("reading") as status:
            yield lambda text: status.update(_text(text))
    else:
        yield every(1, log.info)


@contextmanager
def live(
    tables: Callable[[], Iterable[Table]], line: Callable[[], str], log_every_s: float
) -> Iterator[Callable[[], None]]:
    """Tables that update on a terminal, and a log line now and then elsewhere. Call the result often."""
    if sys.stdout.isatty():
        with Live(console=_console(), auto_refresh=False, transient=True, redirect_stderr=sys.stderr.isatty()) as area:
            yield every(
                0.5,
                lambda: area.update(Group(*(_rendered(each, area.console.width) for each in tables())), refresh=True),
            )
    else:
        yield every(log_every_s, lambda: log.info(line()))
