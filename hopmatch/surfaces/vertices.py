"""Pairs the corners of regions that are already paired."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from hopmatch._arrays import Boundary, Device, Floats
from hopmatch._calls import public
from hopmatch.energies.matching.candidates import CandidateEnergy
from hopmatch.solvers.base import Solver
from hopmatch.solvers.hopfield import Hopfield
from hopmatch.solvers.loop import settle
from hopmatch.spatial.match import Candidate
from hopmatch.spatial.transform import Transform
from hopmatch.surfaces.regions import Regions, as_regions
from hopmatch_kernels.links import SLOTS, Links, Neurons

# The simplification of outlines. Rough choices.
_MOST_VERTICES = 64  # Longer outlines are simplified.
_TRACED_ERROR = 1.2  # Pixels. A traced outline's steps stay within this of a straight side.
_TRACED_SHARE = 0.02  # Of a region's width: how far a simplified outline may stray at first, if it was traced ...
_DRAWN_SHARE = 0.0025  # ... or is a polygon's.

# Chosen on rendered polyhedra with noisy, extra and missing corners. Lengths are in widths of the model's region.
_PLACE = 0.3  # At this distance ...
_TURN = 1.0  # ... or this difference of their angles in radians, two corners cost 1.
_REWARD = 2.0  # For a pair.
_SIDE = 0.2  # The noise of the links between neighbouring corners, which reward sides that agree.
_LINKS = Links(weight=4.0, toll=0.3, strain=0.0)


@dataclass(frozen=True, eq=False)
class VertexMatch:
    """The corners of one pair of regions, as NumPy arrays, each in its own order and coordinates.

    Attributes:
        scene: The place of the scene's region.
        model: That of the model's.
        scene_vertices: (K, 2) the corners of the first, as (x, y).
        model_vertices: (L, 2) those of the second.
        assignment: (K,) each scene vertex's place among the model's, or -1.
    """

    scene: int
    model: int
    scene_vertices: Floats
    model_vertices: Floats
    assignment: NDArray[np.int64]

    @property
    def pairs(self) -> Floats:
        """(P, 2, 2) the coordinates of each paired scene vertex and of its partner."""
        paired = self.assignment >= 0
        return np.stack([self.scene_vertices[paired], self.model_vertices[self.assignment[paired]]], 1)


@public
def match_vertices(
    scene: Regions, model: Regions, match: Candidate, *, solver: Solver | None = None, device: Device = None
) -> list[VertexMatch]:
    """Pair the corners of the outer outlines of each pair of `match`, whatever their counts and windings.

    A second network compares the corners' places and angles, and rewards sides that agree. Outlines from label images
    are first reduced to their corners.

    Args:
        scene: The regions that were matched.
        model: Those that they were matched with.
        match: The result, or one of its candidates, under any motion.
        solver: Replaces the dynamics of the network.
        device: Where to compute.

    Returns:
        An entry for each pair of regions, in the scene's order.

    Raises:
        ValueError: If `match` does not fit the numbers of these regions.

    Example:
        >>> import numpy as np
        >>> import hopmatch as hm
        >>> rings = [np.array([[0, 0], [4, 0], [0, 3]]), np.array([[5, 1], [9, 0], [8, 5], [6, 4]])]
        >>> scene = hm.Regions.from_polygons([2 * ring[::-1] for ring in rings])
        >>> model = hm.Regions.from_polygons(rings)
        >>> hm.match_vertices(scene, model, hm.match_surfaces(scene, model))[0].assignment.tolist()
        [2, 1, 0]
    """
    scene, model = as_regions(scene, "scene"), as_regions(model, "model")
    boundary = Boundary.of(device=device, work=0)
    assignment = np.array(match.assignment.tolist())
    if len(assignment) != len(scene) or assignment.max() >= len(model):
        raise ValueError("`match` is not one of these regions. Pass the `scene` and the `model` that were matched.")
    rows = np.flatnonzero(assignment >= 0)
    if not len(rows):
        return []

    pairs = list(zip(rows.tolist(), assignment[rows].tolist(), strict=True))
    corners = [(corners_of(scene, row), corners_of(model, column)) for row, column in pairs]
    linear_maps = _linear_maps(match.transform, scene.centroids[rows], scene.areas[rows] ** 0.5 / 2)
    sources, targets = [], []
    for (row, column), (in_scene, in_model), linear in zip(pairs, corners, linear_maps, strict=True):
        width = model.areas[column] ** 0.5
        sources.append((in_scene - scene.centroids[row]) @ linear.T / width)
        targets.append((in_model - model.centroids[column]) / width)

    energy = _energy(sources, targets, boundary.device)
    states = settle(energy, None, solver or Hopfield(step=1)).state.long().numpy(force=True)
    return [
        VertexMatch(*pair, in_scene, in_model, state[: len(in_scene)])
        for pair, (in_scene, in_model), state in zip(pairs, corners, states, strict=True)
    ]


def _linear_maps(transform: Transform, centres: Floats, reaches: Floats) -> Floats:
    """(P, 2, 2) what the transform does to offsets from each centre (P, 2), by differences over its reach (P,)."""
    steps = reaches[:, None, None] * np.eye(2)
    differences = transform(centres[:, None] + steps) - transform(centres[:, None] - steps)
    return differences.mT / (2 * reaches[:, None, None])


def _energy(sources: Sequence[Floats], targets: Sequence[Floats], device: torch.device) -> CandidateEnergy:
    """A network for each two rings, which lie on one another. A corner is linked to those before and after it."""
    shape = len(sources), max(map(len, sources))
    column = np.full((*shape, SLOTS), -1, np.int32)
    cost = np.full((*shape, SLOTS), np.inf, np.float32)
    neighbour = np.full((*shape, 2), -1, np.int32)
    source = np.zeros((*shape, 2), np.float32)
    target = np.zeros((len(targets), max(map(len, targets)), 2), np.float32)
    for at, (ring, other_ring) in enumerate(zip(sources, targets, strict=True)):
        places = np.square(ring[:, None] - other_ring).sum(2) / _PLACE**2
        angles = np.square((turns_of(ring)[:, None] - turns_of(other_ring)) / _TURN)
        costs = places + angles - _REWARD
        best = costs.argsort(1)[:, :SLOTS]
        count, slots = best.shape
        column[at, :count, :slots] = best
        cost[at, :count, :slots] = np.take_along_axis(costs, best, 1)
        neighbour[at, :count] = (np.arange(count)[:, None] + (-1, 1)) % count
        source[at, :count] = ring
        target[at, : len(other_ring)] = other_ring

    no_frames = np.empty((0, 0, 2, 2, SLOTS), np.float32)
    unit = np.ones(target.shape[:2], np.float32)
    noise = np.full(len(sources), _SIDE, np.float32)
    parts = column, cost, no_frames, source, neighbour, target, unit, noise
    return CandidateEnergy(Neurons(*(torch.from_numpy(part).to(device) for part in parts)), _LINKS, len(sources))


def corners_of(regions: Regions, place: int) -> Floats:
    """(K, 2) a polygon's own vertices, or those of a simplified outline if it is traced or long."""
    from skimage.measure import approximate_polygon

    outline = regions.outer(place)
    if not regions.in_image and len(outline) <= _MOST_VERTICES:
        return outline
    width = regions.areas[place] ** 0.5
    tolerance = max(_TRACED_SHARE * width, _TRACED_ERROR) if regions.in_image else _DRAWN_SHARE * width

    # The simplification keeps its first point, so that must be a corner: the one farthest from the centre.
    farthest = np.square(outline - regions.centroids[place]).sum(1).argmax()
    closed = np.concatenate([outline[farthest:], outline[: farthest + 1]])
    ring = approximate_polygon(closed, tolerance)[:-1]
    while len(ring) > _MOST_VERTICES:
        tolerance *= 1.5
        ring = approximate_polygon(closed, tolerance)[:-1]
    return ring if len(ring) > 2 else outline[:: len(outline) // _MOST_VERTICES + 1]


def turns_of(ring: Floats) -> Floats:
    """(K,) by how many radians the outline turns at each corner, positive where it is convex."""
    points = ring[:, 0] + 1j * ring[:, 1]
    arriving = points - np.roll(points, 1)
    return np.angle(np.roll(arriving, -1) * arriving.conj()) * winding_of(ring)


def winding_of(ring: Floats) -> float:
    """The sign of a ring's area, which is 1 if it runs from the x axis towards the y axis."""
    x, y = (ring - ring[0]).T
    return float(np.sign(np.roll(x, 1) @ y - np.roll(y, 1) @ x))
