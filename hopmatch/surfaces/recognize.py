"""Finds which of many stored views a scene shows."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch

from hopmatch._arrays import Array, Boundary, Device
from hopmatch._calls import public
from hopmatch.geometry.alignment import Alignments
from hopmatch.geometry.match import Match, read_match
from hopmatch.geometry.transform import Transform
from hopmatch.surfaces.alignment import align
from hopmatch.surfaces.match import MOST_REGIONS, SOLVER, boundary_for
from hopmatch.surfaces.regions import Regions
from hopmatch.surfaces.vertices import VertexMatch, match_vertices

_NEURONS_AT_ONCE = 2**21
_LEAST_EVIDENCE = 1.5  # Powers of ten. Similar objects agree far more often than regions laid down at random.
_LEAST_COVERAGE = 0.6
_LEAST_COVERAGE_IF_AMBIGUOUS = 0.8  # A symmetric view fits well in several ways, and a mere look-alike poorly.
_LEAST_COVERAGE_BY_LAYOUT = 0.92  # Where the regions' sizes disagree, as between two plans on one grid of rooms.


@dataclass(frozen=True, eq=False)
class ViewMatch:
    """How well one stored view explains the scene."""

    index: int  # The view's place among those given.
    evidence: float  # Luck gives so good a match with any of the views once in 10**evidence scenes.
    similarity: float
    coverage: float  # The share of the smaller side's regions that are paired, less for pairs that fit badly.
    _source: tuple[Regions, Regions, Alignments, int, Boundary] = field(repr=False)

    @cached_property
    def match(self) -> Match:
        """As `match_surfaces` gives it."""
        _, view, found, which, boundary = self._source
        return read_match(found, which, len(view), boundary)

    @property
    def assignment(self) -> Array:
        return self.match.assignment

    @property
    def transform(self) -> Transform:
        return self.match.transform

    @cached_property
    def vertices(self) -> list[VertexMatch]:
        """The corners of each pair of regions, paired."""
        return match_vertices(*self._source[:2], self.match, device=self._source[4].device)


@dataclass(frozen=True, eq=False)
class Recognition(Sequence[ViewMatch]):
    """Every view, the best first."""

    ranking: tuple[ViewMatch, ...]
    found: bool  # Whether the first explains the scene. Views that are equal by symmetry tie, and any may be first.

    def __getitem__(self, place: Any) -> Any:
        return self.ranking[place]

    def __len__(self) -> int:
        return len(self.ranking)


@public
def recognize(scene: Regions, views: Iterable[Regions], *, device: Device = None) -> Recognition:
    """Match a scene with all stored views at once, at any scale and rotation, and rank them.

    Args:
        scene: The regions that were observed.
        views: The regions of each stored view.
        device: Where to compute.
    """
    stored: list[Regions] = [views] if isinstance(views, Regions) else list(views)
    if not stored:
        raise ValueError("There are no `views`. Give a list of Regions, one for each stored view.")
    boundary = boundary_for(
        {"scene": scene} | {f"views[{at}]": view for at, view in enumerate(stored)}, MOST_REGIONS, device
    )
    ranking = []
    for batch in _batches(len(scene), stored):
        found = align(
            scene, [stored[at] for at in batch], [False] * len(batch), SOLVER, boundary.device, False, replicas=2
        )
        best = found.support.argmax(1, keepdim=True)
        facts = torch.cat([found.false_alarms.gather(1, best), found.similarity.gather(1, best)], 1).tolist()
        for which, (at, (alarms, similarity)) in enumerate(zip(batch, facts, strict=True)):
            evidence, sizes = -(alarms + math.log(len(stored))) / math.log(10), (len(scene), len(stored[at]))
            coverage, source = similarity * sum(sizes) / (2 * min(sizes)), (scene, stored[at], found, which, boundary)
            ranking.append(ViewMatch(at, evidence, min(similarity, 1), min(coverage, 1), source))
    ranking.sort(key=lambda view: (-view.evidence - view.similarity, view.index))
    first = ranking[0]
    _, _, found, which, _ = first._source
    least = _LEAST_COVERAGE_IF_AMBIGUOUS if first.match.verdict == "ambiguous" else _LEAST_COVERAGE
    if found.fits_by_layout_only(which):
        least = _LEAST_COVERAGE_BY_LAYOUT
    return Recognition(tuple(ranking), first.evidence > _LEAST_EVIDENCE and first.coverage > least)


def _batches(rows: int, views: list[Regions]) -> Iterator[list[int]]:
    """The views by rising size, as many at a time as fit once they are padded to the largest."""
    batch: list[int] = []
    for at in sorted(range(len(views)), key=lambda at: len(views[at])):
        if batch and (len(batch) + 1) * (rows + 30) * len(views[at]) * 4 > _NEURONS_AT_ONCE:
            yield batch
            batch = []
        batch.append(at)
    yield batch
