import itertools

import numpy as np
import pytest

import hopmatch as hm
from benchmarks.problems import points
from benchmarks.problems.points import FIELD_OF_VIEW, IMAGE, PANORAMA

MAP = np.random.default_rng(0).uniform(0, 3000, (1500, 2))


def heading(case, **options):
    return hm.locate_in_panorama(case.first, case.second, FIELD_OF_VIEW, IMAGE, PANORAMA, **options)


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


@pytest.mark.parametrize("azimuth", [0, 0.1, 13, 180, 345, 359.9])
def test_every_heading_with_the_seam(azimuth, device):
    case = points.skyline(azimuth, round(azimuth))
    spurious = points.Case(np.r_[case.first, [[700, 500]]], case.second, None, 1)
    where = heading(spurious, device=device)
    assert where.found
    assert abs((where.azimuth - azimuth + 180) % 360 - 180) < 0.2
    assert np.array_equal(where.assignment, [*case.truth, -1])
    assert where.distance_ratio > 0.95


def test_another_panorama_and_a_mirror_image_are_not_found():
    for seed in range(8):
        case = points.skyline(40, seed)
        assert not heading(points.Case(case.first, points.skyline(40, seed + 99).second, None, 1)).found
        assert not heading(points.Case(case.first * (-1, 1) + (IMAGE[0], 0), case.second, None, 1)).found


def test_the_classic_search_works_away_from_the_seam_only():
    inside, across = points.skyline(100, 1), points.skyline(0, 1)
    assert np.array_equal(heading(inside, preset="classic").assignment, inside.truth)
    assert abs(heading(inside, preset="classic").azimuth - 100) < 1
    assert not np.array_equal(heading(across, preset="classic").assignment, across.truth)
    assert hm.locate(MAP[:5] * 2, MAP[:14], preset="classic").assignment.tolist() == list(range(5))
    with pytest.raises(ValueError, match="combinations"):
        hm.locate(MAP[:9], MAP, preset="classic")


def test_the_measures_are_correlations_of_the_published_matrices():
    def matrices(own):
        pairs = list(itertools.combinations(range(6), 2))
        lengths = np.array([np.hypot(*(own[a] - own[b])) for a, b in pairs])
        sides = [np.sign(np.linalg.det(own[[b, c]] - own[a])) for a, b in pairs for c in range(6) if c not in (a, b)]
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


def test_sizes_given_the_wrong_way_round_are_noticed():
    case = points.skyline(200, 0)
    with pytest.raises(ValueError, match=r"outside `panorama_size`.*\(width, height\)"):
        hm.locate_in_panorama(case.first, case.second, 60, IMAGE, PANORAMA[::-1])
