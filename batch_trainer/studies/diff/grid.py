"""Squares on the ground. They are fixed to the globe, so a place is the same in every report."""

from typing import NamedTuple

import numpy as np

from throughput_core.fields import METRES_PER_DEGREE
from throughput_core.jit import Array

_MOST_COLUMNS = 1 << 32


class Grid(NamedTuple):
    """
    >>> grid = Grid(250)
    >>> latitude, longitude = grid.centres(grid.squares(np.array([51.9]), np.array([-8.4])))
    >>> latitude.round(4).item(), longitude.round(4).item()
    (51.9006, -8.3986)
    """

    side_m: float

    @property
    def height_deg(self) -> float:
        return self.side_m / METRES_PER_DEGREE

    def width_deg(self, latitude: Array) -> Array:
        width: Array = self.height_deg / np.maximum(np.cos(np.radians(latitude)), 1e-3)
        return width

    def squares(self, latitude: Array, longitude: Array) -> Array:
        rows = (latitude + 90) // self.height_deg
        columns = (longitude + 180) // self.width_deg(self._latitude(rows))
        squares: Array = rows.astype(np.int64) * _MOST_COLUMNS + columns.astype(np.int64)
        return squares

    def centres(self, squares: Array) -> tuple[Array, Array]:
        rows, columns = np.divmod(squares, _MOST_COLUMNS)
        latitude = self._latitude(rows)
        return latitude, (columns + 0.5) * self.width_deg(latitude) - 180

    def outlines(self, latitude: Array, longitude: Array) -> Array:
        """For each centre: a closed anticlockwise ring of (longitude, latitude)."""
        ring = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)]) / 2
        sizes = np.column_stack([self.width_deg(latitude), np.full(len(latitude), self.height_deg)])
        corners = np.column_stack([longitude, latitude])[:, np.newaxis] + sizes[:, np.newaxis] * ring
        outlines: Array = np.clip(corners, (-180, -90), (180, 90))
        return outlines

    def _latitude(self, rows: Array) -> Array:
        latitude: Array = (rows + 0.5) * self.height_deg - 90
        return latitude
