"""Scenes for pose without correspondences."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

import hopmatch as hm
from hopmatch.scores import partners


@dataclass(frozen=True, eq=False)
class Case:
    model: NDArray[Any]
    image: NDArray[Any]
    intrinsics: NDArray[Any]
    rotation: NDArray[Any]
    translation: NDArray[Any]
    truth: NDArray[Any]

    def degrees_off(self, rotation: Any) -> float:
        return float(np.degrees(np.arccos(np.clip((np.trace(rotation.T @ self.rotation) - 1) / 2, -1, 1))))

    def pixels(self) -> NDArray[Any]:
        """Where the true pose shows the model."""
        seen = (self.model @ self.rotation.T + self.translation) @ self.intrinsics.T
        return np.asarray(seen[:, :2] / seen[:, 2:])

    def prior(self, seed: int, degrees: float, distance: float) -> hm.PosePrior:
        """One that is off by as much as it says."""
        turn, shift = np.random.default_rng([seed, 1]).normal(size=(2, 3))
        rotation = Rotation.from_rotvec(degrees * turn, degrees=True).as_matrix() @ self.rotation
        return hm.PosePrior(rotation, self.translation + distance * shift, degrees, distance)


def partly_seen(count: int, seen: int, clutter: int, seed: int) -> Case:
    """A cloud of which so many points are seen, among so many other detections."""
    case = generated(count, seed)
    random = np.random.default_rng([seed, 2])
    pixels = case.pixels()
    others = random.uniform(pixels.min(0), pixels.max(0), (clutter, 2))
    order = random.permutation(seen + clutter)
    image = np.r_[pixels[:seen] + random.normal(0, 1, (seen, 2)), others][order]
    return replace(case, image=image, truth=partners(range(count), np.r_[:seen, np.full(clutter, -1)][order]))


def unrelated_lattices(seed: int) -> Case:
    """A flat model and detections that are both random parts of an 8 x 8 lattice. No pose is true."""
    random = np.random.default_rng(seed)
    lattice = np.array(list(itertools.product(range(8), repeat=2)))
    model = np.c_[random.permutation(lattice)[:25] / 4, np.zeros(25)]
    image = 400 + 70 * random.permutation(lattice)[:35] + random.normal(0, 0.5, (35, 2))
    return replace(generated(25, seed), model=model, image=image, truth=np.full(25, -1))


def generated(count: int, seed: int, focal: float = 1200, flat: bool = False, clutter: float = 0.4) -> Case:
    """A cloud, or a plane that is tilted by 35 degrees or more, which fills about half of a 1920 x 1080 image."""
    random = np.random.default_rng(seed)
    model = random.uniform(-1, 1, (count, 3)) * (1, 1, not flat)
    angles = random.uniform([0, 35, 0], [360, 60 if flat else 180, 360])
    rotation = Rotation.from_euler("zxz", angles, degrees=True).as_matrix()
    shift = np.r_[random.normal(0, 0.3, 2), focal / 330]
    intrinsics = np.array([[focal, 0, 960], [0, focal, 540], [0, 0, 1]])
    seen = (model @ rotation.T + shift) @ intrinsics.T
    return cluttered(
        model, seen[:, :2] / seen[:, 2:] + random.normal(0, 1, (count, 2)), intrinsics, rotation, shift, random, clutter
    )


def cluttered(
    model: Any, pixels: Any, intrinsics: Any, rotation: Any, shift: Any, random: np.random.Generator, share: float = 0.4
) -> Case:
    """Hides a fifth of the points, and adds clutter among them until it is `share` of the detections."""
    shown = random.permutation(len(model))[: round(0.8 * len(model))]
    clutter = random.uniform(pixels.min(0), pixels.max(0), (round(len(shown) * share / (1 - share)), 2))
    order = random.permutation(len(shown) + len(clutter))
    truth = partners(range(len(model)), np.r_[shown, np.full(len(clutter), -1)][order])
    return Case(model, np.r_[pixels[shown], clutter][order], intrinsics, rotation, shift, truth)


def public(folder: Path, each: int) -> Iterator[tuple[str, list[Case]]]:
    """For each shot below `folder`, frames spread over it. A frame's model is the points that it shows."""
    random = np.random.default_rng(0)
    for path in sorted(folder.rglob("detections.csv")):
        seen, points, poses = (
            np.loadtxt(path.with_name(f"{name}.csv"), delimiter=",", skiprows=1)
            for name in ("detections", "points", "poses")
        )
        intrinsics = np.loadtxt(path.with_name("intrinsics.txt"))
        cases = []
        for pose in poses[np.linspace(0, len(poses) - 1, each).astype(int)]:
            in_frame = seen[seen[:, 0] == pose[0]]
            model = points[partners(in_frame[:, 1], points[:, 0]), 1:]
            cases.append(cluttered(model, in_frame[:, 2:], intrinsics, pose[1:10].reshape(3, 3), pose[10:], random))
        yield path.parent.name, cases
