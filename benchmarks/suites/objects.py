"""Recognition of photographed objects, which are stored every 30 degrees and seen 5 or 15 degrees further, at quarter
turns. "first" ranks a view of the right object first, "found" also accepts it, and "found wrongly" accepts another
object. Where the object is left out of the stored views, nothing should be found. Stored views are described
beforehand. Times run from the scene's label image and picture, so they hold SIFT's detection and not the segmentation.
SIFT ranks the views by the inliers of a similarity among the matches that pass the ratio test. It needs the public set.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from skimage import data

import hopmatch as hm
from benchmarks.harness.hungarian import ablation
from benchmarks.harness.model import Call, Case, Contender, Settings, ours
from benchmarks.problems import turntable
from benchmarks.problems.turntable import View

_STEP = 3  # Every third view of an object is a scene.
_CONTRAST = 0.02  # Half of SIFT's default, since the objects are small and smooth.
_RATIO = 0.8
_PIXELS = 4.0
_LEAST_INLIERS = 8


def checks(device: str) -> Iterator[tuple[str, bool]]:
    crops = [data.camera()[top : top + 256 : 2, 128:384:2] for top in (0, 256)]
    stored = [View.of(subject, crop).regions(True) for subject, crop in enumerate(crops)]
    ranked = hm.recognize(View.of(1, np.rot90(crops[1])).regions(True), stored, device=device)
    yield "a turned photograph is recognized", ranked.found and ranked[0].index == 1


def cases(settings: Settings) -> Iterator[Case]:
    if settings.quick or not settings.data or not (stored := turntable.views(settings.data, 0)):
        return
    near, far = (turntable.views(settings.data, degrees, _STEP) for degrees in turntable.DEGREES_OFF[1:])
    for name, scenes, is_left_out in (
        ("5 degrees off", near, False),
        ("15 degrees off", far, False),
        ("left out", near, True),
    ):
        allowed = [
            [at for at, view in enumerate(stored) if not is_left_out or view.subject != scene.subject]
            for scene in scenes
        ]
        contenders = _contenders(settings, stored, scenes, allowed)
        yield Case(f"objects {name}", f"{len(scenes)} scenes, {len(allowed[0])} views", contenders, len(scenes))


def _contenders(
    settings: Settings, stored: list[View], scenes: list[View], allowed: list[list[int]]
) -> list[Contender]:
    """Each gives the place of the best of a scene's `allowed` views, and whether it is found."""
    regions = {with_image: [view.regions(with_image) for view in stored] for with_image in (True, False)}

    def solve(with_image: bool, seed: int, **options: Any) -> tuple[int, bool]:
        views = [regions[with_image][at] for at in allowed[seed]]
        ranked = hm.recognize(scenes[seed].regions(with_image), views, **options)
        return allowed[seed][ranked[0].index], ranked.found

    def score(result: tuple[int, bool], seed: int) -> dict[str, float]:
        best, found = result
        is_right = stored[best].subject == scenes[seed].subject
        return {
            "first %": 100.0 * is_right,
            "found %": 100.0 * (found and is_right),
            "found wrongly %": 100.0 * (found and not is_right),
        }

    return [
        *ours(settings, partial(solve, True), score),
        *ours(settings, partial(solve, False), score, "hopmatch, outlines alone"),
        ablation(partial(solve, True), score),
        Contender("SIFT", "peer", partial(sift, stored, scenes, allowed), score),
    ]


def sift(stored: list[View], scenes: list[View], allowed: list[list[int]]) -> Call:
    import cv2

    detector = cv2.SIFT.create(contrastThreshold=_CONTRAST)
    matcher = cv2.BFMatcher()

    def describe(view: View) -> tuple[Any, Any]:
        keys, descriptors = detector.detectAndCompute(view.image, None)
        return np.array([key.pt for key in keys]), descriptors

    def inliers(scene: tuple[Any, Any], view: tuple[Any, Any]) -> int:
        if min(len(scene[0]), len(view[0])) < 2:
            return 0
        nearest = matcher.knnMatch(scene[1], view[1], 2)
        kept = [(best.queryIdx, best.trainIdx) for best, rival in nearest if best.distance < _RATIO * rival.distance]
        if len(kept) < 3:
            return 0
        rows, columns = np.transpose(kept)
        mask = cv2.estimateAffinePartial2D(scene[0][rows], view[0][columns], ransacReprojThreshold=_PIXELS)[1]
        return len(set(columns[mask.ravel() > 0]))  # A motion that shrinks all to one point has one inlier.

    described = list(map(describe, stored))

    def call(seed: int) -> tuple[int, bool]:
        scene = describe(scenes[seed])
        counts = [inliers(scene, described[at]) for at in allowed[seed]]
        return allowed[seed][np.argmax(counts)], max(counts) >= _LEAST_INLIERS

    return call
