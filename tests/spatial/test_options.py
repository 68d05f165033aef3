"""What means the same in every task."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import hopmatch as hm
from benchmarks.problems import points, regions, repeats
from hopmatch.scores import pair_scores


def test_a_list_of_any_sizes_gives_what_single_calls_do():
    cases = [regions.generated("mosaic", count, count, jitter=0.03) for count in (30, 12, 28, 90, 2, 33)]
    scenes, models = [case.scene for case in cases], [case.model for case in cases]
    models[2] = regions.generated("mosaic", 28, 99).model
    together = hm.match_surfaces(scenes, models)
    assert [match.found for match in together] == [True, True, False, True, False, True]
    for match, alone in zip(together, map(hm.match_surfaces, scenes, models), strict=True):
        assert (match.verdict, match.motion) == (alone.verdict, alone.motion)
        assert np.array_equal(match.assignment, alone.assignment)
        assert np.allclose(match.transform.matrix, alone.transform.matrix, rtol=1e-3)
        assert np.allclose(match.confidence, alone.confidence, atol=0.01)


def test_lists_of_points_may_differ_in_size_and_axes_and_one_set_serves_all():
    cases = [points.clustered(count, 0, axes) for count, axes in [(60, 2), (50, 3), (52, 2), (45, 3)]]
    matches = hm.match_points([case.first for case in cases], [case.second for case in cases])
    assert all(
        pair_scores(match.assignment, case.truth)["recall"] > 95 for match, case in zip(matches, cases, strict=True)
    )
    both = hm.match_points([cases[0].first, cases[2].first], cases[0].second)
    assert [match.found for match in both] == [True, False]
    with pytest.raises(ValueError, match=r"equally long.*\[2, 3\]"):
        hm.match_points([cases[0].first] * 2, [cases[0].second] * 3)


@pytest.mark.parametrize("shift", [(0, 0), (8, -6)])
def test_a_prior_decides_on_a_lattice(shift):
    lattice = 50.0 * np.mgrid[:9, :9].reshape(2, -1).T
    tiles = [
        hm.Regions.from_polygons(corners[:, None] + [(0, 0), (40, 0), (40, 40), (0, 40)])
        for corners in (lattice, lattice + shift)
    ]
    for match, sets in (hm.match_points, (lattice, lattice + shift)), (hm.match_surfaces, tiles):
        assert match(*sets).verdict == "ambiguous"
        aligned = match(*sets, prior=np.eye(3))
        assert (aligned.found, aligned.assignment.tolist()) == (True, list(range(81)))


def test_a_prior_that_is_somewhat_off_still_serves_and_a_far_one_finds_nothing():
    case = regions.generated("mosaic", 80, 0)
    truth, width = hm.match_surfaces(case.scene, case.model), np.median(case.model.areas) ** 0.5
    off, far = (truth.transform.matrix + np.outer([widths * width, 0, 0], [0, 0, 1]) for widths in (1.2, 9))
    results = hm.match_surfaces([case.scene] * 4, case.model, prior=[truth.transform, off, None, far])
    assert all(np.array_equal(match.assignment, truth.assignment) for match in results[:3])
    assert (results[3].found, results[3].assignment.max()) == (False, -1)


def test_a_prior_that_mirrors_needs_no_permission():
    first = np.random.default_rng(0).uniform(0, 100, (40, 2))
    match = hm.match_points(first, first * (1, -1), prior=[[1, 0, 0], [0, -1, 0]])
    assert (match.found, match.assignment.tolist()) == (True, list(range(40)))


@pytest.mark.parametrize(("prior", "message"), [(np.eye(4), "got the shape"), (np.zeros((3, 3)), "invertible")])
def test_a_bad_prior_names_its_cause(prior, message):
    with pytest.raises(ValueError, match=message):
        hm.match_points(np.eye(4, 2), np.eye(4, 2), prior=prior)


@pytest.mark.parametrize("axes", [2, 3])
def test_mirrored_points_are_named_and_matched_only_on_request(axes):
    case = points.clustered(60, 0, axes, outliers=0.1)
    mirrored = case.first * [-1, 1, 1][:axes]
    assert hm.match_points(mirrored, case.second).verdict == "mirror image"
    match = hm.match_points(mirrored, case.second, allow_mirror=True)
    assert pair_scores(match.assignment, case.truth)["recall"] > 95
    assert np.linalg.det(match.transform.rotation) == pytest.approx(-1)


def test_confident_pairs_are_right_and_doubtful_ones_often_are_not():
    cases = [points.clustered(200, seed, noise=2) for seed in range(4)]
    matches = hm.match_points([case.first for case in cases], [case.second for case in cases])
    confidence = np.concatenate([match.confidence for match in matches])
    assignment = np.concatenate([match.assignment for match in matches])
    is_right = assignment == np.concatenate([case.truth for case in cases])
    assert np.array_equal(confidence > 0, assignment >= 0)
    assert (confidence > 0.9).sum() > 150
    assert is_right[confidence > 0.9].mean() >= 0.95
    assert is_right[(confidence > 0) & (confidence < 0.7)].mean() < 0.85


def test_an_ambiguous_answer_is_never_confident():
    grid = repeats.rooms(range(5), range(6))
    assert 0 < hm.match_surfaces(grid, grid).confidence.max() <= 0.5


def test_a_trace_shows_the_energy_falling_and_changes_nothing():
    case = regions.generated("mosaic", 40, 0, jitter=0.05)
    traced = hm.match_surfaces(case.scene, case.model, trace=True)
    energy = traced.network.trace.energy
    assert np.array_equal(traced.assignment, hm.match_surfaces(case.scene, case.model).assignment)
    assert (np.diff(energy, axis=0) <= 1e-4).all()
    assert energy[-1].min() < -100
    assert traced.network.graded.shape[1:] == (32, 32)


@settings(max_examples=12)
@given(st.floats(-9, 9), st.floats(-1e5, 1e5), st.sampled_from([2, 3]))
def test_no_default_depends_on_the_units(power, offset, axes):
    case = points.clustered(50, 3, axes)
    first, second = (10**power * (places + offset) for places in (case.first, case.second))
    assert np.array_equal(
        hm.match_points(first, second).assignment, hm.match_points(case.first, case.second).assignment
    )


def test_results_are_ordinary_tensors():
    first = torch.rand((30, 2), generator=torch.Generator().manual_seed(0), requires_grad=True)
    match = hm.match_points(first, first.detach() * 2)
    (first[match.assignment] * match.confidence[:, None] + match.transform(first)).sum().backward()
    match.assignment.add_(1)
    assert first.grad.isfinite().all()
