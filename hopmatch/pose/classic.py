"""Matching and pose together, by the posterior of S. Z. Li's book on Markov random fields. It is reconstructed.

With e a point's reprojection error, D the distance between two detections, and nu that between the projections of
their points, all in deviations of the noise:

    E = sum over points (v1 if NULL, else e^2 / 2) + sum over pairs (v2 if either is NULL, else -log Rice(D | nu))

and the prior's energy. The Rice density is 0 at D = 0, so no two points take one detection.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from hopmatch._arrays import Boundary
from hopmatch.energies.matching.energy import MatchingEnergy
from hopmatch.pose.hypotheses import Proposer
from hopmatch.pose.reading import GATE, Reader
from hopmatch.pose.result import PoseMatch
from hopmatch.pose.scene import Scene
from hopmatch.pose.search import LEAST_SEEN, triples_for
from hopmatch.solvers.base import Solver
from hopmatch.solvers.hopfield import Hopfield
from hopmatch.solvers.loop import Run, settle
from hopmatch.spatial.items import download

MOST_POINTS = 200

# The book's values could not be read. These are what a point, and a distance, cost at 4 and at 2.5 deviations.
NULL_POINT = GATE**2 / 2
NULL_PAIR = 2.5**2 / 2 + math.log(4 * math.pi) / 2

# It gives no optimiser either. Labels and pose alternate from the best triples, while the noise falls to its value.
_STARTS = 4
_WIDENINGS = 3, 2, 1, 1
_CANDIDATES = 3  # The nearest detections of each point.


class _Attempt(NamedTuple):
    start: Tensor  # (1, 3, 4)
    pose: Tensor  # (1, 3, 4)
    covariance: Tensor  # (1, 6, 6)
    run: Run  # The network that has settled under `pose`.


def match(scene: Scene, reader: Reader, solver: Solver | None, trace: bool) -> PoseMatch:
    """The pose of the lowest energy. Nothing is checked."""
    solver = solver or Hopfield(step=1)
    attempts = [_alternated(scene, start, solver, trace, reader.boundary) for start in _starts(scene)]
    if not attempts:
        return reader.nothing()
    energies = torch.cat([_total(scene, attempt.pose, attempt.run) for attempt in attempts])
    start, pose, covariance, run = attempts[int(energies.argmin())]

    labels = run.state[0]
    graded = run.network.graded()[0].gather(1, labels[:, None].clamp(min=0).long())[:, 0]
    outputs = (graded * (labels >= 0)).float()
    first, last, spread, state, confidence = download(start[0], pose[0], covariance[0], labels, outputs)
    if (state >= 0).sum() < 3:
        return reader.nothing(run=run)
    best = reader.pose(scene, last, state, math.nan)
    return PoseMatch(
        **vars(best),
        verdict="not checked",
        candidates=(best,),
        covariance=reader.give(scene.restated_covariance(last, spread)),
        start=reader.give(scene.restated(first)),
        confidence=reader.give(confidence),
        noise=reader.noise or math.nan,
        _run=run,
    )


def energy(projected: Tensor, image: Tensor, boundary: Boundary | None = None) -> MatchingEnergy:
    """E of the labels, less its value where all are NULL. The points (n, 2) and (m, 2) are in deviations.

    It gives its results as tensors, or in the form of the `boundary`.
    """
    error = (projected[:, None] - image).square().sum(2).nan_to_num_(math.inf, math.inf) / 2
    least, columns = error.topk(_CANDIDATES, largest=False)
    row, slot = (least < NULL_POINT).nonzero().T
    column = columns[row, slot]
    unary = torch.full_like(error, math.inf)
    unary[row, column] = least[row, slot] - NULL_POINT
    one, two = torch.triu_indices(len(row), len(row), 1, device=row.device)
    distance = (image[column[one]] - image[column[two]]).norm(dim=1)
    expected = (projected[row[one]] - projected[row[two]]).norm(dim=1)
    pairs = torch.stack([row[one], column[one], row[two], column[two]], 1)
    costs = _rice(distance, expected) - NULL_PAIR
    given = unary if boundary is None else boundary.give(unary)
    return MatchingEnergy.from_pairs(given, pairs, costs, row_null=0.0, device=unary.device)


def _rice(distance: Tensor, expected: Tensor) -> Tensor:
    """Minus the log density of a distance between two points with noise of 1. The step has a variance of 2."""
    density = distance / 2 * torch.special.i0e(distance * expected / 2)
    return (distance - expected).square() / 4 - density.clamp(min=1e-30).log()


def _starts(scene: Scene) -> list[Tensor]:
    """Each is (1, 3, 4)."""
    starts = [scene.prior.pose[None]] if scene.prior else []
    proposer = Proposer(scene)
    if proposer.is_able:
        starts.extend(proposer.poses(math.ceil(triples_for(LEAST_SEEN, proposer)))[:_STARTS, None])
    return starts


def _alternated(scene: Scene, start: Tensor, solver: Solver, trace: bool, boundary: Boundary) -> _Attempt:
    """Label and fit by turns. Only the last network can reach the caller."""
    pose = start
    for widening in _WIDENINGS:
        state = _labelled(scene, pose, widening, solver).state[0]
        pose, covariance = _fitted(scene, pose, state)
    return _Attempt(start, pose, covariance, _labelled(scene, pose, 1, solver, trace, boundary))


def _labelled(
    scene: Scene, pose: Tensor, widening: float, solver: Solver, trace: bool = False, boundary: Boundary | None = None
) -> Run:
    noise = scene.camera.noise * widening
    all_null = torch.full((1, len(scene.model)), -1, dtype=torch.int32, device=pose.device)
    of_labels = energy(scene.project(pose)[0] / noise, scene.image / noise, boundary)
    return settle(of_labels, all_null, solver, trace=trace)


def _fitted(scene: Scene, pose: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
    """A Gauss-Newton step on E, in which the Rice term is taken as (D - nu)^2 / 4."""
    is_paired = state >= 0
    projected, of_points = (part[0] for part in scene.camera.linearised(pose, scene.model[is_paired]))
    target = scene.image[state[is_paired]]
    one, two = torch.triu_indices(len(target), len(target), 1, device=target.device)
    step = projected[one] - projected[two]
    expected = step.norm(dim=1)
    direction = (step / expected[:, None]).nan_to_num_(0)
    of_pairs = (direction[..., None] * (of_points[one] - of_points[two])).sum(1)
    of_distances = (target[one] - target[two]).norm(dim=1) - expected
    jacobian = torch.cat([of_points.flatten(0, 1), of_pairs * 0.5**0.5]) / scene.camera.noise
    residual = torch.cat([(target - projected).flatten(), of_distances * 0.5**0.5]) / scene.camera.noise
    return scene.camera.stepped(pose, (jacobian.T @ jacobian)[None], (jacobian.T @ residual)[None, :, None])


def _total(scene: Scene, pose: Tensor, run: Run) -> Tensor:
    return run.energy.evaluate(run.state) + (scene.prior.energy(pose) if scene.prior else 0)
