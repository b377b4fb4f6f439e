"""The kinds of plot that reports are made of."""

from collections.abc import Mapping, Sequence

import numpy as np

from stream_monitor.reports.canvas import INK, Plot, colour, finish, new_axes, new_figure, short, styled
from stream_monitor.reports.tables import date
from throughput_core.jit import Array

THROUGHPUT_AXIS = "Throughput (Mbit/s)"
MAE_AXIS = "MAE (Mbit/s)"
MOST_POINTS = 20_000


def time_axis(seconds: Array, name: str = "Feed time") -> tuple[Array, str]:
    unit, length = next(
        each for each in (("days", 86_400), ("h", 3600), ("min", 60), ("s", 0)) if np.ptp(seconds) >= 4 * each[1]
    )
    return seconds / (length or 1), f"{name} ({unit})"


@styled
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
    axes = new_axes(x[1], y_label)
    if dates is not None:
        labelled = np.unique(np.linspace(0, len(dates) - 1, 6).round().astype(int))
        axes.set_xticks(x[0][labelled], [date(each).replace(" ", "\n") for each in dates[labelled]])
    if band:
        axes.fill_between(x[0], band[1], band[2], color="#009e73", alpha=0.2, linewidth=0, label=band[0])
    for place, (name, values) in enumerate(series.items()):
        marker = "." if len(values) < 40 else None
        axes.plot(x[0], values, color=colour(name, place), linewidth=1.1, marker=marker, label=name)
    if alarm is not None and alarm.any():
        area = axes.get_xaxis_transform()
        axes.fill_between(
            x[0], 0, 1, alarm.tolist(), transform=area, color="#d55e00", alpha=0.15, lw=0, label="drift alarm"
        )
    axes.set_ylim(bottom=0)
    axes.margins(x=0)
    return finish(axes, title, note)


@styled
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
    axes = new_axes(x_label, "", height=1.0 + len(labels) * (0.12 + 0.14 * len(series)))
    places, thickness = np.arange(len(labels)), 0.8 / len(series)
    for k, (name, values) in enumerate(series.items()):
        at = places + (k + 0.5) * thickness - 0.4
        axes.barh(at, values, thickness, color=colour(name, k), label=name if len(series) > 1 else None)
    for place, bounds in enumerate(intervals):
        if bounds:
            axes.plot(bounds, [place, place], color=INK, marker="|")
    if reference is not None:
        axes.axvline(reference, color="#d55e00", linewidth=1)
    axes.set_yticks(places, short(labels))
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.yaxis.grid(visible=False)
    return finish(axes, title, note)


@styled
def boxes(title: str, groups: Mapping[str, Array], x_label: str) -> Plot:
    axes = new_axes(x_label, "", height=1.0 + 0.32 * len(groups))
    labels = short(list(groups))
    axes.boxplot(
        list(groups.values()),
        tick_labels=labels,
        orientation="horizontal",
        whis=(5, 95),
        showfliers=False,
        widths=0.6,
    )
    axes.invert_yaxis()
    return finish(axes, title, "The line is the median, the box the middle half, and the whiskers span 5% to 95%.")


@styled
def distributions(title: str, panels: Mapping[str, Array], levels: Array, names: Sequence[str], note: str) -> Plot:
    """Each panel has a row of quantiles for each of `names`."""
    grid = new_figure().subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (label, quantiles) in zip(grid, panels.items(), strict=True):
        for place, (name, values) in enumerate(zip(names, quantiles, strict=True)):
            axes.plot(values, 100 * levels, color=colour(name, place), label=name)
        axes.set(xlabel=label, ylim=(0, 100))
    grid[0].set_ylabel("Samples below (%)")
    return finish(grid[0], title, note)


@styled
def agreement(title: str, measured: Array, predicted: Array, note: str = "") -> Plot:
    axes = new_axes("Measured (Mbit/s)", "Predicted (Mbit/s)", height=4.6)
    axes.scatter(measured, predicted, s=6, alpha=0.3, linewidths=0, color=colour("boosted"))
    axes.axline((0, 0), slope=1, color=INK, linewidth=0.8)
    axes.set_aspect("equal")
    return finish(axes, title, note)


@styled
def search_progress(title: str, scores: Mapping[str, Sequence[float | None]]) -> Plot:
    axes = new_axes("Trial (number)", "Cross-validated error (ratio)")
    for place, (name, own) in enumerate(scores.items()):
        values, trials = np.array(own, float), np.arange(1, len(own) + 1)
        axes.scatter(trials, values, s=16, color=colour(name, place))
        axes.step(
            trials,
            np.fmin.accumulate(values),
            where="post",
            color=colour(name, place),
            label=f"{name}: best so far",
        )
    axes.locator_params("x", integer=True)
    return finish(axes, title, "Lower is better. A trial without a dot was abandoned early, as it was falling behind.")


@styled
def correlations(title: str, names: Sequence[str], matrix: Array, note: str) -> Plot:
    axes = new_axes("", "", height=1.8 + 0.4 * len(names))
    image = axes.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto")
    axes.set_xticks(range(len(names)), short(names), rotation=30, ha="right")
    axes.set_yticks(range(len(names)), short(names))
    axes.grid(visible=False)
    for (row, column), value in np.ndenumerate(matrix):
        text = "" if np.isnan(value) else f"{value:.2f}"
        axes.text(column, row, text, ha="center", va="center", color="white" if abs(value) > 0.6 else "black")
    axes.figure.colorbar(image, label="Rank correlation (−1 to 1)")  # noqa: RUF001
    return finish(axes, title, note)
