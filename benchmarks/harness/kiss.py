"""KISS-Matcher, with its own defaults for a voxel size."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.harness.model import Call


def registration(method: str, first: NDArray[Any], second: NDArray[Any], voxel: float) -> Call:
    """A call of "prune_and_solve" on matches or of "estimate" on clouds. It gives (4, 4), or None if not valid."""
    from kiss_matcher import KISSMatcher, KISSMatcherConfig

    rows = [list(points.astype(np.float32)) for points in (first, second)]

    def call(seed: int) -> NDArray[Any] | None:
        solution = getattr(KISSMatcher(KISSMatcherConfig(voxel)), method)(*rows)
        return np.r_[np.c_[solution.rotation, solution.translation], [(0, 0, 0, 1)]] if solution.valid else None

    return call
