"""Where a configuration was found."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, cast

import numpy as np
from numpy.typing import NDArray

from hopmatch._arrays import Array, Floats
from hopmatch._calls import public
from hopmatch.points.metrics import distance_ratio_similarity, position_relation_similarity
from hopmatch.solvers.solution import Solution
from hopmatch.spatial.kinds import ArrayKind
from hopmatch.spatial.outcome import Outcome
from hopmatch.spatial.transform import Transform
from hopmatch.spatial.verdict import Verdict

_MOST_COMPARED = 60  # Pairs, by the published measures, whose work grows with their cube.
_MOST_PLACES = 4
LEAST_PAIRS = 3


@dataclass(frozen=True, eq=False)
class Place(Generic[ArrayKind]):
    """One place where the query may lie.

    Attributes:
        assignment: (n,) int64: each query point's place in the reference, or -1. One-to-one.
        transform: From the query to the reference. In a panorama, the similarity that fits the pairs best.
        evidence: The estimated odds against chance, in powers of ten. NaN from the classic search.
        distance_ratio: From 0 to 1: `distance_ratio_similarity` of the pairs.
        position_relation: From 0 to 1: their `position_relation_similarity`.
        azimuth: In a panorama, degrees from its left edge to the image's centre. Else NaN.
        motion: The name of the transform's family, or None where nothing is paired.
    """

    assignment: ArrayKind
    transform: Transform[ArrayKind]
    evidence: float
    distance_ratio: float
    position_relation: float
    azimuth: float
    motion: str | None


@dataclass(frozen=True, eq=False)
class Location(Place[ArrayKind]):
    """The best Place. Where chance explains it, no point is paired and the transform is the identity.

    Attributes:
        assignment: (n,) int64: each query point's place in the reference, or -1. One-to-one.
        transform: From the query to the reference. `help(hopmatch.Place)` has the other fields of a place.
        verdict: "found", "ambiguous", "mirror image", "not beyond chance", or in the classic search "not checked".
        start: (n,) the pairs that the best place's first motion gives by nearness alone.
    """

    verdict: Verdict
    start: ArrayKind
    _source: "Located | tuple[Place[ArrayKind], ...]" = field(repr=False)

    @property
    def found(self) -> bool:
        """Whether there is one clear place. The classic search has no test of chance, and trusts its best."""
        return self.verdict in ("found", "not checked")

    @cached_property
    @public
    def candidates(self) -> tuple[Place[ArrayKind], ...]:
        """The distinct places that were weighed, the best first."""
        return self._source if isinstance(self._source, tuple) else self._source.places()

    @cached_property
    @public
    def confidence(self) -> ArrayKind | None:
        """(n,) float32 from 0 to 1: the graded output of each point's pair, or 0. None from the classic search."""
        if isinstance(self._source, tuple):
            return None
        return cast(ArrayKind, self._source.outcome.confidence(0))  # An outcome gives all its arrays in one kind.

    @cached_property
    def network(self) -> Solution | None:
        """The neurons, with both outputs: a network for each hypothesis. None from the classic search."""
        return None if isinstance(self._source, tuple) else self._source.outcome.network(0)


@dataclass(frozen=True, eq=False)
class Located:
    """A finished search for one query.

    Attributes:
        outcome: Of that search.
        place_of: Describes the hypothesis that an outcome has chosen, which has LEAST_PAIRS or more. It is pickled
            with the result, so it is a function of a module or a `partial` of one.
    """

    outcome: Outcome
    place_of: Callable[[Outcome], Place]

    def location(self) -> Location:
        outcome = self.outcome
        verdict = outcome.search.verdicts.verdict[0]
        if verdict in ("found", "ambiguous") and (outcome.state[0] >= 0).sum() >= LEAST_PAIRS:
            best = self.place_of(outcome)
        else:
            best = nowhere(outcome.give, outcome.state.shape[1])
            verdict = "mirror image" if verdict == "mirror image" else "not beyond chance"
        return Location(**vars(best), verdict=verdict, start=outcome.start(0), _source=self)

    def places(self) -> tuple[Place, ...]:
        hypotheses = self.outcome.distinct(0, LEAST_PAIRS)[:_MOST_PLACES]
        others = [self.outcome.other(0, hypothesis) for hypothesis in hypotheses]
        return tuple(self.place_of(other) for other in others if (other.state[0] >= 0).sum() >= LEAST_PAIRS)


def measures(query: Floats, partners: Floats, state: NDArray[Any]) -> tuple[float, float]:
    """The two published measures over the pairs. `partners` (n, 2) are the reference's points for `state`."""
    first, second = (points[state >= 0][:_MOST_COMPARED] for points in (query, partners))
    return float(distance_ratio_similarity(first, second)), float(position_relation_similarity(first, second))


def nowhere(give: Callable[[NDArray[Any]], Array], count: int) -> Place:
    """The place of a query of so many points that was not found. `give` puts arrays in the caller's form."""
    return Place(
        assignment=give(np.full(count, -1)),
        transform=Transform(give(np.eye(3))),
        evidence=0.0,
        distance_ratio=0.0,
        position_relation=0.0,
        azimuth=math.nan,
        motion=None,
    )
