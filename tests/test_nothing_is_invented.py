"""Unrelated inputs with the structure that real ones have, and that independent clutter lacks."""

from dataclasses import replace

import numpy as np
import pytest

import hopmatch as hm
from benchmarks.problems import poses, repeats


@pytest.mark.parametrize("layout", repeats.POINTS)
def test_points(layout):
    random, make = np.random.default_rng(0), repeats.POINTS[layout]
    firsts, seconds = ([make(random, count) for _ in range(8)] for count in (30, 60))
    assert not any(match.found for match in hm.match_points(firsts, seconds))
    assert not any(hm.locate(*pair, 1.0).found for pair in zip(firsts[:3], seconds, strict=False))


def test_a_hundred_points_on_eight_rows():
    random = np.random.default_rng(0)
    firsts, seconds = ([repeats.POINTS["eight rows"](random, 100) for _ in range(12)] for _ in range(2))
    assert not any(match.found for match in hm.match_points(firsts, seconds, 2.0))


@pytest.mark.parametrize("layout", repeats.REGIONS)
def test_regions(layout):
    random = np.random.default_rng(0)
    plans = [repeats.REGIONS[layout](random, 25) for _ in range(16)]
    pairs = [(scene, model) for at, scene in enumerate(plans) for model in plans[:at]]
    assert np.mean([match.found for match in hm.match_surfaces(*zip(*pairs, strict=True))]) <= 0.01
    assert not hm.recognize(plans[0], plans[1:]).found


@pytest.mark.parametrize("layout", ["road", "doubles"])
def test_pose(layout):
    random = np.random.default_rng(2)
    doubled, flat = random.uniform(-1, 1, (10, 3)).repeat(2, 0), random.uniform(-1, 1, (20, 3)) * (1, 1, 0)
    intrinsics = [[1200, 0, 500], [0, 1200, 500], [0, 0, 1]]
    assert not hm.match_pose(
        doubled if layout == "doubles" else flat, repeats.POINTS[layout](random, 30), intrinsics
    ).found


def test_a_plan_on_a_grid_matches_itself_unless_the_grid_is_even():
    plans = [repeats.REGIONS["plans on one grid"](np.random.default_rng(seed), 25) for seed in range(6)]
    assert all(match.found for match in hm.match_surfaces(plans, plans))
    grid = repeats.rooms(range(5), range(6))
    assert hm.match_surfaces(grid, grid).verdict == "ambiguous"


@pytest.mark.parametrize("shape", [(5, 6), (7, 8), (9, 10), (10, 10)])
def test_a_full_lattice_is_ambiguous(shape):
    lattice = 50.0 * np.mgrid[: shape[0], : shape[1]].reshape(2, -1).T
    tiles = hm.Regions.from_polygons(lattice[:, None] + [(0, 0), (40, 0), (40, 40), (0, 40)])
    assert hm.match_points(lattice, lattice).verdict == hm.match_surfaces(tiles, tiles).verdict == "ambiguous"


def test_a_lattice_is_found_by_its_gaps():
    for seed in range(4):
        random = np.random.default_rng(seed)
        points = repeats.POINTS["lattice"](random, 30)
        match = hm.match_points(points[:27], random.normal(points[3:], 0.5), 0.5)
        assert match.found
        assert np.array_equal(match.assignment[3:], np.arange(24))


@pytest.mark.parametrize("seed", range(4))
def test_a_pose_on_a_flat_lattice_is_found_by_its_gaps(seed):
    random, case = np.random.default_rng(seed), poses.generated(40, seed, flat=True)
    lattice = np.mgrid[-1:1:8j, -1:1:8j, 0:1].reshape(3, -1).T
    case = replace(case, model=random.permutation(lattice)[:40])
    match = hm.match_pose(case.model, random.normal(case.pixels()[:32], 0.5), case.intrinsics)
    assert match.found
    assert case.degrees_off(match.rotation) < 1


def test_crops_of_a_brick_wall_are_never_found_a_period_off():
    found = 0
    for scene, model, shift in map(repeats.brick_crops, range(100, 124)):
        match = hm.match_surfaces(scene, model)
        if match.found:
            paired = match.assignment >= 0
            errors = model.centroids[match.assignment[paired]] - scene.centroids[paired] - shift
            assert np.median(np.abs(errors)) < 5  # A brick is 35 pixels wide.
            found += 1
    assert found >= 2


@pytest.mark.parametrize("shear", [0.3, 0.6, 1.0])
def test_a_shear_is_matched_whole_or_not_at_all(shear):
    random = np.random.default_rng(0)
    first = random.uniform(0, 1000, (100, 2))
    second = first @ [[1, 0], [shear, 1]] + random.normal(0, 1, (100, 2))
    assert not hm.match_points(first, second, motion="similarity").found
    match = hm.match_points(first, second)
    assert (match.found, match.motion) == (True, "affine")
    assert (match.assignment == np.arange(100)).mean() >= 0.97


@pytest.mark.parametrize("count", [20, 300])
def test_a_symmetry_is_ambiguous_however_many_points_fit(count):
    half = np.random.default_rng(0).uniform(0, 1000, (count, 2))
    assert hm.match_points(np.r_[half, -half], np.r_[half, -half] + 7).verdict == "ambiguous"
