import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

import hopmatch as hm
from benchmarks.problems import poses
from hopmatch.scores import pair_scores


def solve(case, **options):
    return hm.match_pose(case.model, case.image, case.intrinsics, **options)


def pixels(model, intrinsics, rotation, shift):
    seen = (model @ rotation.T + shift) @ intrinsics.T
    return seen[:, :2] / seen[:, 2:], seen[:, 2]


@pytest.mark.parametrize("scene", [{}, {"focal": 500}, {"focal": 30_000}, {"flat": True}])
@pytest.mark.parametrize("pair_term", [False, True])
def test_the_pose_is_found_and_its_inliers_hold_under_it(scene, pair_term, device):
    case = poses.generated(25, 3, **scene)
    match = solve(case, pair_term=pair_term, device=device)
    assert match.found or (scene.get("flat") and match.verdict == "ambiguous")
    assert case.degrees_off(match.rotation) < 1
    assert min(pair_scores(match.assignment, case.truth).values()) > 90
    paired = match.assignment >= 0
    projected, depth = pixels(case.model[paired], case.intrinsics, match.rotation, match.translation)
    assert (
        match.inliers
        == len(set(match.assignment[paired]))
        == (np.hypot(*(projected - case.image[match.assignment[paired]]).T) < 4).sum()
    )
    assert (depth > 0).all()


def test_an_absent_object_is_not_found():
    match = solve(replace(poses.generated(20, 0), model=poses.generated(20, 1).model))
    assert (match.found, match.inliers, match.candidates) == (False, 0, ())
    assert np.isnan(match.rotation).all()


def test_a_prior_handles_hundreds_of_points():
    case = poses.generated(400, 0)
    rotation = Rotation.from_rotvec([2, -2, 3], degrees=True).as_matrix() @ case.rotation
    match = solve(case, prior=hm.PosePrior(rotation, case.translation + 0.08, 3, 0.1))
    assert match.found
    assert case.degrees_off(match.rotation) < 0.1
    with pytest.raises(ValueError, match="Without a `prior` the limit"):
        solve(case)


def test_a_symmetric_model_is_ambiguous_until_a_prior_decides():
    case = poses.generated(10, 0)
    model = np.r_[case.model, case.model * (-1, -1, 1)]
    case = replace(case, model=model, image=pixels(model, case.intrinsics, case.rotation, case.translation)[0])
    match = solve(case)
    assert match.verdict == "ambiguous"
    assert sorted(round(case.degrees_off(pose.rotation)) for pose in match.candidates) == [0, 180]
    assert solve(case, prior=hm.PosePrior(case.rotation, case.translation, 10, 1)).found


def test_a_far_plane_is_ambiguous_with_its_flip():
    case = poses.generated(25, 0, focal=400_000, flat=True)
    match = solve(case)
    assert match.verdict == "ambiguous"
    assert min(case.degrees_off(pose.rotation) for pose in match.candidates) < 1


def test_several_models_share_no_detection_and_tensors_stay_tensors():
    cases = [poses.generated(15, seed) for seed in (0, 1)]
    image = torch.tensor(np.concatenate([case.image for case in cases]))
    matches = hm.match_pose([case.model for case in cases], image, cases[0].intrinsics)
    assert all(
        match.found and case.degrees_off(match.rotation.numpy()) < 1 for case, match in zip(cases, matches, strict=True)
    )
    assert set(matches[0].assignment.tolist()) & set(matches[1].assignment.tolist()) == {-1}


CUBE, K = np.array(list(itertools.product([0.0, 1], repeat=3))), np.diag([900.0, 900, 1])


@pytest.mark.parametrize(
    ("model", "image", "intrinsics", "message"),
    [
        (CUBE[:3], CUBE[:, 1:], K, "too few points"),
        (CUBE * 0, CUBE[:, 1:], K, "coincident"),
        (np.outer(range(8), [1, 1, 1]), CUBE[:, 1:], K, "collinear"),
        (CUBE, CUBE[:, 1:] * np.nan, K, "NaN"),
        (CUBE, CUBE[:, 1:], K * [1, 0, 1], "singular"),
        (CUBE, CUBE[:, 1:], K + np.eye(3, k=-2), "transposed"),
    ],
)
def test_bad_input_names_its_cause(model, image, intrinsics, message):
    with pytest.raises(ValueError, match=message):
        hm.match_pose(model, image, intrinsics)


def test_detections_on_one_line_are_not_a_pose():
    assert not hm.match_pose(CUBE, np.outer(range(8), [50, 20]), K).found


def test_a_prior_that_looks_elsewhere_finds_nothing_and_a_stray_detection_does_no_harm():
    case = poses.generated(20, 0)
    assert not solve(case, prior=hm.PosePrior(np.eye(3), [50, 0, 5], 3, 0.2)).found
    assert solve(replace(case, image=np.r_[case.image, [[1e6, 1e6]]])).found
