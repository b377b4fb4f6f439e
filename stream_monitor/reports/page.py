"""Fills the one template."""

from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

import jinja2

from stream_monitor.reports.canvas import Plot
from stream_monitor.reports.tables import Table
from throughput_core.state.archive import replacing

Section = Plot | Table


def write(path: Path, title: str, source: str, verdict: str, sections: Iterable[Section]) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    page = environment.get_template("page.html").render(
        title=title, source=source, verdict=verdict, sections=sections, version=version("stream-monitor")
    )
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))
