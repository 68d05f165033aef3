"""Chooses triples of model points. It runs on the host."""

import numpy as np
from numpy.typing import NDArray

from hopmatch._arrays import Floats

Indices = NDArray[np.int64]

# Rough choices.
_DRAWS = 12  # The best of so many triangles is taken. With more, the same few corners would be taken every time.
_LEAST_POOL = 4  # Neighbours, among which there is nearly always a fair triangle.
# Four times the neighbours lie within 1 / _EVEN of the distance. That is 0.5 on a surface, and 0.25 along a line.
_EVEN = 0.36
_MOST_CLUMP = 16  # Points, up to which that is checked.
_SAMPLED = 24  # Points around which the crowding is measured ...
_VIEWS = 6  # ... and directions from which they are looked at.


def draw(points: Floats, first: Indices, pools: Indices, random: np.random.Generator) -> Indices:
    """(T, 3) large and fair triangles. Each has one of `first` (T,), and two among its `pools` (T,) nearest."""
    order = np.argsort(_distances(points[first], points), 1)
    outer = order[np.arange(len(first)), pools * 3 // 4]
    extent = np.linalg.norm(points[first] - points[outer], axis=1)
    ranks = random.integers(1, pools[:, None, None] + 1, (len(first), _DRAWS, 2))
    others = np.take_along_axis(order[:, None], ranks, 2)
    one, two = np.moveaxis(points[others] - points[first, None, None], 2, 0)
    longest = np.linalg.norm([one, two, one - two], axis=3).max(0) + 1e-300
    height = np.linalg.norm(np.cross(one, two), axis=2) / longest
    best = (np.minimum(height, extent[:, None]) * np.sqrt(height / longest)).argmax(1)
    return np.column_stack([first, others[np.arange(len(first)), best]])


def probes(points: Floats, triples: Indices, count: int, nearest: bool, random: np.random.Generator) -> Indices:
    """(T, count or fewer) other points for each triple: the nearest in order, or any."""
    key = _distances(points[triples].mean(1), points) if nearest else random.random((len(triples), len(points)))
    np.put_along_axis(key, triples, np.inf, 1)
    return np.argsort(key, 1)[:, : min(count, len(points) - 3)]


def pool_for(points: Floats, share: float, random: np.random.Generator) -> tuple[int, float]:
    """How many nearest neighbours of a point lie so near that, in an image, a `share` of all points is as near.

    Returns:
        That number, but at least a few, and the share that it really gives.
    """
    sample = points[random.permutation(len(points))[:_SAMPLED]]
    reach = np.sort(_distances(sample, points), 1)
    views = np.linalg.qr(random.normal(size=(_VIEWS, 3, 2))).Q
    in_images = np.sort(np.concatenate([_distances(sample @ view, points @ view) for view in views], 1), 1)
    counts = [np.searchsorted(seen, limits, "right") for seen, limits in zip(in_images, reach, strict=True)]
    within = np.mean(counts, 0)
    shares = within / in_images.shape[1]
    pool = min(max(int(np.searchsorted(shares, share)) - 1, _LEAST_POOL), len(points) - 1)
    return pool, float(shares[pool])


def is_even(points: Floats, random: np.random.Generator) -> bool:
    """Whether they fill a surface or a volume. In clumps or along lines, the small triangles are thin."""
    sample = points[random.permutation(len(points))[: 2 * _SAMPLED]]
    reach = np.median(np.sort(_distances(sample, points), 1), 0)
    ranks = np.arange(2, min(_MOST_CLUMP, (len(points) - 1) // 4) + 1)
    return bool((reach[ranks] > _EVEN**2 * reach[4 * ranks]).all())


def _distances(first: Floats, second: Floats) -> Floats:
    """(a, b) squared."""
    return np.square(first).sum(1)[:, None] + np.square(second).sum(1) - 2 * first @ second.T
