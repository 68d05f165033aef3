"""How well an outline is a circle, a rectangle, an ellipse or a trapezoid."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
_GRID = 72  # Samples along each axis of a region.
_NO_FIT, _FULL_FIT = 0.84, 0.97  # Overlaps of certainty 0 and 1. A square and a circle overlap by 0.83.
_LEAST_CERTAINTY = 0.2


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

    def certainty(ideal: NDArray[Any]) -> float:
        return ramp((ideal & inside).sum() / (ideal | inside).sum(), _NO_FIT, _FULL_FIT)

    width, length = 4 * np.sqrt(abs(variances)) + 1e-9 * reach.max()
    diameter, elongated = (length * width) ** 0.5, 0.7 + 0.3 * ramp(length / width, 1, 1.2)
    ellipse = certainty(np.hypot(*(points / (width, length)).T) < 0.5)
    fits = {
        "circle": Fit(certainty(np.hypot(*points.T) < diameter / 2), diameter, diameter),
        "ellipse": Fit(ellipse * elongated, length, width),
    }
    sides = np.roll(hull, 1, 0) - hull
    longest = sides[np.argsort(-np.hypot(*sides.T))[:6]]
    for along in [np.array([0.0, 1.0]), *(side / np.hypot(*side) for side in longest if side.any())]:
        x, y = points @ along, points @ (-along[1], along[0])
        for shape, (ideal, extents, clearness) in _straight_sided(x, y, inside).items():
            fit = Fit(certainty(ideal) * clearness, max(extents), min(extents))
            fits[shape] = max(fits.get(shape, fit), fit, key=lambda fit: fit.certainty)
    return {shape: fit for shape, fit in fits.items() if fit.certainty >= _LEAST_CERTAINTY and fit.width > 0}


def _straight_sided(
    x: Floats, y: Floats, inside: NDArray[Any]
) -> dict[str, tuple[NDArray[Any], tuple[float, float], float]]:
    """The rectangle and the trapezoid with two sides along x that have the region's low moments."""
    u, v = x[inside], y[inside]
    width, height = 12**0.5 * u.std(), 12**0.5 * v.std()
    rectangle = (abs(x - u.mean()) < width / 2) & (abs(y - v.mean()) < height / 2)

    bottom, top = np.quantile(v, [0.002, 0.998])
    middle, span = (bottom + top) / 2, top - bottom + 1e-12
    taper = float(np.clip(12 * (v.mean() - middle) / span, -2, 2))  # The change in width, over the mean width.
    lean = np.cov(u, v)[0, 1] / (v.var() + 1e-24)
    mean_width = (12 * (u - lean * v).var() / (1 + taper**2 / 4)) ** 0.5
    half = mean_width * (1 + taper * (y - middle) / span) / 2
    trapezoid = (abs(y - middle) <= span / 2) & (abs(x - u.mean() - lean * (y - v.mean())) < half)
    clearness = ramp(abs(taper), 0.08, 0.25) * ramp(abs(taper), 1.9, 1.6)  # Neither a rectangle nor a triangle.
    return {"rectangle": (rectangle, (width, height), 1.0), "trapezoid": (trapezoid, (mean_width, span), clearness)}


def contains(ring: Floats, points: Floats) -> NDArray[np.bool_]:
    """Which points lie inside a ring."""
    from skimage.measure import points_in_poly

    return points_in_poly(points, ring[:: len(ring) // 400 + 1])


def ramp(value: float, zero: float, one: float) -> float:
    """0 at `zero`, 1 at `one`, straight between them and level beyond."""
    return float(min(1, max(0, (value - zero) / (one - zero))))
