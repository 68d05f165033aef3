import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

import hopmatch as hm

RANDOM = np.random.default_rng(0)
PLANE, SPACE = RANDOM.uniform(0, 600, (150, 2)), RANDOM.uniform(0, 600, (150, 3))
TURN = Rotation.from_euler("z", 130, degrees=True).as_matrix()[:2, :2]
TILT = Rotation.from_rotvec([1, 2, 0.5]).as_matrix()


def through(matrix, points):
    mapped = np.c_[points, np.ones(len(points))] @ np.transpose(matrix)
    return mapped[:, :-1] / mapped[:, -1:]


def with_depth(points):
    """A second view of a rough, rolling surface."""
    disparity = 25 * np.sin(points[:, 0] / 130) * np.cos(points[:, 1] / 110) + 3 * np.sin(points.sum(1))
    return (points + np.outer(disparity, [1, 0])) @ TURN.T


MAPS = {
    ("translation", 2): lambda points: points + 40,
    ("rigid", 2): lambda points: points @ TURN.T + 40,
    ("similarity", 2): lambda points: 1.7 * points @ TURN.T + 40,
    ("affine", 2): lambda points: points @ [[1, 0.3], [-0.1, 0.8]] @ TURN.T,
    ("homography", 2): lambda points: through([[1, 0.1, 5], [0, 1.1, 9], [4e-4, 2e-4, 1]], points) @ TURN.T,
    ("epipolar", 2): with_depth,
    ("smooth", 2): lambda points: points + 15 * np.sin(points[:, ::-1] / 150),
    ("translation", 3): lambda points: points + 40,
    ("rigid", 3): lambda points: points @ TILT.T + 40,
    ("similarity", 3): lambda points: 1.7 * points @ TILT.T,
    ("affine", 3): lambda points: points * (1.1, 0.95, 1) @ TILT.T,
    ("smooth", 3): lambda points: points + 1e-4 * np.roll(points, 1, 1) ** 2,
}


@pytest.mark.parametrize(("motion", "axes"), MAPS)
@pytest.mark.parametrize("is_named", [False, True])
def test_each_motion_is_recognised_and_maps_points_that_it_has_not_seen(motion, axes, is_named):
    points = PLANE if axes == 2 else SPACE
    mapped = MAPS[motion, axes](points)
    seen = mapped[20:140] + np.random.default_rng(1).normal(0, 0.2, (120, axes))
    match = hm.match_points(points[:120], seen, motion=motion if is_named else "auto")
    assert (match.found, match.motion) == (True, motion)
    assert (match.assignment[20:] == np.arange(100)).mean() >= 0.95
    errors = np.linalg.norm(match.transform(points[140:]) - mapped[140:], axis=1)
    assert np.median(errors) < {"epipolar": 4, "smooth": 1}.get(motion, 0.15)


def test_an_epipolar_matrix_is_the_fundamental_one():
    second = with_depth(PLANE)
    matrix = hm.match_points(PLANE, second).transform.matrix
    lines = np.c_[PLANE, np.ones(150)] @ matrix.T
    assert np.linalg.matrix_rank(matrix, 1e-12) == 2
    assert np.abs((lines * np.c_[second, np.ones(150)]).sum(1) / np.hypot(*lines[:, :2].T)).max() < 1e-3


def test_a_transform_describes_its_nearest_similarity_and_keeps_the_kind_of_its_input():
    transform = hm.match_points(torch.tensor(PLANE), torch.tensor(PLANE * (2, 1.62) @ TURN.T + 5)).transform
    assert (transform.scale, np.degrees(transform.angle)) == pytest.approx((1.8, 130))
    assert torch.allclose(transform.translation, torch.tensor([5.0, 5]).double())
    assert isinstance(transform(PLANE), np.ndarray)
    assert isinstance(transform(torch.tensor(PLANE)), torch.Tensor)


@pytest.mark.parametrize(("motion", "points"), [("projective", PLANE), ("homography", SPACE)])
def test_a_motion_that_does_not_apply_is_refused_with_the_choices(motion, points):
    with pytest.raises(ValueError, match=r"`motion` must be one of \['auto', 'translation'"):
        hm.match_points(points, points, motion=motion)
