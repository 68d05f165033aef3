"""Unrelated inputs with the structure that real ones have, and that independent clutter lacks."""

import itertools

import numpy as np
import pytest

import hopmatch as hm

SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1.0]])
LATTICE = 50.0 * np.array(list(itertools.product(range(8), repeat=2)))
LAYOUTS = {
    "circle": lambda random, count: 400 * np.exp(2j * np.pi * random.random((count, 1))).view(float),
    "road": lambda random, count: random.uniform(0, [1000, 1], (count, 2)),
    "lattice": lambda random, count: random.permutation(LATTICE)[: 20 + count // 4],
    "doubles": lambda random, count: random.uniform(0, 1000, (count // 2, 2)).repeat(2, 0),
    "triples": lambda random, count: (
        random.uniform(0, 1000, (count // 3, 2)).repeat(3, 0) + random.normal(0, 0.5, (count, 2))
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("match", [hm.match_points, hm.locate])
def test_points(match, layout):
    randoms = map(np.random.default_rng, range(12))
    assert [match(LAYOUTS[layout](random, 30), LAYOUTS[layout](random, 60)).found for random in randoms] == [False] * 12


@pytest.mark.parametrize("layout", ["road", "doubles"])
def test_pose(layout):
    random = np.random.default_rng(2)
    model = (
        random.uniform(-1, 1, (10, 3)).repeat(2, 0)
        if layout == "doubles"
        else random.uniform(-1, 1, (20, 3)) * (1, 1, 0)
    )
    assert not hm.match_pose(model, LAYOUTS[layout](random, 30), [[1200, 0, 500], [0, 1200, 500], [0, 0, 1]]).found


def rooms(x, y):
    cells = itertools.product(itertools.pairwise(x), itertools.pairwise(y))
    return hm.Regions.from_polygons([SQUARE * (b - a, d - c) + (a, c) for (a, b), (c, d) in cells])


def test_floor_plans_that_share_only_their_grid():
    plans = [rooms(*np.random.default_rng(seed).uniform(1, 2, (2, 6)).cumsum(1)) for seed in range(48)]
    assert not any(hm.match_surfaces(*plans[at : at + 2]).found for at in range(0, 48, 2))
    assert not any(hm.recognize(plans[at], plans[at + 1 : at + 4]).found for at in range(0, 48, 4))
    assert all(hm.match_surfaces(plan, plan).found for plan in plans[:6])


def test_an_even_grid_is_ambiguous():
    grid = rooms(range(5), range(6))
    assert hm.match_surfaces(grid, grid).verdict == "ambiguous"
