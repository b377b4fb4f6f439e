"""Plots over latitude and longitude."""

import numpy as np

from stream_monitor.reports.canvas import Plot, finish, new_axes, styled
from throughput_core.jit import Array


@styled
def route(title: str, latitude: Array, longitude: Array, values: Array, label: str, note: str = "") -> Plot:
    axes = new_axes("Longitude (° east)", "Latitude (° north)", height=5.4)
    order, top = np.random.default_rng(0).permutation(len(values)), float(np.quantile(values, 0.97))
    dots = axes.scatter(
        longitude[order], latitude[order], c=values[order], s=16, linewidths=0, vmin=0, vmax=top or None
    )
    axes.set_aspect(1 / max(np.cos(np.radians(latitude.mean())), 0.05), adjustable="datalim")
    axes.figure.colorbar(dots, label=label, extend="max")
    return finish(axes, title, note)
