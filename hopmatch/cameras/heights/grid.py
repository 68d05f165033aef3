"""Rectangles and cells on a map."""

import math
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hopmatch.cameras.rpc import Points

_LEAST_FILL = 0.1  # Of the points that level ground would give a cell. Less is the fringe of a hole.


class Box(NamedTuple):
    """Map coordinates in metres, in the order of rasterio's bounds."""

    west: float
    south: float
    east: float
    north: float

    @staticmethod
    def around(points: Points) -> "Box":
        return Box(*points.min(0).tolist(), *points.max(0).tolist())

    @property
    def corners(self) -> Points:
        return np.array(list(product((self.west, self.east), (self.south, self.north))))

    @property
    def size(self) -> Points:
        return np.array([self.east - self.west, self.north - self.south])

    def within(self, other: "Box") -> "Box | None":
        """What both share, if anything."""
        shared = Box(*np.maximum(self[:2], other[:2]).tolist(), *np.minimum(self[2:], other[2:]).tolist())
        return shared if shared.size.min() > 0 else None


@dataclass(frozen=True)
class Grid:
    """Square cells in rows from north to south. Their edges lie on multiples of the resolution.

    Attributes:
        resolution: Metres.
        rows: Counted southwards from the map's origin.
        columns: Counted eastwards from it.
    """

    resolution: float
    rows: range
    columns: range

    @staticmethod
    def covering(box: Box, resolution: float) -> "Grid":
        west, south, east, north = (round(edge / resolution, 6) for edge in box)
        rows = range(math.floor(-north), math.ceil(-south))
        columns = range(math.floor(west), math.ceil(east))
        return Grid(resolution, rows, columns)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.columns)

    @property
    def box(self) -> Box:
        edges = self.columns.start, -self.rows.stop, self.columns.stop, -self.rows.start
        return Box(*(edge * self.resolution for edge in edges))

    def split(self, most: int) -> list["Grid"]:
        """The fewest parts of about equal size that have at most so many cells a side."""

        def cut(cells: range) -> list[range]:
            side = math.ceil(len(cells) / math.ceil(len(cells) / most))
            return [cells[start : start + side] for start in range(0, len(cells), side)]

        return [Grid(self.resolution, *part) for part in product(cut(self.rows), cut(self.columns))]

    def place_of(self, part: "Grid") -> tuple[slice, slice]:
        """The rows and columns of a part, in an array of this grid's shape."""
        top = part.rows.start - self.rows.start
        side = part.columns.start - self.columns.start
        return slice(top, top + len(part.rows)), slice(side, side + len(part.columns))

    def averaged(self, places: Points, values: NDArray[np.floating], spacing: float) -> NDArray[np.float32]:
        """(V, H, W): the tent-weighted means of (V, N) values at (2, N) places about `spacing` apart, or NaN."""
        height, width = self.shape
        radius = max(1, spacing / self.resolution)
        reach = math.ceil(radius - 0.25)  # The tent's last quarter of a cell weighs too little to be worth a ring.
        x = places[0] / self.resolution - self.columns.start - 0.5
        y = -places[1] / self.resolution - self.rows.start - 0.5
        near = (x > -reach) & (x < width - 1 + reach) & (y > -reach) & (y < height - 1 + reach)
        x, y, values = x[near], y[near], values[:, near]

        rim = 2 * reach
        padded = height + 2 * rim, width + 2 * rim
        column, row = np.floor(x), np.floor(y)
        cell = ((row + rim) * padded[1] + column + rim).astype(np.int64)
        steps = range(1 - reach, 1 + reach)
        along = {step: (1 - abs(column + step - x) / radius).clip(min=0) for step in steps}
        across = {step: (1 - abs(row + step - y) / radius).clip(min=0) for step in steps}
        sums = np.zeros((1 + len(values), math.prod(padded)))
        for down, right in product(steps, steps):
            weight = across[down] * along[right]
            target = cell + (down * padded[1] + right)
            for total, value in zip(sums, [1, *values], strict=True):
                total += np.bincount(target, weight * value, len(total))
        sums = sums.reshape(-1, *padded)[:, rim:-rim, rim:-rim]
        full = (radius * self.resolution / spacing) ** 2
        return (sums[1:] / np.where(sums[0] > _LEAST_FILL * full, sums[0], np.nan)).astype(np.float32)
