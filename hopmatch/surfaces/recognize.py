"""Finds which of many stored views a scene shows."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import overload

import numpy as np

from hopmatch._arrays import Array, Boundary, Device
from hopmatch._calls import public
from hopmatch._checks import require_one_of
from hopmatch.solvers.base import Solver
from hopmatch.spatial.batches import paired_lists
from hopmatch.spatial.motions import MotionName
from hopmatch.spatial.outcome import Outcome
from hopmatch.spatial.priors import GivenPrior, GivenPriors
from hopmatch.spatial.search import Options
from hopmatch.spatial.transform import Transform
from hopmatch.spatial.verdict import LEAST_EVIDENCE, Verdict
from hopmatch.surfaces import classic, classic_vertices
from hopmatch.surfaces.match import MOST_REGIONS, Preset, boundary_for, match_pairs
from hopmatch.surfaces.pictures import by_pictures, reconsidered
from hopmatch.surfaces.regions import Regions, as_regions
from hopmatch.surfaces.result import Solved, SurfaceMatch
from hopmatch.surfaces.vertices import VertexMatch, match_vertices

# Objects of one kind agree far more than scattered regions do: a car on a turntable reached an evidence of 5.5 against
# other cars, but covered under half of them.
_MOST = 0.55  # A view whose coverage reaches this ...
_IF_MOST = 2.0  # ... needs so much evidence ...
_IF_PART = 7.0  # ... and another so much.
_WHOLE = 0.95  # The least coverage of a view that fits in several ways. Unrelated floor plans reach 0.88.
_SAME_AREA = 0.05  # Its regions' areas agree within this share. Those of unrelated plans on one grid differ by 0.15.
_PICTURED = 3  # The best views, whose pictures are compared if none is found. Further ones confirm no more.


@dataclass(frozen=True, eq=False)
class ViewMatch:
    """How well one stored view explains the scene.

    Attributes:
        index: The view's place among those given.
        evidence: The odds against scattered regions fitting any of the views as well, in powers of ten. NaN in the
            classic preset.
        similarity: As in a Match.
        coverage: The share of the smaller side's regions that are paired. In the default preset, pairs that fit
            badly count less.
        match: As `match_surfaces` gives it, except that only the leading views' pictures are searched for keypoints.
    """

    index: int
    evidence: float
    similarity: float
    coverage: float
    match: SurfaceMatch = field(repr=False)
    _pair_vertices: Callable[[], list[VertexMatch]] = field(repr=False)

    @property
    def verdict(self) -> Verdict:
        """That of `match`, which knows nothing of the other views."""
        return self.match.verdict

    @property
    def assignment(self) -> Array:
        """(n,) int64: each scene region's place among the view's, or -1."""
        return self.match.assignment

    @property
    def transform(self) -> Transform[Array]:
        """From the scene to the view."""
        return self.match.transform

    @cached_property
    def vertices(self) -> list[VertexMatch]:
        """The corners of each pair of regions, paired."""
        return self._pair_vertices()


@dataclass(frozen=True, eq=False)
class Recognition(Sequence[ViewMatch]):
    """Every view, the best first.

    Attributes:
        ranking: The views, by their evidence, or in the classic preset by their similarity. Those that are equal by
            symmetry tie, and any may be first. One that only its picture confirms comes before them all.
        found: Whether the first explains the scene. The classic preset checks nothing, so there it is false.
    """

    ranking: tuple[ViewMatch, ...]
    found: bool

    @overload
    def __getitem__(self, place: int) -> ViewMatch: ...

    @overload
    def __getitem__(self, place: slice) -> tuple[ViewMatch, ...]: ...

    def __getitem__(self, place: int | slice) -> ViewMatch | tuple[ViewMatch, ...]:
        return self.ranking[place]

    def __len__(self) -> int:
        return len(self.ranking)


@public
def recognize(
    scene: Regions,
    views: Iterable[Regions],
    *,
    preset: Preset = "default",
    motion: MotionName = "auto",
    prior: GivenPriors = None,
    allow_mirror: bool = False,
    solver: Solver | None = None,
    trace: bool = False,
    device: Device = None,
) -> Recognition:
    """Match a scene with all stored views at once, at any scale and rotation, and rank them.

    Args:
        scene: The regions that were observed.
        views: The regions of each stored view.
        preset: "classic" runs the published networks for regions and vertices, and ranks by the published similarity.
        motion: As in `match_surfaces`, like the next four.
        prior: A Transform or its matrix from the scene to every view, or a list with one or None for each.
        allow_mirror: Also accept a view's mirror image.
        solver: Replaces the dynamics of the networks.
        trace: Record each sweep in `.match.network.trace`.
        device: Where to compute.

    Returns:
        All views, the best first, and whether that one is `found`.

    Raises:
        TypeError: If `scene` or a view is neither Regions nor geometries.
        ValueError: Without views, for too many regions, or for options that the classic preset cannot honour.

    Example:
        >>> import numpy as np
        >>> import hopmatch as hm
        >>> labels = np.array([[1, 1, 2, 3], [4, 1, 2, 3], [4, 5, 5, 3]]).repeat(9, 0).repeat(9, 1)
        >>> views = [hm.Regions.from_labels(labels[:, :20]), hm.Regions.from_labels(labels)]
        >>> hm.recognize(hm.Regions.from_labels(np.rot90(labels)), views)[0].index
        1
    """
    require_one_of(preset, "preset", ("default", "classic"))
    options = Options.of(motion, 2, allow_mirror, solver, trace)
    scene, views = as_regions(scene, "scene"), as_regions(views, "views")
    stored: list[Regions] = [views] if isinstance(views, Regions) else list(views)
    if not stored:
        raise ValueError("There are no `views`. Give a list of Regions, one for each stored view.")
    pairs = paired_lists(scene, stored, prior, lambda value: value is stored)
    most = classic.MOST_REGIONS if preset == "classic" else MOST_REGIONS
    boundary = boundary_for([pair[:2] for pair in pairs], ("scene", "views"), most, device)
    if preset == "default":
        priors = [near for _, _, near in pairs]
        return _by_evidence(match_pairs(pairs, options, boundary), priors, options, solver)
    if prior is not None or allow_mirror or motion not in ("auto", "similarity"):
        raise ValueError("The classic preset knows only similarities, no mirror and no `prior`. Use the default.")
    return _by_similarity(classic.match_views(scene, stored, boundary, solver, trace), solver, boundary)


def _by_similarity(matches: Sequence[SurfaceMatch], solver: Solver | None, boundary: Boundary) -> Recognition:
    ranking = []
    for index, match in enumerate(matches):
        coverage = int((match.assignment >= 0).sum()) / min(map(len, match._regions))
        vertices = partial(
            classic_vertices.match_vertices, *match._regions, match, solver=solver, device=boundary.device
        )
        ranking.append(ViewMatch(index, math.nan, match.similarity, coverage, match, vertices))
    ranking.sort(key=lambda view: -view.similarity)
    return Recognition(tuple(ranking), found=False)


def _by_evidence(
    solved: Sequence[Solved], priors: Sequence[GivenPrior | None], options: Options, solver: Solver | None
) -> Recognition:
    searches = math.log10(len(solved))

    def view_of(index: int, outcome: Outcome, at: int, match: SurfaceMatch) -> ViewMatch:
        coverage = min(1.0, float(outcome.fitness[at]) / min(map(len, match._regions)))
        similarity = min(1.0, float(outcome.similarity[at]))
        evidence = outcome.score(at) - searches
        vertices = partial(match_vertices, *match._regions, match, solver=solver, device=outcome.boundary.device)
        return ViewMatch(index, evidence, similarity, coverage, match, vertices)

    ranking = [view_of(index, *one) for index, one in enumerate(solved)]
    ranking.sort(key=lambda view: (-view.evidence - view.similarity, view.index))
    first = ranking[0]
    needed = _IF_MOST if first.coverage >= _MOST else _IF_PART
    is_clear = first.match.found and first.evidence >= needed
    if is_clear:
        ranking[0] = view_of(first.index, *reconsidered(solved[first.index], priors[first.index], options))
    if (is_clear and ranking[0].match.found) or _is_symmetric(first):
        return Recognition(tuple(ranking), found=True)

    for view in ranking[:_PICTURED]:
        if confirmed := by_pictures(solved[view.index], priors[view.index], options):
            ranking.remove(view)
            return Recognition((view_of(view.index, *confirmed), *ranking), found=True)
    return Recognition(tuple(ranking), found=False)


def _is_symmetric(view: ViewMatch) -> bool:
    """Whether a view that fits in several ways is the scene itself, and not a look-alike such as a plan on one grid."""
    if view.match.verdict != "ambiguous" or view.coverage < _WHOLE or view.evidence < LEAST_EVIDENCE:
        return False
    scene, model = view.match._regions
    columns = np.array(view.assignment.tolist())
    growth = np.log(model.areas[columns] / scene.areas)[columns >= 0]
    return bool(np.median(np.abs(growth - np.median(growth))) < _SAME_AREA)
