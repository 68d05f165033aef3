"""Sets of points."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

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
    random, shared = np.random.default_rng(seed), round(count * (1 - outliers))
    side = 700 * (count / 200) ** (1 / axes) / (axes - 1) ** 1.5
    centres = random.uniform(0, side, (max(3, count // 50), axes))
    points = random.choice(centres, 2 * count - shared) + random.normal(0, 45 / (axes - 1), (2 * count - shared, axes))
    first, second = random.permutation(count), random.permutation(count) + count - shared
    rotation = Rotation.random(rng=random) if axes == 3 else Rotation.from_euler("z", random.uniform(0, 2 * np.pi))
    linear = rotation.as_matrix()[:axes, :axes] * (np.exp(random.uniform(-1, 1)) if scaled else 1)
    observed = points[second] + random.normal(0, noise, (count, axes))
    return Case(points[first] @ linear + random.normal(0, 500, axes), observed, partners(first, second), noise)
