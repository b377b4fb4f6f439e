"""Plots over latitude and longitude."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import LogNorm
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from stream_monitor.reports.canvas import INK, Plot, finish, new_axes, styled
from throughput_core.fields import METRES_PER_DEGREE
from throughput_core.jit import Array

_SCALE = {0.25: "-75%", 0.5: "-50%", 1: "0", 2: "×2", 4: "×4"}
_SHAPE = 1.6  # A map's width over its height.

Label = tuple[str, float, float]  # With its longitude and latitude.


class Squares(NamedTuple):
    outlines: Array
    ratios: Array
    is_marked: Array
    is_faint: Array


def _ground(longitude: Array, latitude: Array) -> Axes:
    """Axes that show these points undistorted, with a scale bar."""
    axes = new_axes("Longitude (° east)", "Latitude (° north)", height=5.6)
    east, north = ((each.min() + each.max()) / 2 for each in (longitude, latitude))
    narrowing = max(np.cos(np.radians(north)), 0.05)
    height = 1.25 * max(np.ptp(latitude), np.ptp(longitude) * narrowing / _SHAPE, 200 / METRES_PER_DEGREE)
    width = _SHAPE * height / narrowing
    axes.set(xlim=(east - width / 2, east + width / 2), ylim=(north - height / 2, north + height / 2))
    axes.set_aspect(1 / narrowing)
    metres_a_degree = narrowing * METRES_PER_DEGREE
    bar_m = MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(0, width * metres_a_degree)[1]
    length = f"{bar_m / 1000:g} km" if bar_m >= 1000 else f"{bar_m:g} m"
    bar = AnchoredSizeBar(
        axes.transData, bar_m / metres_a_degree, length, "lower right", frameon=False, size_vertical=height / 200
    )
    axes.add_artist(bar)
    return axes


@styled
def route(title: str, latitude: Array, longitude: Array, values: Array, label: str, note: str = "") -> Plot:
    axes = _ground(longitude, latitude)
    order, top = np.random.default_rng(0).permutation(len(values)), float(np.quantile(values, 0.97))
    dots = axes.scatter(
        longitude[order], latitude[order], c=values[order], s=16, linewidths=0, vmin=0, vmax=top or None
    )
    axes.figure.colorbar(dots, label=label, extend="max", shrink=0.8)
    return finish(axes, title, note)


@styled
def changes(title: str, squares: Squares, others: Array, labels: Sequence[Label], note: str) -> Plot:
    """Squares coloured by their ratio, over the outlines of `others` in grey."""
    outlines, opacity = squares.outlines, np.where(squares.is_faint, 0.35, 1).tolist() or 1
    axes = _ground(*(outlines if len(outlines) else others).reshape(-1, 2).T)
    axes.set_facecolor("#eceff3")  # Or the pale colour of no change would not show.
    axes.add_collection(PolyCollection(list(others), color="#c5cbd3", linewidths=0.5), autolim=False)
    scale = ScalarMappable(LogNorm(min(_SCALE), max(_SCALE)), "RdYlBu")
    colours = scale.to_rgba(squares.ratios, opacity)
    # An edge keeps each visible on a large map.
    axes.add_collection(PolyCollection(list(outlines), color=colours, linewidths=0.7), autolim=False)
    marked = PolyCollection(list(outlines[squares.is_marked]), facecolors="none", edgecolors=INK)
    axes.add_collection(marked, autolim=False)
    _label(axes, labels)
    key = axes.figure.colorbar(scale, ax=axes, label="Change in throughput", extend="both", shrink=0.8)
    key.set_ticks(list(_SCALE), labels=list(_SCALE.values()))
    key.minorticks_off()
    return finish(axes, title, note)


def _label(axes: Axes, labels: Sequence[Label]) -> None:
    """Each label goes to the nearest free slot of a coarse grid, so that none covers another or a labelled point."""
    slots = np.stack(np.meshgrid(np.linspace(0.12, 0.88, 4), np.linspace(0.12, 0.95, 12)), axis=-1).reshape(-1, 2)
    points = [axes.transLimits.transform(point) for _, *point in labels]
    is_free = ~np.any([(np.abs(slots - point) < (0.12, 0.05)).all(axis=1) for point in points], axis=0)
    for (text, longitude, latitude), point in zip(labels, points, strict=True):
        slot = np.argmin(np.hypot(*((slots - point) * (_SHAPE, 1)).T) + 10 * ~is_free)
        is_free[slot] = False
        axes.annotate(
            text,
            (longitude, latitude),
            slots[slot],
            textcoords="axes fraction",
            ha="center",
            bbox={"boxstyle": "round,pad=0.2", "facecolor": "white", "edgecolor": INK, "linewidth": 0.5},
            arrowprops={"arrowstyle": "-", "color": INK, "linewidth": 0.7},
        )
