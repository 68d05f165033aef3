"""Unrelated sets with the structure that real ones have, and that independent clutter lacks."""

from collections.abc import Callable
from itertools import pairwise, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

import hopmatch as hm
from benchmarks.problems import regions
from benchmarks.problems.regions import Random

Points = NDArray[Any]
_SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1.0]])


def _rows(random: Random, count: int) -> Points:
    return np.c_[random.uniform(0, 800, count), 100 * random.integers(0, 8, count)]


def _lattice(random: Random, count: int, cell: Any = ((50, 0), (0, 50)), filled: float = 0.5) -> Points:
    side = int((count / filled) ** 0.5) + 1
    return random.permutation(list(product(range(side), repeat=2)))[:count] @ np.array(cell, float)


def _parts(random: Random, count: int) -> Points:
    """One part of five points, which is the same in every set, in random places."""
    part = np.random.default_rng(0).uniform(0, 60, (5, 2))
    return (random.uniform(0, 90 * count**0.5, (count // 5, 1, 2)) + part).reshape(-1, 2)


POINTS: dict[str, Callable[[Random, int], Points]] = {
    "scattered": lambda random, count: random.uniform(0, 1000, (count, 2)),
    "circle": lambda random, count: 400 * np.exp(2j * np.pi * random.random((count, 1))).view(float),
    "road": lambda random, count: random.uniform(0, [1000, 1], (count, 2)),
    "eight rows": _rows,
    "lattice": _lattice,
    "full lattice": lambda random, count: _lattice(random, count, filled=0.8),
    "oblique lattice": lambda random, count: _lattice(random, count, ((50, 0), (17, 36))),
    "repeated parts": _parts,
    "doubles": lambda random, count: random.uniform(0, 1000, (count // 2, 2)).repeat(2, 0),
    "triples": lambda random, count: (
        random.uniform(0, 1000, (count // 3, 2)).repeat(3, 0) + random.normal(0, 0.5, (count // 3 * 3, 2))
    ),
}


def rooms(x: Any, y: Any) -> hm.Regions:
    """The cells of a grid whose walls stand at `x` and at `y`."""
    cells = product(pairwise(x), pairwise(y))
    return hm.Regions.from_polygons([_SQUARE * (b - a, d - c) + (a, c) for (a, b), (c, d) in cells])


def _plan_on_a_grid(random: Random, count: int) -> hm.Regions:
    return rooms(*random.uniform(1, 2, (2, round(count**0.5) + 1)).cumsum(1))


REGIONS: dict[str, Callable[[Random, int], hm.Regions]] = {
    "mosaics": lambda random, count: hm.Regions.from_polygons(regions.mosaic(count, random)),
    "floor plans": lambda random, count: hm.Regions.from_polygons(regions.floor_plan(count, random)),
    "plans on one grid": _plan_on_a_grid,
    "tiles on a lattice": lambda random, count: hm.Regions.from_polygons(
        _lattice(random, count)[:, None] + 40 * _SQUARE
    ),
    "tiles in rows": lambda random, count: hm.Regions.from_polygons(_rows(random, count)[:, None] + 12 * _SQUARE),
}


def brick_crops(
    seed: int, with_images: bool = False, are_apart: bool = False
) -> tuple[hm.Regions, hm.Regions, NDArray[Any]]:
    """The bricks in two crops of a wall, overlapping or apart, and the shift from the first to the second."""
    from scipy import ndimage
    from skimage import data, filters, measure

    wall = ndimage.gaussian_filter(data.brick(), 1)
    is_brick = wall < filters.threshold_otsu(wall)
    side = 200 if are_apart else 300
    random = np.random.default_rng(seed)
    corners = random.integers(0, len(wall) - side, (2, 2))
    while are_apart and np.ptp(corners, axis=0).max() < side:
        corners = random.integers(0, len(wall) - side, (2, 2))

    def bricks(x: int, y: int) -> hm.Regions:
        crop = np.s_[y : y + side, x : x + side]
        labels = measure.label(is_brick[crop], connectivity=1)
        is_large = np.bincount(labels.ravel())[labels] > 20
        return hm.Regions.from_labels(labels * is_large, data.brick()[crop] if with_images else None)

    return bricks(*corners[0]), bricks(*corners[1]), corners[0] - corners[1]
