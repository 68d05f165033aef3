"""Two overlapping clouds, each in the frame of its sensor."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import KDTree

import hopmatch as hm
from benchmarks.problems import fpfh, putative

Array = NDArray[Any]

_VOXEL = 0.3  # Metres, of the generated terrain.
_OVERLAP = 0.6


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    first: Array
    second: Array
    voxel: float
    motion: putative.Motion
    descriptors: tuple[Array, Array]

    @staticmethod
    def of(name: str, first: Array, second: Array, voxel: float, motion: putative.Motion) -> "Case":
        return Case(name, first, second, voxel, motion, (fpfh.describe(first, voxel), fpfh.describe(second, voxel)))


def public(folder: Path | None) -> Iterator[Case]:
    """The points that occur on each side of the putative matches. They are a thin sample of the scans."""
    for case in putative.public(folder, "space"):
        assert case.motion is not None
        first, second = np.unique(case.first, axis=0), np.unique(case.second, axis=0)
        spacing = float(np.median(KDTree(second).query(second, 2)[0][:, 1]))
        yield Case.of(case.name, first, second, max(spacing, case.motion.noise), case.motion)


def terrain(count: int, seed: int) -> Case:
    """Rough ground, of which each scan has `count` points of its own, one to a cell, and shares 60% with the other."""
    random = np.random.default_rng(seed)
    side = int(np.ceil(np.sqrt(count)))
    shape = 2 * side, 2 * side
    heights = sum(0.7 * blur**2 * ndimage.gaussian_filter(random.normal(size=shape), blur) for blur in (3, 8))

    def scan(start: float) -> tuple[Array, Array]:
        """Its points, and the motion from the ground's frame to the sensor's."""
        cells = np.array(np.divmod(np.arange(count), side)) + random.uniform(0.2, 0.8, (2, count))
        cells[0] += start
        ground = _VOXEL * np.c_[cells.T, random.normal(ndimage.map_coordinates(heights, cells), 0.05)]
        pose = putative.rigid(random, 0)
        pose[:3, 3] = -pose[:3, :3] @ (ground.mean(0) + np.array([0, 0, side * _VOXEL]))
        return hm.Transform(pose)(random.permutation(ground)), pose

    first, first_pose = scan(0)
    second, second_pose = scan((1 - _OVERLAP) * side)
    motion = putative.Motion(second_pose @ np.linalg.inv(first_pose), _VOXEL, 2 * _VOXEL)
    return Case.of(f"{count} points", first, second, _VOXEL, motion)
