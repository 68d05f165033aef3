"""Pairs the corners of regions that are already paired."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hopmatch._arrays import Device, Floats
from hopmatch._calls import public
from hopmatch.energies.graphs import Graph
from hopmatch.energies.matching import MatchingEnergy
from hopmatch.solvers.hopfield import Hopfield
from hopmatch.solvers.loop import minimize
from hopmatch.spatial.match import Candidate
from hopmatch.surfaces.regions import Regions

_MOST_VERTICES = 64  # Longer outlines are simplified.
_PLACE, _TURN, _SIDE = 0.2, 1.0, 0.25  # Tolerances: in widths of the region, in radians, and in widths again.


@dataclass(frozen=True, eq=False)
class VertexMatch:
    """The corners of one pair of regions, as NumPy arrays, each in its own order and coordinates."""

    scene: int  # The regions' places.
    model: int
    scene_vertices: Floats  # (K, 2)
    model_vertices: Floats  # (L, 2)
    assignment: NDArray[np.int64]  # (K,) each scene vertex's place among the model's, or -1

    @property
    def pairs(self) -> Floats:
        """(P, 2, 2) the coordinates of each paired scene vertex and of its partner."""
        paired = self.assignment >= 0
        return np.stack([self.scene_vertices[paired], self.model_vertices[self.assignment[paired]]], 1)


@public
def match_vertices(scene: Regions, model: Regions, match: Candidate, *, device: Device = None) -> list[VertexMatch]:
    """Pair the corners of the outer outlines of each pair of `match`, whatever their counts and windings.

    A second network compares the corners' places and angles, and rewards sides that agree. Outlines from label images
    are first reduced to their corners.
    """
    pairs = [(i, k) for i, k in enumerate(match.assignment.tolist()) if k >= 0]
    if not pairs:
        return []
    corners, linear = [(_corners(scene, i), _corners(model, k)) for i, k in pairs], np.asarray(match.transform)[:2, :2]
    n, m = (max(len(both[side]) for both in corners) for side in (0, 1))
    unary = np.full((len(pairs), n, m), np.inf)
    sides = np.full((len(pairs), n, n, 2), np.nan), np.full((len(pairs), m, m, 2), np.nan)
    for at, ((i, k), (own, other)) in enumerate(zip(pairs, corners, strict=True)):
        width = model.areas[k] ** 0.5
        own, other = (own - scene.centroids[i]) @ linear.T / width, (other - model.centroids[k]) / width
        turns = [_describe(ring, graph[at]) for ring, graph in zip((own, other), sides, strict=True)]
        place = np.square(own[:, None] - other).sum(-1) / _PLACE**2
        unary[at, : len(own), : len(other)] = place + np.square((turns[0][:, None] - turns[1]) / _TURN) - 2
    energy = MatchingEnergy.from_graphs(*map(Graph, sides), width=_SIDE, unary=unary, row_null=0.0, device=device)
    states = minimize(energy, Hopfield(step=1)).state
    return [
        VertexMatch(*pair, *both, state[: len(both[0])])
        for pair, both, state in zip(pairs, corners, states, strict=True)
    ]


def _corners(regions: Regions, place: int) -> Floats:
    from skimage.measure import approximate_polygon

    ring = outline = regions.outer(place)
    tolerance = 0.02 * regions.areas[place] ** 0.5
    tolerance, must = (max(tolerance, 1.2), True) if regions.in_image else (tolerance / 8, False)
    while must or len(ring) > _MOST_VERTICES:
        # The simplification keeps its first point, so that must be a corner: the one farthest from the centre.
        rolled = np.roll(outline, -np.square(outline - regions.centroids[place]).sum(1).argmax(), 0)
        ring, tolerance, must = approximate_polygon(np.r_[rolled, rolled[:1]], tolerance)[:-1], tolerance * 1.5, False
    return ring if len(ring) > 2 else outline[:: len(outline) // _MOST_VERTICES + 1]


def _describe(ring: Floats, sides: Any) -> Floats:
    """Write each side into the graph `sides`, in both directions, and return the outward turn at each corner."""
    at, points = np.arange(len(ring)), ring[:, 0] + 1j * ring[:, 1]
    sides[at, at - 1], sides[at - 1, at] = ring[at - 1] - ring, ring - ring[at - 1]
    arriving = points - points[at - 1]
    return np.angle(np.roll(arriving, -1) * arriving.conj()) * np.sign((points[at - 1].conj() * points).imag.sum())
