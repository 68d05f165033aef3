import pickle

import numpy as np
import pytest

import hopmatch as hm
from benchmarks.problems import points
from benchmarks.problems.points import FIELD_OF_VIEW, IMAGE, PANORAMA


def heading(case, **options):
    return hm.locate_in_panorama(case.first, case.second, FIELD_OF_VIEW, IMAGE, PANORAMA, **options)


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


def test_sizes_given_the_wrong_way_round_are_noticed():
    case = points.skyline(200, 0)
    with pytest.raises(ValueError, match=r"outside `panorama_size`.*\(width, height\)"):
        hm.locate_in_panorama(case.first, case.second, 60, IMAGE, PANORAMA[::-1])


def posts(random):
    """60 objects on a lattice along the horizon, as a camera at 0 degrees sees them, and in the panorama."""
    column, row = np.divmod(random.permutation(48 * 3)[:60], 3)
    turn, down = (column - 24) * np.pi / 24, -0.04 * row
    focal = IMAGE[0] / 2 / np.tan(np.radians(FIELD_OF_VIEW / 2))
    image = (focal * np.c_[np.tan(turn), down / np.cos(turn)] + np.divide(IMAGE, 2))[abs(turn) < 0.5]
    return image, np.c_[turn % (2 * np.pi), down] * PANORAMA[0] / (2 * np.pi) + (0, PANORAMA[1] / 2)


def test_unrelated_lattices_are_not_found():
    random = np.random.default_rng(0)
    assert not any(heading(points.Case(posts(random)[0], posts(random)[1], None, 1)).found for _ in range(50))


def test_five_to_seven_objects_are_enough():
    assert all(heading(points.skyline(9 * seed, 100 + seed)).found for seed in range(40))


@pytest.mark.parametrize("options", [{}, {"noise": None}, {"solver": hm.MeanField()}])
def test_solver_trace_and_confidence(options):
    case = points.skyline(200, 0)
    where = pickle.loads(pickle.dumps(heading(case, trace=True, **options)))
    assert (where.found, where.motion) == (True, "rotation")
    assert case.truth.tolist() in where.network.state.tolist()
    assert len(where.network.trace.energy) > 1
    assert where.confidence.min() > 0.9
    assert where.candidates[0].azimuth == where.azimuth == pytest.approx(200, abs=0.2)
