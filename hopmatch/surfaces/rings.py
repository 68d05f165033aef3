"""Checks the caller's polygons, and lays all their rings end to end."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from hopmatch._arrays import Floats, as_tensor


@dataclass(frozen=True, eq=False)
class Rings:
    """R rings with V vertices in all, of which none repeats its ring's first."""

    vertices: Floats  # (V, 2)
    ring: NDArray[Any]  # (V,) each vertex's
    starts: NDArray[Any]  # (R + 1,)
    owners: NDArray[Any]  # (R,) each ring's region
    signs: NDArray[Any]  # (R,) 1 for an outline, -1 for a hole

    @staticmethod
    def of(polygons: list[Any], numbers: NDArray[Any]) -> "Rings":
        """`numbers` name the polygons in errors."""
        given = [(place, *own) for place, polygon in enumerate(polygons) for own in _rings(polygon, numbers[place])]
        owners, signs, rings = zip(*given, strict=True)
        vertices, counts = np.concatenate(rings, dtype=np.float64), np.fromiter(map(len, rings), np.int64)
        ring, ends = np.repeat(np.arange(len(rings)), counts), counts.cumsum()
        for at in np.flatnonzero(~np.isfinite(vertices))[:1]:
            raise ValueError(f"Polygon {numbers[owners[ring[at // 2]]]} has a vertex that is NaN or infinite.")
        closed, kept = (vertices[ends - counts] == vertices[ends - 1]).all(1), np.ones(len(ring), bool)
        kept[ends - 1] = ~closed
        starts = np.append(0, (counts - closed).cumsum())
        return Rings(vertices.compress(kept, 0), ring[kept], starts, np.array(owners), np.array(signs))

    def means(self) -> Floats:
        """(R, 2)"""
        return np.add.reduceat(self.vertices, self.starts[:-1]) / np.diff(self.starts)[:, None]

    def following(self) -> Floats:
        """(V, 2) the vertex after each in its ring."""
        after = np.roll(self.vertices, -1, 0)
        after[self.starts[1:] - 1] = self.vertices[self.starts[:-1]]
        return after

    def __iter__(self) -> Iterator[list[Floats]]:
        """Each region's rings."""
        regions: list[list[Floats]] = [[] for _ in range(self.owners[-1] + 1)]
        for owner, ring in zip(self.owners, np.split(self.vertices, self.starts[1:-1]), strict=True):
            regions[owner].append(ring)
        return iter(regions)


def _rings(polygon: Any, number: int) -> list[tuple[int, NDArray[Any]]]:
    """A polygon's rings, each with its sign."""
    shape = getattr(polygon, "shape", ())
    if len(shape) == 2 or shape[1:] == (1, 2):  # The latter as OpenCV's findContours gives it.
        return [(1, _ring(polygon if len(shape) == 2 else polygon[:, 0], number))]
    depth, inner = 0, polygon
    while isinstance(inner, list | tuple | np.ndarray | Tensor) and getattr(inner, "shape", None) != () and len(inner):
        depth, inner = depth + 1, inner[0]
    if depth not in (2, 3, 4):
        raise ValueError(f"Polygon {number} must be (K, 2) vertices. `polygons` is a list with one entry per region.")
    parts = [[polygon]] if depth == 2 else [polygon] if depth == 3 else polygon
    return [(-1 if hole else 1, _ring(ring, number)) for part in parts for hole, ring in enumerate(part)]


def _ring(ring: Any, number: int) -> NDArray[Any]:
    is_plain = type(ring) is np.ndarray and ring.dtype.kind in "iuf" and ring.itemsize <= 8
    points = ring if is_plain else as_tensor(ring, f"polygons[{number}]").double().numpy(force=True)
    if points.ndim != 2 or points.shape[1] != 2 or len(points) < 3:
        raise ValueError(f"Polygon {number} must have at least three (x, y) vertices, got the shape {points.shape}.")
    return points
