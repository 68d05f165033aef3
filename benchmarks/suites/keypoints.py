"""Up to 2,000 SIFT points a side with their descriptors, on photographs of planes and on stereo pairs of which one view
is turned. A right match is within 3 px, and a solved pair has 15 or more that are over half of those reported. Times
include matching the descriptors, and not detecting the points. The peers are Lowe's ratio test at 0.8 and then MAGSAC,
as in the suite `verify`, which is told the model; hopmatch is not. Its constants were chosen on the planes and on the
even-numbered stereo pairs, counted from 0.
"""

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from skimage import data

import hopmatch as hm
from benchmarks.harness import magsac
from benchmarks.harness.hungarian import ablation
from benchmarks.harness.model import Call, Case, Contender, Settings, ours
from benchmarks.problems import keypoints, photos, points

_RATIO = 0.8


def checks(device: str) -> Iterator[tuple[str, bool]]:
    case = points.clustered(300, 0, noise=0.1)
    random = np.random.default_rng(0)
    looks, other = random.normal(size=(2, 300, 32))
    looks[case.truth >= 0] = random.normal(other[case.truth[case.truth >= 0]], 0.5)
    match = hm.match_points(case.first, case.second, descriptors=(looks, other), device=device)
    yield "points with descriptors find the true pairs", (match.assignment == case.truth).mean() > 0.95


def cases(settings: Settings) -> Iterator[Case]:
    if not find_spec("cv2"):
        yield Case("keypoints", "SIFT", [Contender("OpenCV", "peer", lambda: import_module("cv2").SIFT)])
        return
    if settings.quick:
        pairs = [photos.tilted("astronaut", data.astronaut(), 0)]
    else:
        pairs = list(photos.public(settings.data) if settings.data else []) or photos.pairs(None)
    made = [keypoints.Case.of(views) for views in pairs]
    deep = [case for case in made if not case.is_planar]
    groups = {
        "planar": [case for case in made if case.is_planar],
        "with depth, even": deep[::2],
        "with depth, odd": deep[1::2],
    }
    for name, members in groups.items():
        if members:
            yield Case(f"keypoints {name}", f"pairs: {len(members)}", _contenders(settings, members), len(members))


def _contenders(settings: Settings, made: list[keypoints.Case]) -> list[Contender]:
    def solve(seed: int, **options: Any) -> Any:
        case = made[seed]
        match = hm.match_points(case.first, case.second, descriptors=case.descriptors, **options)
        return np.where(match.found, match.assignment, -1)

    def score(assignment: Any, seed: int) -> dict[str, float]:
        return made[seed].score(assignment)

    peers = [
        Contender(f"{name}, ratio test and MAGSAC", "peer", partial(ratio_test_and_magsac, made, matcher), score)
        for name, matcher in {"brute force": "BFMatcher", "FLANN": "FlannBasedMatcher"}.items()
    ]
    return [*ours(settings, solve, score), ablation(solve, score), *peers]


def ratio_test_and_magsac(made: list[keypoints.Case], matcher: str) -> Call:
    import cv2

    cv2.setNumThreads(torch.get_num_threads())

    def call(seed: int) -> Any:
        case = made[seed]
        nearest = getattr(cv2, matcher)().knnMatch(*case.descriptors, 2)
        kept = [(best.queryIdx, best.trainIdx) for best, rival in nearest if best.distance < _RATIO * rival.distance]
        rows, columns = np.array(kept, int).reshape(-1, 2).T
        is_inlier = magsac.inliers(case.first[rows], case.second[columns], case.is_planar)
        assignment = np.full(len(case.first), -1)
        assignment[rows[is_inlier]] = columns[is_inlier]
        return assignment

    return call
