import itertools
import pickle
from importlib import import_module

import numpy as np
import pytest

import hopmatch as hm
from benchmarks.problems import points

MAP = np.random.default_rng(0).uniform(0, 3000, (1500, 2))


@pytest.mark.real_gpu
@pytest.mark.parametrize("seed", range(4))
def test_a_patch_is_found_and_its_mirror_image_is_not(seed, device):
    case, mirrored = points.patch(MAP, seed), points.patch(MAP, seed, present=False)
    where = hm.locate(case.first, MAP, case.noise, device=device)
    assert where.found
    assert np.array_equal(where.assignment[case.truth >= 0], case.truth[case.truth >= 0])
    assert min(where.distance_ratio, where.position_relation) > 0.95
    nowhere = hm.locate(mirrored.first, MAP, mirrored.noise, device=device)
    assert (nowhere.found, nowhere.assignment.max()) == (False, -1)


def test_a_repeated_pattern_is_ambiguous():
    case = points.patch(MAP[:300], 0)
    where = hm.locate(case.first, np.r_[MAP[:300], MAP[:300] + 9000], case.noise)
    assert where.verdict == "ambiguous"
    assert sorted(place.assignment.max() // 300 for place in where.candidates[:2]) == [0, 1]


def test_a_sparse_query_in_a_small_map():
    assert hm.locate(MAP[:9] @ [[0, 2], [-2, 0]], MAP[:200]).assignment.tolist() == list(range(9))


def test_a_mirrored_patch_is_named_and_found_on_request():
    case = points.patch(MAP, 1)
    mirrored = case.first * (-1, 1)
    assert hm.locate(mirrored, MAP).verdict == "mirror image"
    where = hm.locate(mirrored, MAP, allow_mirror=True)
    assert np.array_equal(where.assignment[case.truth >= 0], case.truth[case.truth >= 0])
    assert np.linalg.det(where.transform.rotation) == pytest.approx(-1)
    assert np.array_equal(pickle.loads(pickle.dumps(where)).confidence > 0, where.assignment >= 0)


def test_a_prior_decides_between_two_copies():
    case = points.patch(MAP[:300], 0)
    near = hm.locate(case.first, MAP[:300]).transform.matrix + np.outer([9005, 9005, 0], [0, 0, 1])
    where = hm.locate(case.first, np.r_[MAP[:300], MAP[:300] + 9000], prior=near)
    assert where.found
    assert np.array_equal(where.assignment[case.truth >= 0], case.truth[case.truth >= 0] + 300)


def test_the_classic_search_is_for_small_maps():
    assert hm.locate(MAP[:5] * 2, MAP[:14], preset="classic").assignment.tolist() == list(range(5))
    with pytest.raises(ValueError, match="combinations"):
        hm.locate(MAP[:9], MAP, preset="classic")


def test_the_measures_are_correlations_of_the_published_matrices():
    def matrices(places):
        pairs = list(itertools.combinations(range(6), 2))
        lengths = np.array([np.hypot(*(places[a] - places[b])) for a, b in pairs])
        sides = [
            np.sign(np.linalg.det(places[[b, c]] - places[a])) for a, b in pairs for c in range(6) if c not in (a, b)
        ]
        return (lengths[:, None] / lengths).ravel(), sides

    first, second = MAP[:6], MAP[:6] + MAP[6:12] / 3
    expected = [(1 + np.corrcoef(*pair)[0, 1]) / 2 for pair in zip(matrices(first), matrices(second), strict=True)]
    assert [
        hm.distance_ratio_similarity(first, second),
        hm.position_relation_similarity(first, second),
    ] == pytest.approx(expected)
    mirrored = first * (-1, 1)
    assert [
        hm.distance_ratio_similarity(first, mirrored),
        hm.position_relation_similarity(first, mirrored),
    ] == pytest.approx([1, 0])


def test_a_list_of_queries_is_answered_from_the_index_of_a_large_map(monkeypatch):
    monkeypatch.setattr(import_module("hopmatch.points.locate"), "from_neighbourhoods", lambda *_: ())
    stars = np.random.default_rng(1).uniform(0, 10_000, (16_000, 2))
    stars[-5:] = stars[-6]
    cases = [points.patch(stars, seed, present=seed > 0) for seed in range(4)]
    places = hm.locate([case.first for case in cases], stars)
    assert [place.verdict for place in places] == ["mirror image", "found", "found", "found"]
    for place, case in zip(places[1:], cases[1:], strict=True):
        assert np.array_equal(place.assignment[case.truth >= 0], case.truth[case.truth >= 0])
