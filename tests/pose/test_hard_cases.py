"""Few points seen, many points, repeating structure, and the arguments that all tasks share."""

from dataclasses import replace

import numpy as np
import pytest

import hopmatch as hm
from benchmarks.problems import poses
from hopmatch.pose.hypotheses import Proposer
from hopmatch.pose.scene import Scene
from hopmatch.scores import pair_scores


def solve(case, **options):
    return hm.match_pose(case.model, case.image, case.intrinsics, **options)


def test_unrelated_lattices_give_no_pose():
    matches = [solve(poses.unrelated_lattices(seed)) for seed in range(12)]
    assert not any(match.found for match in matches)
    assert max(match.evidence for match in matches) < 2


@pytest.mark.parametrize("seed", range(4))
def test_eight_points_of_ten_are_enough(seed):
    case = poses.generated(10, seed)
    match = solve(case)
    assert match.found
    assert np.array_equal(match.assignment, case.truth)


@pytest.mark.parametrize("seed", range(4))
def test_a_prior_finds_a_model_of_which_a_fifth_is_seen(seed):
    case = poses.partly_seen(120, 24, 16, seed)
    match = solve(case, prior=case.prior(seed, 3, 0.1))
    assert match.found
    assert case.degrees_off(match.rotation) < 0.5
    assert min(pair_scores(match.assignment, case.truth).values()) > 90


@pytest.mark.parametrize("seed", range(4))
def test_four_exact_points_under_a_tight_prior_and_not_without(seed):
    case = poses.generated(4, seed)
    case, prior = replace(case, image=case.pixels()), case.prior(seed, 1, 0.05)
    match = solve(case, prior=prior)
    assert match.found
    assert match.assignment.tolist() == [0, 1, 2, 3]
    assert not solve(case).found
    assert not solve(
        replace(case, image=case.image + np.random.default_rng(0).normal(0, 40, (4, 2))), prior=prior
    ).found


def test_hundreds_of_points_need_no_prior_and_far_less_than_all_triples():
    case = poses.generated(300, 0)
    match = solve(case)
    assert match.found
    assert min(pair_scores(match.assignment, case.truth).values()) > 97
    scene = Scene.of(case.model, case.image, case.intrinsics, 1.0, None, "cpu")
    assert Proposer(scene).work < len(case.image) ** 3 / 50


@pytest.mark.parametrize("layout", ["clumps", "noisy"])
def test_small_triples_are_not_used_where_they_would_miss(layout):
    case, random = poses.generated(120, 0), np.random.default_rng(0)
    clumps = case.model[:12].repeat(10, 0) + random.normal(0, 0.06, (120, 3))
    model, noise = (clumps, 1) if layout == "clumps" else (case.model, 5)
    assert not Proposer(Scene.of(model, case.image, case.intrinsics, noise, None, "cpu")).is_local


@pytest.mark.parametrize("noise", [0.3, 4])
def test_the_noise_is_measured(noise):
    case = poses.generated(30, 0)
    image = case.pixels() + np.random.default_rng(0).normal(0, noise, (30, 2))
    match = solve(replace(case, image=image), noise=None)
    assert match.found
    assert match.inliers == 30
    assert match.noise == pytest.approx(noise, rel=0.2)


@pytest.mark.parametrize("solver", [None, hm.Hopfield()])
def test_solver_trace_and_confidence(solver):
    case = poses.generated(15, 0)
    match = solve(case, solver=solver, trace=True)
    assert (match.found, match.motion) == (True, "camera")
    assert match.assignment.tolist() in match.network.state.tolist()
    assert len(match.network.trace.energy) > 1
    assert match.network.graded.shape[1:] == (15, len(case.image))
    assert np.array_equal(match.confidence > 0.9, case.truth >= 0)


def test_a_point_between_two_detections_is_unsure():
    case = poses.generated(15, 0)
    pixels = case.pixels()
    match = solve(replace(case, image=np.r_[pixels[1:], pixels[0] + [[1, 0], [-1, 0]]]))
    assert 0.3 < match.confidence[0] < 0.8
    assert match.confidence[1:].min() > 0.9
