"""Where a configuration was found."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from hopmatch._arrays import Array, Boundary
from hopmatch.geometry.rivals import is_rivalled
from hopmatch.geometry.transform import Transform
from hopmatch.points.metrics import distance_ratio_similarity, position_relation_similarity

MOST_ALARMS = math.log(1e-3)
_MOST_COMPARED = 60

Verdict = Literal["found", "ambiguous", "not beyond chance", "not checked"]


@dataclass(frozen=True, eq=False)
class Place:
    """One place where the query may lie."""

    assignment: Array  # (n,) int64: each query point's place in the reference, or -1. One-to-one.
    transform: Transform  # From the query to the reference. In a panorama, the similarity that fits the pairs best.
    evidence: float  # Luck gives so good a fit once in 10**evidence searches. NaN from the classic search.
    distance_ratio: float  # The two published measures, over the pairs.
    position_relation: float
    azimuth: float  # In a panorama: degrees from its left edge to the image's centre. Else NaN.


@dataclass(frozen=True, eq=False)
class Location(Place):
    """The best place. Where chance explains it, no point is paired and the transform is the identity."""

    verdict: Verdict
    candidates: tuple[Place, ...]  # The distinct places that were weighed, the best first.
    start: Array  # (n,) the pairs of the best starting point, before any network ran

    @property
    def found(self) -> bool:
        """Whether there is one clear place. The classic search has no test of chance, and trusts its best."""
        return self.verdict in ("found", "not checked")


def place(
    boundary: Boundary,
    query: Tensor,
    partners: Tensor,
    state: Tensor,
    matrix: Tensor,
    alarms: float,
    azimuth: float = math.nan,
) -> Place:
    """`partners` (n, 2) are the reference's points for `state`. At least three must be paired."""
    own, other = query[state >= 0][:_MOST_COMPARED], partners[state >= 0][:_MOST_COMPARED]
    measures = float(distance_ratio_similarity(own, other)), float(position_relation_similarity(own, other))
    return Place(
        boundary.give(state.clone()),
        Transform(boundary.give(matrix.clone())),
        -alarms / math.log(10),
        *measures,
        azimuth,
    )


def judged(boundary: Boundary, places: list[Place], start: Tensor) -> Location:
    """The verdict on places that are in order."""
    if not places or places[0].evidence < -MOST_ALARMS / math.log(10):
        nobody, identity = boundary.give(torch.full_like(start, -1)), Transform(boundary.give(torch.eye(3).double()))
        return Location(
            nobody, identity, 0.0, 0.0, 0.0, math.nan, "not beyond chance", tuple(places), boundary.give(start)
        )
    best = places[0]
    rivalled = len(places) > 1 and is_rivalled(*(-own.evidence * math.log(10) for own in places[:2]))
    verdict: Verdict = "not checked" if math.isnan(best.evidence) else "ambiguous" if rivalled else "found"
    return Location(**vars(best), verdict=verdict, candidates=tuple(places), start=boundary.give(start))
