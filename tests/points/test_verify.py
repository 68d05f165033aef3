import pickle

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

import hopmatch as hm

HOMOGRAPHY = np.array([[0.3, -0.9, 700], [0.5, 0.2, 50], [4e-4, -2e-4, 1]])
TURN = Rotation.from_rotvec([0.5, -1, 2]).as_matrix()


def on_a_plane(count, right, seed=0, noise=0.5):
    random = np.random.default_rng(seed)
    first, second = random.uniform(0, 700, (2, count, 2))
    mapped = np.c_[first, np.ones(count)] @ HOMOGRAPHY.T
    second[:right] = (mapped[:, :2] / mapped[:, 2:] + random.normal(0, noise, (count, 2)))[:right]
    return first, second, np.arange(count) < right


def in_space(count, right, scale=1.0):
    random = np.random.default_rng(0)
    first = random.uniform(-10, 10, (count, 3)) * (1, 1, 0.3)
    moved = scale * (first @ TURN.T + 5 + random.normal(0, 0.03, (count, 3)))
    return first, np.r_[moved[:right], random.permutation(moved[right:])], np.arange(count) < right


def f1(inliers, truth):
    return 2 * (inliers & truth).sum() / (inliers.sum() + truth.sum())


@pytest.mark.parametrize("noise", [0.3, 3.0])
@pytest.mark.parametrize("is_given", [False, True])
def test_a_plane_among_nine_wrong_matches_in_ten(noise, is_given, device):
    first, second, truth = on_a_plane(600, 60, noise=noise)
    verified = hm.verify_matches(first, second, noise if is_given else None, device=device)
    assert (verified.found, verified.motion) == (True, "homography")
    assert f1(verified.inliers, truth) > 0.95
    assert (verified.transform(first) - second)[truth].std() < 1.1 * noise
    assert np.array_equal(verified.confidence > 0, verified.inliers)


def test_several_faces_are_one_epipolar_motion():
    random = np.random.default_rng(0)
    first, second = random.uniform(0, 700, (2, 500, 2))
    disparity = np.select([first[:, 0] < 250, first[:, 0] < 480], [0.2 * first[:, 0], 100 - 0.2 * first[:, 0]], 35)
    second[:300] = (first + np.outer(disparity, [1, 0.2]) + random.normal(0, 0.3, (500, 2)))[:300]
    verified = hm.verify_matches(first, second)
    assert (verified.found, verified.motion) == (True, "epipolar")
    assert f1(verified.inliers, np.arange(500) < 300) > 0.97


@pytest.mark.parametrize(("count", "right", "scale", "motion"), [(1000, 20, 1, "rigid"), (300, 100, 2.3, "similarity")])
def test_in_space(count, right, scale, motion, device):
    first, second, truth = in_space(count, right, scale)
    verified = hm.verify_matches(first, second, device=device)
    assert (verified.found, verified.motion) == (True, motion)
    assert f1(verified.inliers, truth) > 0.9
    assert np.allclose(verified.transform.rotation, TURN, atol=0.01)


@pytest.mark.parametrize("seed", [0, 1, 3])
def test_a_room_is_not_squashed_onto_a_wall(seed):
    random = np.random.default_rng(seed)
    room = random.uniform(0, (6, 4, 3), (1000, 3))
    room[np.arange(1000), random.integers(0, 3, 1000)] = 0
    wall = random.normal(room, 0.1) @ np.linalg.qr(random.normal(size=(3, 3)))[0] * (1, 0.7, 0)
    wall[150:] = random.permutation(wall[150:])
    assert not hm.verify_matches(room, wall).found


def test_a_stretch_in_space_is_still_affine():
    first, second, truth = in_space(600, 200)
    verified = hm.verify_matches(first * (1, 1.1, 1), second)
    assert (verified.found, verified.motion) == (True, "affine")
    assert f1(verified.inliers, truth) > 0.95


@pytest.mark.parametrize("make", [on_a_plane, in_space])
@pytest.mark.parametrize("count", [0, 1, 3, 8, 60, 800])
def test_wrong_or_too_few_matches_are_no_error_and_no_find(make, count):
    first, second, _ = make(800, 0)
    verified = hm.verify_matches(first[:count], second[:count])
    assert (verified.found, verified.inliers.shape, verified.confidence.sum()) == (False, (count,), 0)
    assert not verified.inliers.any()


def test_repeats_count_once_and_share_their_answer():
    first, second, truth = on_a_plane(100, 30)
    thrice = hm.verify_matches(*(side.repeat(3, 0) for side in (first, second)))
    assert np.array_equal(thrice.inliers, truth.repeat(3))
    assert thrice.evidence == pytest.approx(hm.verify_matches(first, second).evidence)
    assert not hm.verify_matches(first[:3].repeat(30, 0), second[:3].repeat(30, 0)).found
    assert not hm.verify_matches(first, second[:1].repeat(100, 0)).found


def test_the_shapes_of_opencv_and_kornia_and_lists():
    sets = [on_a_plane(count, 40, seed) for seed, count in enumerate([150, 150, 170])]
    first, second, truth = sets[0]
    assert np.array_equal(hm.verify_matches(np.float32(first)[:, None], np.float32(second)[:, None]).inliers, truth)
    batch = hm.verify_matches(*(torch.tensor(np.array([pair[side] for pair in sets[:2]])) for side in (0, 1)))
    assert all(torch.equal(verified.inliers, torch.tensor(truth)) for verified in batch)
    several = hm.verify_matches(*([pair[side] for pair in sets] + [np.empty((0, 2))] for side in (0, 1)))
    assert [int(verified.inliers.sum()) for verified in pickle.loads(pickle.dumps(several))] == [40, 40, 40, 0]


def test_a_mirror_image_is_found_only_on_request():
    first, second, truth = on_a_plane(200, 80)
    assert not hm.verify_matches(first * (-1, 1), second).found
    assert np.array_equal(hm.verify_matches(first * (-1, 1), second, allow_mirror=True).inliers, truth)


def test_a_prior_chooses_between_two_motions():
    first = np.random.default_rng(0).uniform(0, 700, (300, 2))
    second = np.r_[first[:200] @ [[0, 1], [-1, 0]], first[200:] + 3]
    assert np.array_equal(hm.verify_matches(first, second).inliers, np.arange(300) < 200)
    assert np.array_equal(hm.verify_matches(first, second, prior=np.eye(3)).inliers, np.arange(300) >= 200)


@pytest.mark.parametrize(
    ("second", "message"),
    [(np.ones((9, 2)), "use `match_points`"), (np.full((8, 2), np.nan), "row 0"), (np.ones((8, 4)), "a point per row")],
)
def test_bad_input_names_its_cause(second, message):
    with pytest.raises(ValueError, match=message):
        hm.verify_matches(np.eye(8, 2), second)
