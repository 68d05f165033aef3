import numpy as np
import pytest
import torch

import hopmatch as hm
from benchmarks.problems import points
from hopmatch.scores import pair_scores


@pytest.mark.parametrize(
    ("count", "axes"),
    [(200, 2), pytest.param(200, 3, marks=pytest.mark.real_gpu), pytest.param(900, 2, marks=pytest.mark.real_gpu)],
)
@pytest.mark.parametrize("motion", ["similarity", "rigid"])
def test_clustered_points_with_outliers_on_both_sides(count, axes, motion, device):
    case = points.clustered(count, 1, axes, scaled=motion != "rigid")
    match = hm.match_points(case.first, case.second, case.noise, motion=motion, device=device)
    scores, paired = pair_scores(match.assignment, case.truth), case.truth >= 0
    assert match.found
    assert scores["recall"] >= 95
    assert scores["precision"] > pair_scores(match.start, case.truth)["precision"] + 5
    assert (match.transform(case.first[paired]) - case.second[case.truth[paired]]).std() < 1.1 * case.noise
    assert motion != "rigid" or match.transform.scale == pytest.approx(1)


@pytest.mark.parametrize("axes", [2, 3])
def test_nothing_matches_in_unrelated_sets_or_mirror_images(axes):
    for seed in range(4):
        unrelated, case = points.clustered(60, seed, axes, outliers=1), points.clustered(60, seed, axes, outliers=0)
        for first, second in (unrelated.first, unrelated.second), (case.first * [-1, 1, 1][:axes], case.second):
            match = hm.match_points(first, second, 1.0)
            assert not match.found
            assert (match.assignment == -1).all()


def test_descriptors_break_a_symmetry():
    half = np.random.default_rng(0).uniform(50, 400, (12, 2))
    both, looks = torch.tensor(np.r_[half, -half]), torch.randn((24, 8), generator=torch.Generator().manual_seed(0))
    assert hm.match_points(both, both).verdict == "ambiguous"
    match = hm.match_points(both, both, descriptors=(looks, looks.roll(12, 0) + 0.1))
    assert match.found
    assert torch.equal(match.assignment, torch.arange(24).roll(12))


@pytest.mark.parametrize(
    ("first", "message"),
    [
        (np.eye(3)[:2], "too few points"),
        (np.ones((5, 3)), "coincident"),
        (np.outer(range(5), [1, 2, 3]), "collinear"),
        (np.full((5, 3), np.nan), "NaN or infinity in row 0"),
        (np.ones((3, 9)), "a point per row"),
        (np.eye(4, 2), r"`second` must be \(n, 2\)"),
        (np.zeros((10**5, 3)), "the limit"),
    ],
)
def test_bad_input_names_its_cause(first, message):
    with pytest.raises(ValueError, match=message):
        hm.match_points(first, np.eye(4, 3))
