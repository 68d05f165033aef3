"""Two overlapping clouds with FPFH descriptors: generated terrain, and the points of the public putative matches, which
are a thin sample of real scans. "right" and "wrong" are as in the suite `verify`. hopmatch is told neither the motion
nor the voxel size. It and Open3D's RANSAC get the same descriptors, and their times include matching but not computing
them. KISS-Matcher computes its own, within its time. The Hungarian method's table is too large for the largest clouds.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import hopmatch as hm
from benchmarks.harness import kiss
from benchmarks.harness.hungarian import ablation
from benchmarks.harness.model import Call, Case, Contender, Settings, ours
from benchmarks.problems import scans

_MOST_FOR_HUNGARIAN = 6000  # Points.
_KISS_VOXELS = 0.7  # It thins the clouds again. Among sizes from 0.7 to 2 voxels, none registered more of them.


def checks(device: str) -> Iterator[tuple[str, bool]]:
    case = scans.terrain(2000, 0)
    yield "two scans are registered", case.motion.score(_solve(case, 0, device=device))["right %"] > 0


def cases(settings: Settings) -> Iterator[Case]:
    for count in (2000,) if settings.quick else (5000, 50_000):
        yield _case(settings, "scans of terrain", scans.terrain(count, 1))
    for case in scans.public(None if settings.quick else settings.data):
        yield _case(settings, "samples of real scans", case)


def _case(settings: Settings, group: str, case: scans.Case) -> Case:
    def score(matrix: Any, seed: int) -> dict[str, float]:
        return case.motion.score(matrix)

    contenders = ours(settings, partial(_solve, case), score)
    if len(case.first) <= _MOST_FOR_HUNGARIAN:
        contenders.append(ablation(partial(_solve, case), score))
    estimate = partial(kiss.registration, "estimate", case.first, case.second, _KISS_VOXELS * case.voxel)
    contenders.append(Contender("KISS-Matcher, with its own descriptors", "peer", estimate, score))
    if not settings.quick:  # It takes seconds to import.
        contenders.append(Contender("Open3D RANSAC", "peer", partial(open3d_ransac, case), score))
    return Case(group, case.name, contenders)


def _solve(case: scans.Case, seed: int, **options: Any) -> Any:
    match = hm.match_points(case.first, case.second, descriptors=case.descriptors, **options)
    return match.transform.matrix if match.found else None


def open3d_ransac(case: scans.Case) -> Call:
    """With the settings of Open3D's tutorial on global registration. It has no verdict but an empty answer."""
    import open3d

    registration: Any = open3d.pipelines.registration
    open3d.utility.set_verbosity_level(open3d.utility.VerbosityLevel.Error)
    clouds = [open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points)) for points in (case.first, case.second)]
    features = registration.Feature(), registration.Feature()
    for feature, descriptors in zip(features, case.descriptors, strict=True):
        feature.data = descriptors.T.astype(float)
    reach = 1.5 * case.voxel
    checkers = [
        registration.CorrespondenceCheckerBasedOnEdgeLength(0.9),
        registration.CorrespondenceCheckerBasedOnDistance(reach),
    ]

    def call(seed: int) -> Any:
        open3d.utility.random.seed(seed)
        result = registration.registration_ransac_based_on_feature_matching(
            *clouds,
            *features,
            mutual_filter=True,
            max_correspondence_distance=reach,
            checkers=checkers,
            criteria=registration.RANSACConvergenceCriteria(100_000, 0.999),
        )
        return result.transformation.copy() if result.fitness else None

    return call
