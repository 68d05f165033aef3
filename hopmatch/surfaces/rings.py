"""Checks the caller's polygons, and lays all their rings end to end."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from hopmatch._arrays import Floats, as_tensor
from hopmatch.surfaces.geometries import is_geometry, polygons_in, shapely_rings
from hopmatch_kernels import outlines

Laid = tuple[Floats, NDArray[Any], NDArray[Any], NDArray[Any]]  # The vertices. Each ring's length, region, if a hole.
_NESTED = list, tuple, np.ndarray, Tensor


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
        vertices, counts, owners, is_hole = _plain_rings(polygons) or shapely_rings(polygons) or _any(polygons, numbers)
        if not np.isfinite(vertices).all():
            owner = owners.repeat(counts)[np.isfinite(vertices).all(1).argmin()]
            raise ValueError(f"Polygon {numbers[owner]} has a vertex that is NaN or infinite.")
        vertices, ring, starts = outlines.for_numpy("open_rings")(vertices, counts.astype(np.int64, copy=False))
        return Rings(vertices, ring, starts, owners, np.where(is_hole, -1, 1))

    def moments(self, count: int) -> tuple[Floats, Floats, Floats]:
        """The areas, centroids and covariances of `count` regions. One that is flat or has no ring gets zeros."""
        return outlines.for_numpy("polygon_moments")(self.vertices, self.starts, self.owners, self.signs, count)

    def only(self, regions: NDArray[np.bool_]) -> "Rings":
        """The rings of the regions that are marked, with both numbered anew."""
        kept = regions[self.owners]
        counts = np.diff(self.starts)[kept]
        ring = np.arange(len(counts)).repeat(counts)
        owners = (regions.cumsum() - 1)[self.owners[kept]]
        return Rings(self.vertices[kept[self.ring]], ring, np.append(0, counts.cumsum()), owners, self.signs[kept])

    def following(self) -> Floats:
        """(V, 2) the vertex after each in its ring."""
        after = np.roll(self.vertices, -1, 0)
        after[self.starts[1:] - 1] = self.vertices[self.starts[:-1]]
        return after

    def by_region(self) -> list[list[Floats]]:
        """Each region's rings."""
        regions: list[list[Floats]] = [[] for _ in range(self.owners[-1] + 1)]
        for owner, ring in zip(self.owners, np.split(self.vertices, self.starts[1:-1]), strict=True):
            regions[owner].append(ring)
        return regions


def _plain_rings(polygons: list[Any]) -> Laid | None:
    """If each polygon is a sound NumPy array (K, 2), they need no look one by one."""
    if set(map(type, polygons)) != {np.ndarray}:
        return None
    try:
        vertices = np.concatenate(polygons, dtype=np.float64)
    except (TypeError, ValueError):
        return None
    counts = np.fromiter(map(len, polygons), np.int64, len(polygons))
    if vertices.shape[1:] != (2,) or counts.min() < 3:
        return None
    return np.ascontiguousarray(vertices), counts, np.arange(len(counts)), np.zeros(len(counts), bool)


def _any(polygons: list[Any], numbers: NDArray[Any]) -> Laid:
    rings, owners, is_hole = [], [], []
    for place, (polygon, number) in enumerate(zip(polygons, numbers.tolist(), strict=True)):
        for part in _parts(polygon, number):
            for at, ring in enumerate(part):
                rings.append(_ring(ring, number))
                owners.append(place)
                is_hole.append(at > 0)
    vertices = np.ascontiguousarray(np.concatenate([np.empty((0, 2)), *rings], dtype=np.float64))
    return vertices, np.fromiter(map(len, rings), np.int64), np.array(owners, np.int64), np.array(is_hole, bool)


def _parts(polygon: Any, number: int) -> Any:
    """A list of parts, of which each is a list of rings: the outline, then the holes."""
    if type(polygon) not in _NESTED and (polygon is None or is_geometry(polygon)):
        try:
            return polygons_in(polygon)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"Polygon {number} is not valid GeoJSON. {error}") from error
    shape = getattr(polygon, "shape", ())
    if len(shape) == 2 or shape[1:] == (1, 2):  # The latter as OpenCV's findContours gives it.
        return [[polygon if len(shape) == 2 else polygon[:, 0]]]
    depth = 0
    inner = polygon
    while isinstance(inner, _NESTED) and getattr(inner, "shape", None) != () and len(inner):
        depth += 1
        inner = inner[0]
    if depth not in (2, 3, 4):
        raise ValueError(f"Polygon {number} must be (K, 2) vertices. `polygons` is a list with one entry per region.")
    for _ in range(4 - depth):
        polygon = [polygon]
    return polygon


def _ring(ring: Any, number: int) -> NDArray[Any]:
    """(K, 2), without a z."""
    is_plain = type(ring) is np.ndarray and ring.dtype.kind in "iuf" and ring.itemsize <= 8
    points = ring if is_plain else as_tensor(ring, f"polygons[{number}]").double().numpy(force=True)
    if points.ndim != 2 or points.shape[1] not in (2, 3) or len(points) < 3:
        raise ValueError(f"Polygon {number} must have at least three (x, y) vertices, got the shape {points.shape}.")
    return points if points.shape[1] == 2 else points[:, :2]
