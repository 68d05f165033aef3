"""The vertex network of Zhang (1996). Its features and thresholds are reconstructed."""

import math

import numpy as np
import torch
from numpy.typing import NDArray

from hopmatch._arrays import Boundary, Device, Floats
from hopmatch._calls import public
from hopmatch.energies.matching.compatibility import Comparison, CompatibilityEnergy
from hopmatch.solvers.base import Solver
from hopmatch.solvers.hopfield import Hopfield
from hopmatch.solvers.loop import settle
from hopmatch.spatial.match import Candidate
from hopmatch.surfaces.regions import Regions
from hopmatch.surfaces.vertices import VertexMatch, corners_of, turns_of, winding_of

# None was published, and none is tuned. Each is about what a corner does when it moves by a tenth of its sides.
_ANGLE_THRESHOLD = math.radians(15)
_SHAPE_THRESHOLD = 0.05  # Of the arriving side's share of both sides.
_DISTANCE_THRESHOLD = 0.05  # A share of the model polygon's longest distance.


@public
def match_vertices(
    scene: Regions, model: Regions, match: Candidate, *, solver: Solver | None = None, device: Device = None
) -> list[VertexMatch]:
    """Pair the corners of each pair of `match` by a cyclic shift. Where their counts differ, none is paired."""
    boundary = Boundary.of(device=device, work=0)
    matches = []
    for row, column in enumerate(match.assignment.tolist()):
        if column >= 0:
            corners = corners_of(scene, row)
            matches.append(VertexMatch(row, column, corners, corners_of(model, column), np.full(len(corners), -1)))
    comparable = [pair for pair in matches if len(pair.scene_vertices) == len(pair.model_vertices)]
    if not comparable:
        return matches

    comparisons = [_compare(pair.scene_vertices, pair.model_vertices, boundary) for pair in comparable]
    run = settle(CompatibilityEnergy.of(comparisons, boundary), None, solver or Hopfield(step=1))
    for pair, active in zip(comparable, run.state.numpy(force=True), strict=True):
        count = len(pair.assignment)
        shift = best_shift(active[:count, :count])
        if shift is not None:
            pair.assignment[_wound(pair.scene_vertices)] = np.roll(_wound(pair.model_vertices), -shift)
    return matches


def best_shift(active: NDArray[np.int64]) -> int | None:
    """The least s for which most of the neurons (i, i + s) of (K, K) are on, around the ring. None if none is."""
    rows, columns = active.nonzero()
    return int(np.bincount((columns - rows) % len(active)).argmax()) if len(rows) else None


def _wound(ring: Floats) -> NDArray[np.int64]:
    """(K,) the order of the corners in which the ring's area is positive."""
    return np.arange(len(ring))[:: -1 if winding_of(ring) < 0 else 1]


def _compare(first: Floats, second: Floats, boundary: Boundary) -> Comparison:
    """Two corners are alike if their angles and their local shapes agree."""
    first, second = first[_wound(first)], second[_wound(second)]
    same_angle = np.abs(turns_of(first)[:, None] - turns_of(second)) < _ANGLE_THRESHOLD
    same_shape = np.abs(_local_shapes(first)[:, None] - _local_shapes(second)) < _SHAPE_THRESHOLD
    rows, columns = (np.linalg.norm(ring[:, None] - ring, axis=2) for ring in (first, second))
    alike = np.where(same_angle & same_shape, 1.0, -1.0)
    parts = alike, rows / rows.max(), columns / columns.max(), _DISTANCE_THRESHOLD
    return Comparison(*(torch.as_tensor(part, dtype=torch.float64, device=boundary.device) for part in parts))


def _local_shapes(ring: Floats) -> Floats:
    """(K,) the side that arrives at each corner, as a share of both that meet there."""
    arriving = np.linalg.norm(ring - np.roll(ring, 1, axis=0), axis=1)
    return arriving / (arriving + np.roll(arriving, -1)).clip(min=np.finfo(float).tiny)
