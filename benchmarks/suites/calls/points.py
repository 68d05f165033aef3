from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import hopmatch as hm
from benchmarks.problems import points, poses, putative
from benchmarks.suites import locate, pose, verify
from benchmarks.suites.calls import baselines
from benchmarks.suites.calls.entry import Entry, Peer, on_host
from hopmatch.scores import pair_scores

_MEASURES = {
    hm.distance_ratio_similarity: baselines.ratio_correlation,
    hm.position_relation_similarity: baselines.side_correlation,
}
_PUTATIVE = (
    ("plane", 23, 0.7),
    ("plane", 1001, 0.1),
    ("scene", 1001, 0.5),
    ("plane", 50_001, 0.3),
    ("space", 3001, 0.03),
)


def entries(random: np.random.Generator) -> Iterator[Entry]:
    for count, outliers in (13, 0.0), (151, 0.2), (151, 0.7), (3001, 0.2):
        yield _pairs(
            hm.match_points, f"{count} points, {outliers:.0%} outliers", points.clustered(count, 9, 2, outliers)
        )
    for count in 41, 2999, 99_999:
        yield _pairs(hm.locate, f"16 among {count}", points.patch(random.random((count, 2)), 9))

    for kind, count, share in _PUTATIVE:
        yield _verified(putative.generated(kind, count, share, 9))

    sky = points.skyline(17, 9)
    heading = partial(
        hm.locate_in_panorama,
        field_of_view=points.FIELD_OF_VIEW,
        image_size=points.IMAGE,
        panorama_size=points.PANORAMA,
    )
    peer = Peer("the classic search", partial, (partial(heading, preset="classic"), sky.first, sky.second))
    yield Entry("locate_in_panorama", "25 objects", heading, (sky.first, sky.second), peer)
    for count, batch in (7, 1), (7, 1000), (41, 1):
        both = random.random((count, 2)), random.random((batch, count, 2))
        for call, plain in _MEASURES.items():
            yield Entry(call.__name__, f"{batch} of {count} points", call, both, Peer("NumPy's corrcoef", plain, both))

    for count, clutter in (11, 0.1), (45, 0.4), (45, 0.75), (151, 0.4):
        yield _pose(f"{count} points, {clutter:.0%} clutter", poses.generated(count, 9, clutter=clutter))


def _pairs(call: Callable[..., Any], name: str, case: points.Case) -> Entry:
    def score(assignment: Any) -> dict[str, float]:
        return pair_scores(np.full_like(case.truth, -1) if assignment is None else on_host(assignment), case.truth)

    peer = Peer("astroalign, 50 control points", locate.astroalign, ([case], 50), score, seeded=True)
    arrays = case.first, case.second
    return Entry(call.__name__, name, lambda *sets: call(*sets, case.noise).assignment, arrays, peer, score)


def _verified(case: putative.Case) -> Entry:
    def score(inliers: Any) -> dict[str, float]:
        return {"F1": case.f1(on_host(inliers))}

    if case.motion is None:
        peer = Peer("MAGSAC", verify.magsac, ([case],), lambda masks: score(masks[0]), seeded=True)
    else:
        peer = Peer("KISS-Matcher", verify.kiss_matcher, (case,), seeded=True)
    arrays = case.first, case.second
    return Entry("verify_matches", case.name, lambda *sets: hm.verify_matches(*sets).inliers, arrays, peer, score)


def _pose(name: str, shot: poses.Case) -> Entry:
    def score(rotation: Any) -> dict[str, float]:
        degrees = shot.degrees_off(on_host(rotation))
        return {"degrees": degrees, "right %": 100 * (degrees < 3)}

    peer = Peer(
        "OpenCV RANSAC, 10,000 tries", pose.ransac, ([shot], 10_000), lambda found: score(found[1]), seeded=True
    )
    arrays = shot.model, shot.image, shot.intrinsics
    return Entry("match_pose", name, hm.match_pose, arrays, peer, lambda match: score(match.rotation))
