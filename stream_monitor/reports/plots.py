"""The plots of all reports. They are PNG, so a report's size does not grow with the log's."""

import base64
import io
import warnings
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stream_monitor.reports.tables import date
from throughput_core.errors import printable
from throughput_core.jit import Array

THROUGHPUT_AXIS = "Throughput (Mbit/s)"
MAE_AXIS = "MAE (Mbit/s)"
MOST_POINTS = 20_000

# Told apart by colour-blind readers too. A predictor has the same colour everywhere.
_COLOURS = {
    "measured": "#1d2733",
    "last_value": "#9aa4af",
    "boosted": "#0072b2",
    "adaptive": "#009e73",
    "river": "#e69f00",
}
_OTHER_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7")

_styled = mpl.rc_context(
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


def _axes(x_label: str, y_label: str, height: float = 3.1) -> Axes:
    return Figure(figsize=(9.6, height), layout="constrained").add_subplot(xlabel=x_label, ylabel=y_label)


def _finish(axes: Axes, title: str, note: str) -> Plot:
    figure, png = axes.get_figure(root=True), io.BytesIO()
    assert figure
    if axes.get_legend_handles_labels()[0]:
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=6, borderaxespad=0.2)
    with warnings.catch_warnings(action="ignore"):  # Of glyphs that the font lacks.
        figure.savefig(png, format="png", dpi=140)
    return Plot(title, base64.b64encode(png.getvalue()).decode(), note)


def _colour(name: str, place: int) -> str:
    return _COLOURS.get(name, _OTHER_COLOURS[place % len(_OTHER_COLOURS)])


def _short(labels: Sequence[str]) -> list[str]:
    return [printable(label, 36) for label in labels]


def time_axis(seconds: Array, name: str = "Feed time") -> tuple[Array, str]:
    unit, length = next(
        each for each in (("days", 86_400), ("h", 3600), ("min", 60), ("s", 0)) if np.ptp(seconds) >= 4 * each[1]
    )
    return seconds / (length or 1), f"{name} ({unit})"


@_styled
def lines(
    title: str,
    x: tuple[Array, str],
    series: Mapping[str, Array],
    y_label: str,
    *,
    band: tuple[str, Array, Array] | None = None,
    alarm: Array | None = None,
    dates: Array | None = None,
    note: str = "",
) -> Plot:
    """`dates` are each point's epoch seconds, to label the axis with. They need not rise evenly."""
    axes = _axes(x[1], y_label)
    if dates is not None:
        labelled = np.unique(np.linspace(0, len(dates) - 1, 6).round().astype(int))
        axes.set_xticks(x[0][labelled], [date(each).replace(" ", "\n") for each in dates[labelled]])
    if band:
        axes.fill_between(x[0], band[1], band[2], color="#009e73", alpha=0.2, linewidth=0, label=band[0])
    for place, (name, values) in enumerate(series.items()):
        marker = "." if len(values) < 40 else None
        axes.plot(x[0], values, color=_colour(name, place), linewidth=1.1, marker=marker, label=name)
    if alarm is not None and alarm.any():
        area = axes.get_xaxis_transform()
        axes.fill_between(
            x[0], 0, 1, alarm.tolist(), transform=area, color="#d55e00", alpha=0.15, lw=0, label="drift alarm"
        )
    axes.set_ylim(bottom=0)
    axes.margins(x=0)
    return _finish(axes, title, note)


@_styled
def bars(
    title: str,
    labels: Sequence[str],
    series: Mapping[str, Sequence[float]],
    x_label: str,
    *,
    intervals: Sequence[tuple[float, float] | None] = (),
    reference: float | None = None,
    note: str = "",
) -> Plot:
    """`intervals` belong to a single series."""
    axes = _axes(x_label, "", height=1.0 + len(labels) * (0.12 + 0.14 * len(series)))
    places, thickness = np.arange(len(labels)), 0.8 / len(series)
    for k, (name, values) in enumerate(series.items()):
        at = places + (k + 0.5) * thickness - 0.4
        axes.barh(at, values, thickness, color=_colour(name, k), label=name if len(series) > 1 else None)
    for place, bounds in enumerate(intervals):
        if bounds:
            axes.plot(bounds, [place, place], color=_COLOURS["measured"], marker="|")
    if reference is not None:
        axes.axvline(reference, color="#d55e00", linewidth=1)
    axes.set_yticks(places, _short(labels))
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.yaxis.grid(visible=False)
    return _finish(axes, title, note)


@_styled
def boxes(title: str, groups: Mapping[str, Array], x_label: str) -> Plot:
    axes = _axes(x_label, "", height=1.0 + 0.32 * len(groups))
    labels = _short(list(groups))
    axes.boxplot(
        list(groups.values()),
        tick_labels=labels,
        orientation="horizontal",
        whis=(5, 95),
        showfliers=False,
        widths=0.6,
    )
    axes.invert_yaxis()
    return _finish(axes, title, "The line is the median, the box the middle half, and the whiskers span 5% to 95%.")


@_styled
def agreement(title: str, measured: Array, predicted: Array, note: str = "") -> Plot:
    axes = _axes("Measured (Mbit/s)", "Predicted (Mbit/s)", height=4.6)
    axes.scatter(measured, predicted, s=6, alpha=0.3, linewidths=0, color=_COLOURS["boosted"])
    axes.axline((0, 0), slope=1, color=_COLOURS["measured"], linewidth=0.8)
    axes.set_aspect("equal")
    return _finish(axes, title, note)


@_styled
def search_progress(title: str, scores: Mapping[str, Sequence[float | None]]) -> Plot:
    axes = _axes("Trial (number)", "Cross-validated error (ratio)")
    for place, (name, own) in enumerate(scores.items()):
        values, trials = np.array(own, float), np.arange(1, len(own) + 1)
        axes.scatter(trials, values, s=16, color=_colour(name, place))
        axes.step(
            trials,
            np.fmin.accumulate(values),
            where="post",
            color=_colour(name, place),
            label=f"{name}: best so far",
        )
    axes.locator_params("x", integer=True)
    return _finish(axes, title, "Lower is better. A trial without a dot was abandoned early, as it was falling behind.")


@_styled
def correlations(title: str, names: Sequence[str], matrix: Array, note: str) -> Plot:
    axes = _axes("", "", height=1.8 + 0.4 * len(names))
    image = axes.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto")
    axes.set_xticks(range(len(names)), _short(names), rotation=30, ha="right")
    axes.set_yticks(range(len(names)), _short(names))
    axes.grid(visible=False)
    for (row, column), value in np.ndenumerate(matrix):
        text = "" if np.isnan(value) else f"{value:.2f}"
        axes.text(column, row, text, ha="center", va="center", color="white" if abs(value) > 0.6 else "black")
    axes.figure.colorbar(image, label="Rank correlation (−1 to 1)")  # noqa: RUF001
    return _finish(axes, title, note)


@_styled
def route(title: str, latitude: Array, longitude: Array, values: Array, label: str, note: str = "") -> Plot:
    axes = _axes("Longitude (° east)", "Latitude (° north)", height=5.4)
    order, top = np.random.default_rng(0).permutation(len(values)), float(np.quantile(values, 0.97))
    dots = axes.scatter(
        longitude[order], latitude[order], c=values[order], s=16, linewidths=0, vmin=0, vmax=top or None
    )
    axes.set_aspect(1 / max(np.cos(np.radians(latitude.mean())), 0.05), adjustable="datalim")
    axes.figure.colorbar(dots, label=label, extend="max")
    return _finish(axes, title, note)
