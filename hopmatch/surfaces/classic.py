"""Surface matching as Zhang (1996) published it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from hopmatch._arrays import Array, Boundary
from hopmatch.energies.matching.compatibility import Comparison, CompatibilityEnergy
from hopmatch.solvers.base import Solver
from hopmatch.solvers.hopfield import Hopfield
from hopmatch.solvers.loop import settle
from hopmatch.solvers.solution import Solution
from hopmatch.spatial.match import Candidate
from hopmatch.spatial.selection import best_similarity
from hopmatch.spatial.transform import Transform
from hopmatch.surfaces.regions import Regions
from hopmatch.surfaces.result import SurfaceMatch

MOST_REGIONS = 300
_AREA_THRESHOLD = 0.1  # A share of the model's median area.
_DISTANCE_THRESHOLD = 0.02  # A share of the model's longest distance.


def match(scene: Regions, model: Regions, boundary: Boundary, solver: Solver | None, trace: bool) -> SurfaceMatch:
    """Settle the published network. Nothing is checked."""
    network = CompatibilityEnergy.of([_compare(scene, model, boundary)], boundary, is_batch=False)
    return _settled(network, scene, [model], boundary, solver, trace)[0]


def match_views(
    scene: Regions, views: Sequence[Regions], boundary: Boundary, solver: Solver | None, trace: bool
) -> list[SurfaceMatch]:
    """`match` for all views in one array of neurons, which is the `network` of each."""
    network = CompatibilityEnergy.of([_compare(scene, view, boundary) for view in views], boundary)
    return _settled(network, scene, views, boundary, solver, trace)


def _settled(
    network: CompatibilityEnergy,
    scene: Regions,
    models: Sequence[Regions],
    boundary: Boundary,
    solver: Solver | None,
    trace: bool,
) -> list[SurfaceMatch]:
    run = settle(network, None, solver or Hopfield(step=1), trace=trace)
    solution = run.solution()
    matches = []
    for at, (model, active, first) in enumerate(zip(models, run.state, network.guess(), strict=True)):
        best = _candidate(scene, model, active, boundary)
        neurons = (at, slice(None), slice(len(model))) if network.batch_shape else (slice(None),)
        details = _Details(best, boundary.give(assignment(first)), solution, neurons, boundary)
        regions = scene, model
        result = SurfaceMatch(
            **vars(best), verdict="not checked", evidence=math.nan, _details=details, _regions=regions
        )
        matches.append(result)
    return matches


def _candidate(scene: Regions, model: Regions, active: Tensor, boundary: Boundary) -> Candidate:
    state = assignment(active)
    source, target = (boundary.take(regions.centroids, "centroids") for regions in (scene, model))
    matrix = best_similarity(source, target[None, state], (state[None] >= 0).double())[0]
    return Candidate(boundary.give(state), similarity(active), Transform(boundary.give(matrix)), "similarity")


@dataclass(frozen=True, eq=False)
class _Details:
    best: Candidate
    first_pairs: Array
    solution: Solution
    neurons: tuple[int | slice, ...]  # Where its own are in the solution.
    boundary: Boundary

    def confidence(self) -> Array:
        state = self.boundary.take(self.best.assignment, "assignment")
        outputs = self.boundary.take(self.solution.graded[self.neurons], "graded").float()
        return self.boundary.give(outputs.gather(1, state.clamp(min=0)[:, None])[:, 0] * (state >= 0))

    def candidates(self) -> tuple[Candidate, ...]:
        return (self.best,)

    def start(self) -> Array:
        return self.first_pairs

    def active(self) -> Array:
        return self.solution.state[self.neurons] > 0

    def network(self) -> Solution:
        return self.solution


def _compare(scene: Regions, model: Regions, boundary: Boundary) -> Comparison:
    """The scale is taken from the two longest distances, so it is wrong if an extreme region is missing."""
    centroids = (boundary.take(regions.centroids, "centroids") for regions in (scene, model))
    rows, columns = ((points[:, None] - points).norm(dim=-1) for points in centroids)
    areas, model_areas = (boundary.take(regions.areas, "areas") for regions in (scene, model))
    has_distances = rows.any() and columns.any()
    scale = columns.max() / rows.max() if has_distances else (model_areas.max() / areas.max()).sqrt()
    alike = (areas[:, None] * scale**2 - model_areas).abs() < _AREA_THRESHOLD * model_areas.median()
    return Comparison(2 * alike.double() - 1, rows * scale, columns, _DISTANCE_THRESHOLD * columns.max())


def similarity(active: Tensor) -> float:
    """A row or column with c active neurons scores 1 / c. The larger total is divided by the number of rows."""
    scores = (counts[counts > 0].double().reciprocal().sum() for counts in (active.sum(0), active.sum(1)))
    return float(max(scores)) / len(active)


def assignment(active: Tensor) -> Tensor:
    """The active neurons that are alone in their row and in their column."""
    alone = active * (active.sum(1, keepdim=True) == 1) * (active.sum(0) == 1)
    return torch.where(alone.any(1) > 0, alone.argmax(1), -1)
