"""Aligns the pictures of two sets of regions by their keypoints, or declines to."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from hopmatch._arrays import Boundary, Floats
from hopmatch.points.descriptors import Descriptors
from hopmatch.points.pairing import Pair, by_descriptors
from hopmatch.spatial.match import Match
from hopmatch.spatial.search import Options
from hopmatch.spatial.transform import Transform
from hopmatch.surfaces.keypoints import Keypoints, detect_rectified
from hopmatch.surfaces.regions import Regions, labels_of, picture_of
from hopmatch.surfaces.shared_view import shows

LEAST_KEYPOINTS = 8  # Fewer could never rule chance out.

# Chosen on the even-numbered photographs and objects, against captions and crops of a brick wall. In such a texture,
# keypoints also line up in the wrong place, but with partners that look like many others.
_LEAST_EVIDENCE = 12.0
_LEAST_DISTINCT = 0.45  # The share of inliers that pass the ratio test. Wrong bricks seldom pass 0.39.
_OVERWHELMING = 100.0  # Evidence that needs no such share: twice what wrong bricks reach.
_LEAST_RECTIFIED = 150.0  # Twice what they reach once they are rectified.
_LEAST_SPREAD = 0.6  # Two captions reach 0.54, and right views have 0.87 or more.

# Rough choices.
_CELLS = 6  # Along each side of the shared view, or fewer, so that each holds about ...
_PER_CELL = 16  # ... so many keypoints.

_RATIO = 0.8  # Lowe's.


class _Attempt(NamedTuple):
    """A match of keypoints, and whether enough of its inliers pass the ratio test."""

    match: Match
    is_distinct: bool

    @property
    def evidence(self) -> float:
        return self.match.evidence if self.match.found else 0.0


def align(
    scene: Regions, model: Regions, prior: Transform | None, options: Options, boundary: Boundary
) -> Match | None:
    """The match of the pictures' keypoints, if it is sure and holds across the shared view."""
    is_prior_mirrored = prior is not None and np.linalg.det(prior.rotation.tolist()) < 0
    options = replace(options, allow_mirror=bool(options.allow_mirror or is_prior_mirrored))

    def attempt(second: Keypoints) -> _Attempt:
        return _attempt(scene.keypoints, second, prior, options, boundary)

    def sure_match(second: Keypoints) -> Match | None:
        first = attempt(second)
        if first.evidence >= (_LEAST_EVIDENCE if first.is_distinct else _OVERWHELMING):
            return first.match
        if first.match.motion is None:
            return None
        # Under a steep slant few descriptors are distinct, until a rough transform has taken the slant out.
        rectified = detect_rectified(picture_of(model), labels_of(scene).shape, first.match.transform)
        if len(rectified.points) < LEAST_KEYPOINTS:
            return None
        again = attempt(rectified)
        return again.match if again.is_distinct and again.evidence >= _LEAST_RECTIFIED else None

    match = sure_match(model.keypoints)
    if match is None and options.allow_mirror:
        match = sure_match(model.keypoints.mirrored())
    is_spread = match is not None and _spread(scene.keypoints.points, match, model) >= _LEAST_SPREAD
    return match if is_spread else None


def _attempt(
    first: Keypoints, second: Keypoints, prior: Transform | None, options: Options, boundary: Boundary
) -> _Attempt:
    counts = len(first.points), len(second.points)
    descriptors = Descriptors.of(first.descriptors, second.descriptors, counts, boundary)
    pair = Pair(first.points, second.points, prior, descriptors)
    [match] = by_descriptors([pair], None, options, boundary)

    nearest, distance = pair.nearest
    partner = torch.as_tensor(match.assignment, device=nearest.device)
    passes = (partner == nearest[:, 0]) & (distance[:, 0] < _RATIO * distance[:, 1])
    return _Attempt(match, bool(passes.sum() >= _LEAST_DISTINCT * (partner >= 0).sum()))


def _spread(points: Floats, aligned: Match, model: Regions) -> float:
    """Of the scene's keypoints that the model shows, the share that lie in a cell with an inlier."""
    is_inlier = np.array(aligned.assignment.tolist()) >= 0
    is_shared = shows(model, aligned.transform(points)) | is_inlier
    cells = int(np.clip(np.sqrt(is_shared.sum() / _PER_CELL), 2, _CELLS))
    shared, edges = np.histogramdd(points[is_shared], cells)
    inliers, _ = np.histogramdd(points[is_inlier], edges)
    return float(shared[inliers > 0].sum() / shared.sum())
