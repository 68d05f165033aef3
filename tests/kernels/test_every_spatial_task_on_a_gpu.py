"""Each spatial task gives the CPU's answer on a GPU, with every part of its result in the caller's form."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import hopmatch as hm
from benchmarks.problems import points, poses, views

pytestmark = pytest.mark.cuda

CLOUD = np.random.default_rng(0).uniform(-1, 1, (90, 3))
NOISE = np.random.default_rng(1).normal(0, 1e-3, (90, 3))
LOOKS = np.random.default_rng(2).normal(size=(90, 32))
FLAT = CLOUD[:, :2]
OTHER_VIEW = (FLAT + np.array([1, 0.2])) / (CLOUD[:, 2:] + 3) + NOISE[:, :2] / 3
TURN = np.array([[0.6, -0.8, 0], [0.8, 0.6, 0], [0, 0, 1]])


def described(first, second, **options):
    def task(give, device):
        descriptors = give(LOOKS), give(LOOKS + 0.1)
        return hm.match_points(give(first), give(second), descriptors=descriptors, device=device, **options)

    return task


def landmarks(give, device):
    bent = FLAT[:20] + 0.15 * np.sin(2 * FLAT[:20, ::-1])
    return hm.match_points(give(FLAT[:20]), give(bent @ TURN[:2, :2]), device=device)


def homography(give, device):
    slanted = FLAT[:40] / (1 + 0.1 * FLAT[:40, :1]) + NOISE[:40, :2]
    return hm.match_points(give(FLAT[:40]), give(slanted), motion="homography", device=device)


def near_a_prior(give, device):
    return hm.match_points(give(FLAT[:30]), give((FLAT + NOISE[:, :2])[:40]), prior=give(np.eye(3)), device=device)


def verified(axes):
    def task(give, device):
        second = np.r_[(CLOUD @ TURN + NOISE)[:50], CLOUD[:40]]
        return hm.verify_matches(give(CLOUD[:, :axes]), give(second[:, :axes]), device=device)

    return task


def in_a_map(give, device):
    case = points.patch(FLAT, 0)
    return hm.locate(give(case.first), give(case.second), case.noise, device=device)


def in_a_panorama(give, device):
    case = points.skyline(359, 0)
    return hm.locate_in_panorama(give(case.first), give(case.second), 60, (1600, 1200), (7200, 1200), device=device)


def pose(has_prior, **options):
    def task(give, device):
        case = poses.generated(14, 0)
        prior = hm.PosePrior(give(case.rotation), give(case.translation), 5, 1) if has_prior else None
        given = give(case.model), give(case.image), give(case.intrinsics)
        return hm.match_pose(*given, prior=prior, device=device, **options)

    return task


def recognized(preset):
    def task(give, device):
        rings = [views.render(*view) for view in views.library(3, 1, np.random.default_rng(0))]
        stored = [hm.Regions.from_polygons(map(give, view)) for view in rings]
        best = hm.recognize(stored[1], stored, preset=preset, device=device)[0]
        assert best.index == 1
        assert_array_equal(*np.concatenate([region.pairs for region in best.vertices]).swapaxes(0, 1))
        assert best.match.splits == best.match.merges == {}
        return best.match

    return task


TASKS = {
    "descriptors": described(FLAT, FLAT @ TURN[:2, :2] + NOISE[:, :2]),
    "descriptors in space": described(CLOUD, CLOUD @ TURN + NOISE),
    "epipolar": described(FLAT / (CLOUD[:, 2:] + 3), OTHER_VIEW, motion="epipolar"),
    "landmarks": landmarks,
    "homography": homography,
    "prior": near_a_prior,
    "verify": verified(2),
    "verify in space": verified(3),
    "locate": in_a_map,
    "panorama": in_a_panorama,
    "pose": pose(has_prior=False),
    "pose near a prior": pose(has_prior=True, noise=None),
    "classic pose": pose(has_prior=True, preset="classic"),
    "recognize": recognized("default"),
    "classic recognize": recognized("classic"),
}


def arrays_of(result):
    """Its pairs and their confidence, and then the others."""
    pairs = result.inliers if isinstance(result, hm.VerifiedMatches) else result.assignment
    rivals = [rival.assignment for rival in getattr(result, "candidates", ())]
    placed = result.rotation if isinstance(result, hm.PoseMatch) else result.transform.matrix
    return pairs, result.confidence, placed, result.network.state, result.network.graded, *rivals


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_tensors_stay_on_the_gpu_and_arrays_come_back(task):
    expected = task(np.array, "cpu")
    assert expected.verdict in ("found", "not checked")
    pairs, confidence, *_ = arrays_of(expected)

    from_arrays = task(np.array, "cuda")
    from_tensors = task(lambda array: torch.tensor(array, device="cuda"), None)
    assert all(isinstance(array, np.ndarray) for array in arrays_of(from_arrays))
    assert all(array.is_cuda for array in arrays_of(from_tensors))
    for found in from_arrays, from_tensors:
        assert (found.verdict, found.motion) == (expected.verdict, expected.motion)
        assert arrays_of(found)[0].tolist() == pairs.tolist()
        assert_allclose(arrays_of(found)[1].tolist(), confidence, atol=0.01)
