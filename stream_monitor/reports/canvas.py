"""What all plots share. They are PNG, so a report's size does not grow with the log's."""

import base64
import io
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from throughput_core.errors import printable

INK = "#1d2733"
# Told apart by colour-blind readers too. A predictor has the same colour everywhere.
_COLOURS = {
    "measured": INK,
    "last_value": "#9aa4af",
    "boosted": "#0072b2",
    "adaptive": "#009e73",
    "river": "#e69f00",
}
_OTHER_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7")

styled = mpl.rc_context(
    {
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.grid": True,
        "axes.axisbelow": True,
        "axes.formatter.useoffset": False,
        "grid.color": "#e9ecf0",
        "font.size": 9.5,
        "legend.frameon": False,
        "text.parse_math": False,  # A cell's name may hold a dollar sign.
    }
)


class Plot(NamedTuple):
    title: str
    png: str  # Base 64.
    note: str = ""


def new_figure(height: float = 3.1) -> Figure:
    return Figure(figsize=(9.6, height), layout="constrained")


def new_axes(x_label: str, y_label: str, height: float = 3.1) -> Axes:
    return new_figure(height).add_subplot(xlabel=x_label, ylabel=y_label)


def finish(axes: Axes, title: str, note: str) -> Plot:
    figure, png = axes.get_figure(root=True), io.BytesIO()
    assert figure
    if axes.get_legend_handles_labels()[0]:
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=6, borderaxespad=0.2)
    with warnings.catch_warnings(action="ignore"):  # Of glyphs that the font lacks.
        figure.savefig(png, format="png", dpi=140)
    return Plot(title, base64.b64encode(png.getvalue()).decode(), note)


def colour(name: str, place: int = 0) -> str:
    return _COLOURS.get(name, _OTHER_COLOURS[place % len(_OTHER_COLOURS)])


def short(labels: Sequence[str]) -> list[str]:
    return [printable(label, 36) for label in labels]
