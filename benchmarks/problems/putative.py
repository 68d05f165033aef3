"""Putative matches, of which some are right."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

import hopmatch as hm
from hopmatch.io.points import read_matches
from hopmatch.io.tables import read_table

Array = NDArray[Any]

_PATTERNS = {"plane": ["plane-*.csv"], "scene": ["scene-*.csv"], "space": ["lidar-*.csv", "room*.csv"]}
_MOST_DEGREES = 5.0
_HOMOGRAPHY = np.array([[0.6, 0.4, 30], [-0.3, 0.9, 200], [4e-4, 2e-4, 1]])


@dataclass(frozen=True, eq=False)
class Motion:
    """The true motion (4, 4) between two scans, their noise, and how far off a right answer's translation may be."""

    matrix: Array
    noise: float
    tolerance: float

    def score(self, matrix: Array | None) -> dict[str, float]:
        """Of an answer, which is None if nothing was found. The errors are those of right answers."""
        degrees = metres = np.inf
        if matrix is not None:
            cosine = (np.trace(hm.Transform(matrix).rotation.T @ self.matrix[:3, :3]) - 1) / 2
            degrees = np.degrees(np.arccos(cosine.clip(-1, 1)))
            metres = float(np.linalg.norm(matrix[:3, 3] - self.matrix[:3, 3]))
        is_right = bool(degrees < _MOST_DEGREES and metres < self.tolerance)
        return {
            "right %": 100.0 * is_right,
            "wrong %": 100.0 * (matrix is not None and not is_right),
            "degrees": degrees if is_right else np.nan,
            "metres": metres if is_right else np.nan,
        }


@dataclass(frozen=True, eq=False)
class Case:
    """Matches (N, D) of the kind "plane", "scene" or "space", which of them are right, and in space their motion."""

    name: str
    kind: str
    first: Array
    second: Array
    is_right: Array
    motion: Motion | None = None

    def f1(self, inliers: Array) -> float:
        return float(2 * (inliers & self.is_right).sum() / (inliers.sum() + self.is_right.sum()))


def public(folder: Path | None, kind: str) -> Iterator[Case]:
    """The tables of one kind below `folder`. Their last column says what is right; NAME-motion.txt is the motion."""
    for path in [path for pattern in _PATTERNS[kind] for path in sorted(folder.rglob(pattern))] if folder else []:
        motion = None
        if kind == "space":
            noise, tolerance = (0.3, 0.6) if path.match("lidar-*") else (0.05, 0.15)
            motion = Motion(np.loadtxt(path.with_name(f"{path.stem}-motion.txt")), noise, tolerance)
        first, second = np.hsplit(read_matches(path).values, 2)
        yield Case(path.stem, kind, first, second, read_table(path).values[:, -1] > 0, motion)


def generated(kind: str, count: int, share: float, seed: int) -> Case:
    """So many matches, of which a `share` is right. The others lead to the partner of another point."""
    random = np.random.default_rng(seed)
    motion = None
    if kind == "space":
        motion = Motion(rigid(random, 10), 0.3, 0.6)
        first = random.uniform(-1, 1, (count, 3)) * (50, 50, 3)
        second = hm.Transform(motion.matrix)(first) + random.normal(0, 0.1, first.shape)
    else:
        first = random.uniform(0, 700, (count, 2))
        parallax = (kind == "scene") * 40 * np.abs(first[:, :1] / 175 % 2 - 1) * (1, 0)  # Of a folded wall.
        second = hm.Transform(_HOMOGRAPHY)(first + parallax) + random.normal(0, 0.6, first.shape)
    is_right = random.permutation(count) < share * count
    second[~is_right] = np.roll(second[~is_right], 1, 0)
    return Case(f"{kind}, {count} matches, {share:.0%} right", kind, first, second, is_right, motion)


def rigid(random: np.random.Generator, shift: float) -> Array:
    """(4, 4) any rotation, and a translation with this deviation."""
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.random(rng=random).as_matrix()
    matrix[:3, 3] = random.normal(0, shift, 3)
    return matrix
