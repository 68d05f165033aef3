"""How well an outline is a circle, a rectangle, an ellipse or a trapezoid."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hopmatch._arrays import Floats

_GRID = 72  # Samples along each axis of a region.
_NO_FIT, _FULL_FIT = 0.84, 0.97  # Overlaps of certainty 0 and 1. A square and a circle overlap by 0.83.
_LEAST_CERTAINTY = 0.2
_STRAY = 0.002  # The share of the samples that may lie beyond each parallel side of a trapezoid.


@dataclass(frozen=True)
class Fit:
    """An ideal shape laid over a region."""

    certainty: float
    length: float
    width: float


def fit_shapes(ring: Floats, centroid: Floats, covariance: Floats) -> dict[str, Fit]:
    """The shapes that a region may have. Certainty grows with the overlap (over the union) of it and the ideal one."""
    from scipy.spatial import ConvexHull

    variances, axes = np.linalg.eigh(covariance)
    ring = (ring - centroid) @ axes
    hull = ring[ConvexHull(ring / abs(ring).max(0), qhull_options="QJ").vertices]
    reach = 1.25 * abs(hull).max(0)
    points = np.stack(np.meshgrid(*np.linspace(-reach, reach, _GRID).T), -1).reshape(-1, 2)
    inside = contains(ring, points)
    if inside.sum() < 12:
        return {}

    def certainty(ideal: NDArray[Any]) -> Any:
        both, either = (np.bitwise_count(np.packbits(own, -1)).sum(-1) for own in (ideal & inside, ideal | inside))
        return ramp(both / either, _NO_FIT, _FULL_FIT)

    width, length = 4 * np.sqrt(abs(variances)) + 1e-9 * reach.max()
    diameter, elongated = (length * width) ** 0.5, 0.7 + 0.3 * ramp(length / width, 1, 1.2)
    ellipse = certainty(np.square(points) @ (width**-2, length**-2) < 0.25)
    fits = {
        "circle": Fit(certainty(np.square(points) @ (4, 4) < diameter**2), diameter, diameter),
        "ellipse": Fit(ellipse * elongated, length, width),
    }
    sides = np.roll(hull, 1, 0) - hull
    longest = sides[np.argsort(-np.hypot(*sides.T))[:6]]
    longest = longest[longest.any(1)]
    directions = np.r_[[(0.0, 1.0)], longest / np.hypot(*longest.T)[:, None]]
    for shape, (ideals, extents, clearness) in _straight_sided(directions, points, inside).items():
        certainties = certainty(ideals) * clearness
        best = certainties.argmax()
        fits[shape] = Fit(float(certainties[best]), extents[best].max(), extents[best].min())
    return {shape: fit for shape, fit in fits.items() if fit.certainty >= _LEAST_CERTAINTY and fit.width > 0}


def _straight_sided(directions: Floats, points: Floats, inside: NDArray[Any]) -> dict[str, tuple[Any, Floats, Any]]:
    """The rectangles and trapezoids with the region's low moments and two sides along each of the `directions`.

    For each shape: which points are in it, its two extents, and how clearly it is of that kind.
    """
    centred, across = points - points[inside].mean(0), directions[:, ::-1] * (-1, 1)
    moments = centred[inside].T @ centred[inside] / inside.sum()
    x, y = directions @ centred.T, across @ centred.T
    pairs = (directions, directions), (directions, across), (across, across)
    xx, xy, yy = ((first @ moments * second).sum(1, keepdims=True) for first, second in pairs)
    width, height = np.sqrt(12 * abs(xx)), np.sqrt(12 * abs(yy))
    rectangles = (abs(x) < width / 2) & (abs(y) < height / 2)

    heights = np.sort(y.compress(inside, 1))
    beyond = round(_STRAY * (heights.shape[1] - 1))
    bottom, top = heights[:, beyond, None], heights[:, -1 - beyond, None]
    middle, span, lean = (bottom + top) / 2, top - bottom + 1e-12, xy / (yy + 1e-24)
    taper = np.clip(-12 * middle / span, -2, 2)  # The change in width, over the mean width.
    mean_width = np.sqrt(12 * abs(xx - lean * xy) / (1 + taper**2 / 4))
    above = y - middle
    trapezoids = (abs(above) <= span / 2) & (
        abs(x - lean * y) < mean_width / 2 + above * (mean_width / 2 * taper / span)
    )
    clearness = ramp(abs(taper[:, 0]), 0.08, 0.25) * ramp(abs(taper[:, 0]), 1.9, 1.6)  # No rectangle and no triangle.
    return {
        "rectangle": (rectangles, np.hstack([width, height]), 1.0),
        "trapezoid": (trapezoids, np.hstack([mean_width, span]), clearness),
    }


def contains(ring: Floats, points: Floats) -> NDArray[np.bool_]:
    """Which points lie inside a ring."""
    from skimage.measure import points_in_poly

    return points_in_poly(points, ring[:: len(ring) // 400 + 1])


def ramp(value: Any, zero: float, one: float) -> Any:
    """0 at `zero`, 1 at `one`, straight between them and level beyond."""
    share = (value - zero) / (one - zero)
    return share.clip(0, 1) if isinstance(share, np.ndarray) else float(min(1, max(0, share)))
