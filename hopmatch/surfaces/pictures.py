"""Pairs regions where the keypoints of their pictures say that they lie.

This serves where too few regions recur to find the motion by themselves, as under a zoom or a steep slant. Keypoints
may also align a background or a caption that the regions do not follow, so the regions must still fit beyond chance.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from hopmatch._arrays import Boundary, Floats
from hopmatch.points.descriptors import Descriptors
from hopmatch.points.pairing import Pair, pair_up
from hopmatch.spatial.items import upload
from hopmatch.spatial.match import Match, read_match
from hopmatch.spatial.motions import MOTIONS
from hopmatch.spatial.outcome import Outcome
from hopmatch.spatial.problem import Problem
from hopmatch.spatial.propose import Hypotheses
from hopmatch.spatial.search import Options, Search
from hopmatch.spatial.transform import Transform
from hopmatch.surfaces import candidates
from hopmatch.surfaces.regions import Regions
from hopmatch.surfaces.result import SurfaceMatch
from hopmatch.surfaces.shared_view import in_shared_view, shows

# Chosen on the even-numbered photographs, against captions, crops of a brick wall, and discs on one background.
_LEAST_EVIDENCE = 20.0  # Of the keypoints. Bricks in the wrong place reach 10, and right views have 29 or more.
_CELLS = 6  # Along each side of the shared view.
_LEAST_SPREAD = 0.6  # Two captions reach 0.54, and right views have 0.87 or more.
_TRIES = 100.0  # The pictures suggest only one place, but there any two regions have like surroundings.

_LEAST_KEYPOINTS = 8  # Fewer could never rule chance out.
_FAR = 100.0  # Radii. Near a homography's horizon, rows go no further.
_LEAST_GROWTH = 1e-3  # Of a row's room. It guards those rows, whose axes vanish.


def match_by_pictures(
    scene: Regions, model: Regions, prior: Transform | None, options: Options, boundary: Boundary
) -> SurfaceMatch | None:
    """The match, or None unless both the pictures and then the regions agree."""
    aligned = _align(scene, model, prior, options, boundary)
    if aligned is None:
        return None
    rows, columns = in_shared_view(scene, model, aligned.transform)
    problem, _ = candidates.prepare([rows], [columns], boundary.device)
    search = Search(_carried(problem, aligned.transform), options)
    identity = upload(np.eye(3)[None, None], boundary.device)
    search.add(Hypotheses(MOTIONS["similarity"], identity, rounds=1, tries=_TRIES))
    if search.verdicts.verdict[0] != "found":
        return None
    match = read_match(SurfaceMatch, _Aligned(search, boundary, aligned), 0, _regions=(scene, model))
    return replace(match, evidence=min(match.evidence, aligned.evidence))


def is_better(by_pictures: Match, by_regions: Match) -> bool:
    """Whether to prefer the first. Across steps in depth, regions that were found follow the scene more closely."""
    if not by_regions.found:
        return True
    is_paired = by_regions.assignment >= 0
    is_confirmed = 2 * (is_paired & (by_regions.assignment == by_pictures.assignment)).sum() > is_paired.sum()
    if is_confirmed and by_pictures.motion == "epipolar":
        return False
    return by_pictures.evidence > by_regions.evidence


def _align(
    scene: Regions, model: Regions, prior: Transform | None, options: Options, boundary: Boundary
) -> Match | None:
    """The match of the pictures' keypoints, if it is sure and holds across the shared view."""
    first, second = scene.keypoints, model.keypoints
    counts = len(first.points), len(second.points)
    if min(counts) < _LEAST_KEYPOINTS:
        return None
    descriptors = Descriptors.of(first.descriptors, second.descriptors, counts, boundary)
    [match] = pair_up([Pair(first.points, second.points, prior, descriptors)], None, options, boundary)
    is_sure = match.found and match.evidence >= _LEAST_EVIDENCE
    return match if is_sure and _spread(first.points, match, model) >= _LEAST_SPREAD else None


def _spread(points: Floats, aligned: Match, model: Regions) -> float:
    """Of the scene's keypoints that the model shows, the share that lie in a cell with an inlier."""
    is_inlier = np.array(aligned.assignment.tolist()) >= 0
    is_shared = shows(model, aligned.transform(points)) | is_inlier
    shared, edges = np.histogramdd(points[is_shared], _CELLS)
    inliers, _ = np.histogramdd(points[is_inlier], edges)
    return float(shared[inliers > 0].sum() / shared.sum())


def _carried(problem: Problem, transform: Transform) -> Problem:
    """A single problem with its rows where `transform` puts them, so that the identity is its motion."""
    first, second = problem.first, problem.second
    probes = problem.probes[0].double().numpy(force=True)
    landed = (transform(probes * first.radius[0] + first.centre[0]) - second.centre[0]) / second.radius[0]
    landed = np.nan_to_num(landed, nan=_FAR).clip(-_FAR, _FAR)
    growth = np.sqrt(_areas(landed) / _areas(probes)).clip(min=_LEAST_GROWTH)
    device = problem.room.device
    room = problem.room * upload(growth[None], device)
    return replace(problem, probes=upload(landed[None], device), room=room)


def _areas(probes: Floats) -> Floats:
    """(n,) of the parallelograms that the rows' axes span."""
    return np.abs(np.linalg.det(probes[:, 1:] - probes[:, :1]))


class _Aligned(Outcome):
    """Its transform is that of the keypoints, which are more and sharper than the regions' centroids."""

    def __init__(self, search: Search, boundary: Boundary, aligned: Match) -> None:
        super().__init__(search, boundary)
        self._aligned = aligned

    @cached_property
    def transforms(self) -> list[tuple[str, Transform]]:
        assert self._aligned.motion is not None
        return [(self._aligned.motion, self._aligned.transform)]
