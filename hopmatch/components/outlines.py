"""How well an outline is a circle, a rectangle, an ellipse or a trapezoid."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hopmatch._arrays import Floats

# In a pair, the first value has certainty 0 and the second has certainty 1.
_OVERLAP = 0.84, 0.97  # Intersection over union. A square and a circle overlap by 0.83.
# The rest are rough choices.
_GRID = 72  # Samples along each axis of a region ...
_REACH = 1.25  # ... over so many times its extent, since an ideal shape may stick out ...
_LEAST_INSIDE = 12  # ... of which so many must be inside it.
_MOST_VERTICES = 400  # Of a ring, in tests of what is inside.
_SIDES = 6  # The hull's longest, along which straight-sided shapes are tried.
_LEAST_CERTAINTY = 0.2  # Of a shape that is listed.
_STRAY = 0.002  # The share of the samples that may lie beyond each parallel side of a trapezoid.
_NO_CIRCLE = 1, 1.2  # Length over width. A round ellipse keeps 0.7 of its certainty, so that the circle wins.
_NO_RECTANGLE = 0.08, 0.25  # Taper: the change in a trapezoid's width, over its mean width.
_NO_TRIANGLE = 1.9, 1.6  # A triangle's is 2.


@dataclass(frozen=True)
class Fit:
    """An ideal shape laid over a region."""

    certainty: float
    length: float
    width: float


class _Candidates(NamedTuple):
    """Ideal shapes of one kind, in D directions.

    Attributes:
        covered: (D, P) which samples each holds.
        extents: (D, 2) along and across its direction.
        clearness: How far it is of this kind and no other, from 0 to 1.
    """

    covered: NDArray[np.bool_]
    extents: Floats
    clearness: Floats | float


def fit_shapes(ring: Floats, centroid: Floats, covariance: Floats) -> dict[str, Fit]:
    """The shapes that a region may have. Certainty grows with the overlap (over the union) of it and the ideal one."""
    from scipy.spatial import ConvexHull

    variances, axes = np.linalg.eigh(covariance)
    ring = (ring - centroid) @ axes
    hull = ring[ConvexHull(ring / abs(ring).max(0), qhull_options="QJ").vertices]
    reach = _REACH * abs(hull).max(0)
    points = np.stack(np.meshgrid(*np.linspace(-reach, reach, _GRID).T), -1).reshape(-1, 2)
    inside = contains(ring, points)
    if inside.sum() < _LEAST_INSIDE:
        return {}

    def certainty(ideal: NDArray[np.bool_]) -> Any:
        return ramp(_count(ideal & inside) / _count(ideal | inside), *_OVERLAP)

    width, length = 4 * np.sqrt(abs(variances)) + 1e-9 * reach.max()  # An ellipse's axes are 4 deviations long.
    diameter = (length * width) ** 0.5
    squares = np.square(points)
    circle = squares @ (4, 4) < diameter**2
    ellipse = squares @ (width**-2, length**-2) < 0.25
    is_no_circle = 0.7 + 0.3 * ramp(length / width, *_NO_CIRCLE)
    fits = {
        "circle": Fit(certainty(circle), diameter, diameter),
        "ellipse": Fit(certainty(ellipse) * is_no_circle, length, width),
    }
    for shape, candidates in _straight_sided(_side_directions(hull), points, inside).items():
        certainties = certainty(candidates.covered) * candidates.clearness
        best = certainties.argmax()
        extents = candidates.extents[best]
        fits[shape] = Fit(float(certainties[best]), extents.max(), extents.min())
    return {shape: fit for shape, fit in fits.items() if fit.certainty >= _LEAST_CERTAINTY and fit.width > 0}


def _count(masks: NDArray[np.bool_]) -> NDArray[np.uint64]:
    """Along the last axis. Packed bits are counted faster than booleans are summed."""
    return np.bitwise_count(np.packbits(masks, -1)).sum(-1)


def _side_directions(hull: Floats) -> Floats:
    """(D, 2) unit vectors along the long axis, and along the hull's longest sides."""
    sides = np.roll(hull, 1, 0) - hull
    longest = sides[np.argsort(-np.hypot(*sides.T))[:_SIDES]]
    longest = longest[longest.any(1)]
    return np.r_[[(0.0, 1.0)], longest / np.hypot(*longest.T)[:, None]]


def _straight_sided(along: Floats, points: Floats, inside: NDArray[np.bool_]) -> dict[str, _Candidates]:
    """The rectangles and trapezoids with the region's low moments, and two sides `along` each direction."""
    across = along[:, ::-1] * (-1, 1)
    centred = points - points[inside].mean(0)
    x = along @ centred.T
    y = across @ centred.T
    moments = centred[inside].T @ centred[inside] / inside.sum()

    def moment(first: Floats, second: Floats) -> Floats:
        return (first @ moments * second).sum(1, keepdims=True)

    xx = moment(along, along)
    xy = moment(along, across)
    yy = moment(across, across)

    width = np.sqrt(12 * abs(xx))  # A uniform spread over a length L has the variance L^2 / 12.
    height = np.sqrt(12 * abs(yy))
    rectangles = (abs(x) < width / 2) & (abs(y) < height / 2)

    heights = np.sort(y.compress(inside, 1))
    strays = round(_STRAY * (heights.shape[1] - 1))
    bottom = heights[:, strays, None]
    top = heights[:, -1 - strays, None]
    middle = (bottom + top) / 2
    span = top - bottom + 1e-12
    shear = xy / (yy + 1e-24)
    taper = np.clip(-12 * middle / span, -2, 2)  # The centroid lies off the middle, towards the wider side.
    mean_width = np.sqrt(12 * abs(xx - shear * xy) / (1 + taper**2 / 4))
    above = y - middle
    half_width = mean_width / 2 + above * (mean_width / 2 * taper / span)
    trapezoids = (abs(above) <= span / 2) & (abs(x - shear * y) < half_width)
    clearness = ramp(abs(taper[:, 0]), *_NO_RECTANGLE) * ramp(abs(taper[:, 0]), *_NO_TRIANGLE)
    return {
        "rectangle": _Candidates(rectangles, np.hstack([width, height]), 1.0),
        "trapezoid": _Candidates(trapezoids, np.hstack([mean_width, span]), clearness),
    }


def contains(ring: Floats, points: Floats) -> NDArray[np.bool_]:
    """Which points lie inside a ring."""
    from skimage.measure import points_in_poly

    return points_in_poly(points, ring[:: len(ring) // _MOST_VERTICES + 1])


def ramp(value: Any, zero: float, one: float) -> Any:
    """0 at `zero`, 1 at `one`, straight between them and level beyond."""
    share = (value - zero) / (one - zero)
    return share.clip(0, 1) if isinstance(share, np.ndarray) else float(min(1, max(0, share)))
