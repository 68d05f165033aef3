"""Sets of points."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from benchmarks.problems.regions import similarity
from hopmatch.scores import partners


@dataclass(frozen=True, eq=False)
class Case:
    first: NDArray[Any]
    second: NDArray[Any]
    truth: NDArray[Any]
    noise: float


def clustered(
    count: int, seed: int, axes: int = 2, outliers: float = 0.4, noise: float = 1.0, scaled: bool = True
) -> Case:
    """`count` points a side in clumps of 50 that keep their density as the count grows. Outliers share the clumps."""
    random = np.random.default_rng(seed)
    shared = round(count * (1 - outliers))
    side = 700 * (count / 200) ** (1 / axes) / (axes - 1) ** 1.5
    centres = random.uniform(0, side, (max(3, count // 50), axes))
    points = random.choice(centres, 2 * count - shared) + random.normal(0, 45 / (axes - 1), (2 * count - shared, axes))
    first, second = random.permutation(count), random.permutation(count) + count - shared
    rotation = Rotation.random(rng=random) if axes == 3 else Rotation.from_euler("z", random.uniform(0, 2 * np.pi))
    linear = rotation.as_matrix()[:axes, :axes] * (np.exp(random.uniform(-1, 1)) if scaled else 1)
    observed = points[second] + random.normal(0, noise, (count, axes))
    return Case(points[first] @ linear + random.normal(0, 500, axes), observed, partners(first, second), noise)


def patch(reference: NDArray[Any], seed: int, present: bool = True) -> Case:
    """12 of 16 neighbours and 4 spurious points, turned and scaled, with noise of 2% of their spacing.

    If not `present`, the patch is mirrored, and so is nowhere in the reference.
    """
    random = np.random.default_rng(seed)
    near = np.argsort(np.hypot(*(reference - random.choice(reference)).T))[:16]
    low, high = reference[near].min(0), reference[near].max(0)
    kept = random.permutation(near)[:12]
    noise = 0.02 * np.sqrt(np.prod(high - low) / 16)
    order = random.permutation(16)
    query = np.r_[reference[kept] + random.normal(0, noise, (12, 2)), random.uniform(low, high, (4, 2))][order]
    truth = np.r_[kept, [-1] * 4][order] if present else np.full(16, -1)
    return Case(similarity(random, mirror=not present)(query), reference, truth, noise)


IMAGE = (1600, 1200)
PANORAMA = (7200, 1200)
FIELD_OF_VIEW = 60.0


def skyline(azimuth: float, seed: int) -> Case:
    """25 objects near the horizon, with a pixel of noise. A camera at `azimuth` degrees sees 5 to 7."""
    random = np.random.default_rng(seed)
    seen = random.integers(5, 8)
    turn = np.radians(np.r_[random.uniform(-29, 29, seen), random.uniform(31, 329, 25 - seen)])
    down = random.uniform(-0.12, 0.02, 25)
    focal = IMAGE[0] / 2 / np.tan(np.radians(FIELD_OF_VIEW / 2))
    query = focal * np.c_[np.tan(turn), down / np.cos(turn)][:seen] + np.divide(IMAGE, 2)
    panorama = np.c_[turn + np.radians(azimuth), down] * PANORAMA[0] / (2 * np.pi) + (0, PANORAMA[1] / 2)
    order = random.permutation(25)
    noisy = (panorama + random.normal(0, 1, (25, 2))) % PANORAMA
    return Case(query + random.normal(0, 1, (seen, 2)), noisy[order], partners(range(seen), order), 1.0)
