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
from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from batch_trainer.tables import Table
from throughput_core.errors import printable

log = logging.getLogger(__name__)


def _console() -> Console:
    return Console(width=None if sys.stdout.isatty() else 140, highlight=False)


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text, 2000), style)


def _rendered(table: Table) -> Group:
    grid = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for place, name in enumerate(table.columns):
        grid.add_column(_text(name), justify="left" if place < table.text_columns else "right", overflow="fold")
    for row in table.rows:
        grid.add_row(*map(_text, row))
    return Group(_text(table.title, "bold"), grid, *([_text(table.note, "dim")] if table.note else []), Text())


def show(tables: Iterable[Table], verdict: str) -> None:
    console = _console()
    for table in tables:
        console.print(_rendered(table))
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
def live(table: Callable[[], Table], line: Callable[[], str], log_every_s: float) -> Iterator[Callable[[], None]]:
    """A table that updates on a terminal, and a log line now and then elsewhere. Call the result often."""
    if sys.stdout.isatty():
        with Live(console=_console(), auto_refresh=False, transient=True, redirect_stderr=sys.stderr.isatty()) as area:
            yield every(0.5, lambda: area.update(_rendered(table()), refresh=True))
    else:
        yield every(log_every_s, lambda: log.info(line()))
