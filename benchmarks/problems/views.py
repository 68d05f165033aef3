"""Rendered views of convex polyhedra. A view is the list of its visible faces' outlines."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import ConvexHull, HalfspaceIntersection
from scipy.spatial.transform import Rotation

from benchmarks.problems.regions import Random, similarity

Faces = list[NDArray[Any]]


def polyhedron(random: Random, planes: int = 26) -> Faces:
    """A stretched ball, cut by random planes. Each face's corners run anticlockwise as seen from outside."""
    normals = np.r_[np.eye(3), -np.eye(3), random.normal(size=(planes - 6, 3))]
    normals = normals / np.linalg.norm(normals, axis=1, keepdims=True)
    offsets = random.uniform(0.9, 1.1, planes)
    corners = HalfspaceIntersection(np.c_[normals, -offsets], np.zeros(3)).intersections
    faces = []
    stretch = random.uniform(0.7, 1.3, 3)
    for normal, offset in zip(normals, offsets, strict=True):
        in_plane = corners[abs(corners @ normal - offset) < 1e-9]
        if len(in_plane) > 2:
            along = (in_plane[0] - in_plane.mean(0)) / np.linalg.norm(in_plane[0] - in_plane.mean(0))
            faces.append(in_plane[ConvexHull(in_plane @ np.c_[along, np.cross(normal, along)]).vertices] * stretch)
    return faces


def render(faces: Faces, rotation: Rotation) -> Faces:
    """In perspective from ten radii away, without the faces that are hidden or slivers."""
    turned = (rotation.apply(face) for face in faces)
    flat = [face[:, :2] / (1 - face[:, 2:] / 10) for face in turned]
    return [
        ring
        for ring in flat
        if np.sum(ring[:, 0] * np.roll(ring[:, 1], -1) - ring[:, 1] * np.roll(ring[:, 0], -1)) > 0.03
    ]


def library(objects: int, each: int, random: Random) -> list[tuple[Faces, Rotation]]:
    """Poses of several objects, at least 20 degrees apart and each showing eight faces or more."""
    poses = []
    for _ in range(objects):
        faces = polyhedron(random)
        directions = np.empty((0, 3))
        for rotation in Rotation.random(40 * each, rng=random):
            direction = rotation.inv().apply([0, 0, 1])
            if (
                len(directions) < each
                and (directions @ direction < np.cos(np.radians(20))).all()
                and len(render(faces, rotation)) >= 8
            ):
                directions = np.r_[directions, [direction]]
                poses.append((faces, rotation))
    return poses


def scene(pose: tuple[Faces, Rotation], random: Random, degrees: float = 2.0) -> Faces:
    """A view from a little off the pose, turned and scaled, with a fifth of its faces missing and noisy corners."""
    tilt = random.normal(size=2)
    rings = render(pose[0], Rotation.from_rotvec([*tilt / np.hypot(*tilt) * degrees, 0], degrees=True) * pose[1])
    move = similarity(random)
    return [
        move(rings[at] + random.normal(0, 0.004, rings[at].shape))
        for at in random.permutation(len(rings))[: round(0.8 * len(rings))]
    ]
