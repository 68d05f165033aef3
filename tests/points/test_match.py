import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from skimage.data import stereo_motorcycle

import hopmatch as hm
from benchmarks.problems import points, regions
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
    assert scores["precision"] >= 95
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


def described(count, axes, blur, features=32):
    """Two overlapping sets whose partners have descriptors that differ by `blur`."""
    case, random = points.clustered(count, 0, axes, scaled=False), np.random.default_rng(0)
    other = random.normal(size=(count, features))
    looks = np.where(case.truth[:, None] >= 0, other[case.truth], random.normal(size=other.shape))
    return case, (looks + random.normal(0, blur, looks.shape), other)


@pytest.mark.parametrize(("count", "axes"), [(300, 2), (1200, 3), (7000, 2)])
def test_descriptors_pair_any_number_of_points(count, axes):
    case, descriptors = described(count, axes, 1.0)
    match = hm.match_points(case.first, case.second, descriptors=descriptors)
    assert match.found
    assert min(pair_scores(match.assignment, case.truth).values()) > 93


@pytest.mark.parametrize(("blur", "features"), [(1.2, 8), (30, 8), (0.3, 1)])
def test_weak_descriptors_do_no_worse_than_none(blur, features):
    case, descriptors = described(300, 2, blur, features)
    match = hm.match_points(case.first, case.second, descriptors=descriptors)
    assert pair_scores(match.assignment, case.truth)["recall"] > 95


def test_keypoints_of_a_real_pair_beat_the_ratio_test():
    cv2 = pytest.importorskip("cv2")
    left, right, disparity = stereo_motorcycle()
    found = [cv2.SIFT_create(1500).detectAndCompute(image, None) for image in (left, right)]
    first, second = (cv2.KeyPoint_convert(keypoints) for keypoints, _ in found)
    x, y = first.round().astype(int).T
    is_right = cdist(first - np.outer(np.nan_to_num(disparity[y, x], posinf=1e4), [1, 0]), second) < 3
    distance = cdist(found[0][1], found[1][1])
    passes = np.divide(*np.sort(distance)[:, :2].T) < 0.8
    by_ratio = is_right[passes, distance[passes].argmin(1)]
    match = hm.match_points(first, second, descriptors=(found[0][1], found[1][1]))
    ours = is_right[match.assignment >= 0, match.assignment[match.assignment >= 0]]
    assert (match.found, match.motion) == (True, "epipolar")
    assert ours.sum() > 1.05 * by_ratio.sum()
    assert ours.mean() > by_ratio.mean() - 0.03


def test_landmarks_that_are_deformed_by_more_than_their_spacing():
    recalls = []
    for seed in range(5):
        random = np.random.default_rng(seed)
        turn = np.linspace(0, 2 * np.pi, 25)[:-1, None]
        outline = np.c_[2 * np.cos(turn), np.sin(turn)] * (1 + 0.3 * np.sin(3 * turn + 1))
        first = np.r_[outline, random.normal(0.2, 0.3, (6, 2))]
        second = first * (0.7, 1.2) + 0.25 * np.sin(1.8 * first[:, ::-1] + seed) + random.normal(0, 0.04, (30, 2))
        recalls.append((hm.match_points(regions.similarity(random)(first), second).assignment == np.arange(30)).mean())
    assert np.mean(recalls) >= 0.95


def test_a_wide_lens_loses_no_pairs():
    random = np.random.default_rng(0)
    first = random.uniform(-1, 1, (400, 2))
    second = 1000 * first * (1 - 0.03 * np.square(first).sum(1, keepdims=True)) + random.normal(0, 0.3, (400, 2))
    assert (hm.match_points(first, second).assignment == np.arange(400)).mean() > 0.98
    assert (hm.locate(first[first[:, 0] > 0.5], second).assignment >= 0).mean() > 0.98
