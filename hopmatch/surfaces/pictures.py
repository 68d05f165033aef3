"""Pairs regions where the keypoints of their pictures say that they lie.

This serves where too few regions recur to find the motion by themselves, as under a zoom or a steep slant. Keypoints
may also align a background or a caption that the regions do not follow, so the regions must still fit beyond chance.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from hopmatch._arrays import Boundary, Floats
from hopmatch.spatial.items import upload
from hopmatch.spatial.match import Match, read_match
from hopmatch.spatial.motions import MOTIONS
from hopmatch.spatial.outcome import Outcome
from hopmatch.spatial.priors import GivenPrior, take_prior
from hopmatch.spatial.problem import Problem
from hopmatch.spatial.propose import Hypotheses
from hopmatch.spatial.search import Options, Search
from hopmatch.spatial.transform import Transform
from hopmatch.surfaces import candidates
from hopmatch.surfaces.alignment import LEAST_KEYPOINTS, align
from hopmatch.surfaces.result import Solved, SurfaceMatch
from hopmatch.surfaces.shared_view import in_shared_view

# Chosen on the even-numbered photographs, against crops of a brick wall and discs on one background.
# Regions that were found need no pictures with ...
_SURE_EVIDENCE = 12.0  # ... this much evidence ...
_SURE_SHARE = 0.55  # ... if rivals leave them this share of their score. Bricks in the wrong place keep up to 0.51.
_TRIES = 100.0  # The pictures suggest only one place, but there any two regions have like surroundings.

_FAR = 100.0  # Radii. Near a homography's horizon, rows go no further.
_LEAST_GROWTH = 1e-3  # Of a row's room. It guards those rows, whose axes vanish.


@torch.inference_mode()
def reconsidered(solved: Solved, prior: GivenPrior | None, options: Options) -> Solved:
    """The same or, where the regions left it in doubt, what their pictures make of it."""
    match = solved.match
    is_repeating = match.found and match.evidence < _SURE_SHARE * solved.outcome.score(solved.at)
    is_sure = match.found and match.evidence >= _SURE_EVIDENCE and not is_repeating
    if is_sure or match.verdict == "mirror image" or not _has_keypoints(match):
        return solved
    aligned = _align(solved, prior, options)
    if aligned is None:
        return _as_ambiguous(solved) if is_repeating and match.evidence < _SURE_EVIDENCE else solved
    guided = _guided(solved, aligned, options)
    return guided if guided and _is_better(guided.match, match) else solved


@torch.inference_mode()
def by_pictures(solved: Solved, prior: GivenPrior | None, options: Options) -> Solved | None:
    """The same regions matched anew, or None unless they have pictures that agree, and then agree themselves."""
    aligned = _align(solved, prior, options) if _has_keypoints(solved.match) else None
    return None if aligned is None else _guided(solved, aligned, options)


def _has_keypoints(match: SurfaceMatch) -> bool:
    sides = match._regions
    have_images = all(regions.looks.has_image for regions in sides)
    return have_images and all(len(regions.keypoints.points) >= LEAST_KEYPOINTS for regions in sides)


def _as_ambiguous(solved: Solved) -> Solved:
    """A weak answer in a repeating layout, which the pictures do not bear out. It keeps its pairs."""
    solved.outcome.search.verdicts.verdict[solved.at] = "ambiguous"
    return solved._replace(match=replace(solved.match, verdict="ambiguous", evidence=0.0))


def _guided(solved: Solved, aligned: Match, options: Options) -> Solved | None:
    """The regions under the keypoints' transform, if they fit there beyond chance."""
    regions = solved.match._regions
    boundary = solved.outcome.boundary
    rows, columns = in_shared_view(*regions, aligned.transform)
    problem, _ = candidates.prepare([rows], [columns], boundary.device)
    search = Search(_carried(problem, aligned.transform), options)
    identity = upload(np.eye(3)[None, None], boundary.device)
    search.add(Hypotheses(MOTIONS["similarity"], identity, rounds=1, tries=_TRIES))
    if search.verdicts.verdict[0] != "found":
        return None
    outcome = _Aligned(search, boundary, aligned)
    match = read_match(SurfaceMatch, outcome, 0, _regions=regions)
    return Solved(outcome, 0, replace(match, evidence=min(match.evidence, aligned.evidence)))


def _is_better(guided: Match, unguided: Match) -> bool:
    """Whether to prefer the first. Across steps in depth, regions that were found follow the scene more closely."""
    if not unguided.found:
        return True
    is_paired = unguided.assignment >= 0
    is_confirmed = 2 * (is_paired & (unguided.assignment == guided.assignment)).sum() > is_paired.sum()
    if is_confirmed and guided.motion == "epipolar":
        return False
    return guided.evidence > unguided.evidence


def _align(solved: Solved, prior: GivenPrior | None, options: Options) -> Match | None:
    near = None if prior is None else take_prior(prior, 2)
    return align(*solved.match._regions, near, options, solved.outcome.boundary)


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
