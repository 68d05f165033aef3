"""Finds which of many stored views a scene shows."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch

from hopmatch._arrays import Array, Device
from hopmatch._calls import public
from hopmatch.solvers.base import Solver
from hopmatch.spatial.batches import paired_lists
from hopmatch.spatial.motions import MotionName
from hopmatch.spatial.search import Options
from hopmatch.spatial.transform import Transform
from hopmatch.spatial.verdict import LEAST_EVIDENCE
from hopmatch.surfaces.match import MOST_REGIONS, boundary_for, match_pairs
from hopmatch.surfaces.regions import Regions
from hopmatch.surfaces.result import SurfaceMatch
from hopmatch.surfaces.vertices import VertexMatch, match_vertices

# Objects of one kind agree far more than scattered regions do: a car on a turntable reached an evidence of 5.5 against
# other cars, but covered under half of them. So this much is needed from a view that covers most, and from another.
_MOST, _IF_MOST, _IF_PART = 0.55, 2.0, 7.0
_WHOLE = 0.95  # The least coverage of a view that fits in several ways. Unrelated floor plans reach 0.88.
_SAME_AREA = 0.05  # Its regions' areas agree within this share. Those of unrelated plans on one grid differ by 0.15.


@dataclass(frozen=True, eq=False)
class ViewMatch:
    """How well one stored view explains the scene.

    Attributes:
        index: The view's place among those given.
        evidence: The odds against scattered regions fitting any of the views as well, in powers of ten.
        similarity: As in a Match.
        coverage: The share of the smaller side's regions that are paired, less for pairs that fit badly.
        match: As `match_surfaces` gives it.
    """

    index: int
    evidence: float
    similarity: float
    coverage: float
    match: SurfaceMatch = field(repr=False)
    _device: torch.device = field(repr=False)

    @property
    def assignment(self) -> Array:
        return self.match.assignment

    @property
    def transform(self) -> Transform:
        return self.match.transform

    @cached_property
    def vertices(self) -> list[VertexMatch]:
        """The corners of each pair of regions, paired."""
        return match_vertices(*self.match._regions, self.match, device=self._device)


@dataclass(frozen=True, eq=False)
class Recognition(Sequence[ViewMatch]):
    """Every view, the best first.

    Attributes:
        ranking: The views, by their evidence. Those that are equal by symmetry tie, and any may be first.
        found: Whether the first explains the scene.
    """

    ranking: tuple[ViewMatch, ...]
    found: bool

    def __getitem__(self, place: Any) -> Any:
        return self.ranking[place]

    def __len__(self) -> int:
        return len(self.ranking)


@public
def recognize(
    scene: Regions,
    views: Iterable[Regions],
    *,
    motion: MotionName = "auto",
    prior: Any = None,
    allow_mirror: bool = False,
    solver: Solver | None = None,
    trace: bool = False,
    device: Device = None,
) -> Recognition:
    """Match a scene with all stored views at once, at any scale and rotation, and rank them.

    Args:
        scene: The regions that were observed.
        views: The regions of each stored view.
        motion: As in `match_surfaces`, like the next four.
        prior: A Transform or its matrix from the scene to every view, or a list with one or None for each.
        allow_mirror: Also accept a view's mirror image.
        solver: Replaces the dynamics of the networks.
        trace: Record each sweep in `.match.network.trace`.
        device: Where to compute.

    Returns:
        All views, the best first, and whether that one is `found`.
    """
    stored: list[Regions] = [views] if isinstance(views, Regions) else list(views)
    if not stored:
        raise ValueError("There are no `views`. Give a list of Regions, one for each stored view.")
    pairs = paired_lists(scene, stored, prior, lambda value: value is stored)
    boundary = boundary_for([pair[:2] for pair in pairs], ("scene", "views"), MOST_REGIONS, device)
    ranking: list[ViewMatch] = []
    searches = math.log10(len(stored))
    for outcome, at, match in match_pairs(pairs, Options.of(motion, 2, allow_mirror, solver, trace), boundary):
        coverage = min(1.0, float(outcome.fitness[at]) / min(map(len, match._regions)))
        similarity = min(1.0, float(outcome.similarity[at]))
        evidence = outcome.score(at) - searches
        ranking.append(ViewMatch(len(ranking), evidence, similarity, coverage, match, boundary.device))
    ranking.sort(key=lambda view: (-view.evidence - view.similarity, view.index))
    first = ranking[0]
    is_clear = first.match.found and first.evidence >= (_IF_MOST if first.coverage >= _MOST else _IF_PART)
    return Recognition(tuple(ranking), is_clear or _is_symmetric(first))


def _is_symmetric(view: ViewMatch) -> bool:
    """Whether a view that fits in several ways is the scene itself, and not a look-alike such as a plan on one grid."""
    if view.match.verdict != "ambiguous" or view.coverage < _WHOLE or view.evidence < LEAST_EVIDENCE:
        return False
    scene, model = view.match._regions
    columns = np.array(view.assignment.tolist())
    growth = np.log(model.areas[columns] / scene.areas)[columns >= 0]
    return bool(np.median(np.abs(growth - np.median(growth))) < _SAME_AREA)
