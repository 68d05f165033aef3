"""No result depends on where the model's origin is."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import hopmatch as hm
from benchmarks.problems import poses

UTM = np.array([5e5, 4.2e6, 300])
TURN = Rotation.from_rotvec([1.6, -1.6, 0.8], degrees=True).as_matrix()  # 2.4 degrees


def centre_of(pose):
    return -pose.rotation.T @ pose.translation


def solve(case, origin, known):
    """The prior is turned, and knows the camera's centre or the object's place exactly."""
    rotation = TURN @ case.rotation
    translations = {"camera": -rotation @ (centre_of(case) + origin), "object": case.translation - rotation @ origin}
    prior = hm.PosePrior(rotation, translations[known], 3, 0.001) if known else None
    return hm.match_pose(case.model + origin, case.image, case.intrinsics, prior=prior)


@pytest.mark.parametrize("known", [None, "camera", "object"])
@pytest.mark.parametrize("focal", [1200, 30_000])
def test_a_model_in_utm_gives_the_pose_of_one_at_the_origin(known, focal):
    case = poses.generated(25, 3, focal=focal)
    near, far = solve(case, np.zeros(3), known), solve(case, UTM, known)
    assert far.found
    assert case.degrees_off(far.rotation) < 0.3
    assert np.array_equal(far.assignment, near.assignment)
    assert far.evidence == pytest.approx(near.evidence, abs=1e-3)
    np.testing.assert_allclose(far.rotation, near.rotation, atol=1e-7)
    np.testing.assert_allclose(centre_of(far) - UTM, centre_of(near), atol=1e-5)
    if known == "camera":
        np.testing.assert_allclose(centre_of(far) - UTM, centre_of(case), atol=0.002)


def test_a_rounded_prior_holds_in_utm():
    case = poses.generated(25, 3)
    rotation = (TURN @ case.rotation).round(3)
    prior = hm.PosePrior(rotation, -rotation @ (centre_of(case) + UTM), 3, 0.1)
    assert case.degrees_off(hm.match_pose(case.model + UTM, case.image, case.intrinsics, prior=prior).rotation) < 0.3


def test_an_object_may_turn_about_its_corner():
    case, corner = poses.generated(25, 3), np.ones(3)
    prior = hm.PosePrior(TURN @ case.rotation, case.translation + case.rotation @ corner, 3, 0.001)
    assert case.degrees_off(hm.match_pose(case.model - corner, case.image, case.intrinsics, prior=prior).rotation) < 0.3


def test_the_covariance_is_of_a_turn_after_r_and_of_t_about_the_callers_origin():
    case = poses.generated(25, 3)
    origin = np.array([30.0, -20, 10])
    match = solve(case, origin, None)
    inliers = (case.model + origin)[match.assignment >= 0]

    def pixels(change):
        rotation = Rotation.from_rotvec(change[:3]).as_matrix() @ match.rotation
        seen = (inliers @ rotation.T + match.translation + change[3:]) @ case.intrinsics.T
        return (seen[:, :2] / seen[:, 2:]).ravel()

    jacobian = np.stack([(pixels(step) - pixels(-step)) / 2e-6 for step in 1e-6 * np.eye(6)], 1)
    expected = np.linalg.inv(jacobian.T @ jacobian)
    scale = np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    np.testing.assert_allclose(match.covariance / scale, expected / scale, atol=1e-3)
    np.testing.assert_allclose(-match.start[:, :3].T @ match.start[:, 3], centre_of(match), atol=0.5)
