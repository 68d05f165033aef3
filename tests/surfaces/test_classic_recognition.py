"""The published recognition: one array for all views, and then the vertex network."""

import json
import math
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from typer.testing import CliRunner

import hopmatch as hm
from benchmarks.problems import regions
from hopmatch.cli import app
from hopmatch.surfaces.classic_vertices import best_shift

KITE = np.array([[0, 0], [6, 0], [5, 2], [1, 4]])


def squares(*places_and_sides):
    unit = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2
    return hm.Regions.from_polygons([np.array([x, y]) + side * unit for x, y, side in places_and_sides])


SCENE = squares((0, 0, 1), (40, 0, 2), (0, 30, 3), (10, 8, 4))
VIEWS = [
    squares((100, 0, 6), (0, 0, 4)),  # The two that lie furthest apart, which set the scale.
    squares((0, 80, 4), (-16, 20, 8), (0, 0, 2), (-60, 0, 6)),  # All four, turned and doubled.
    squares((0, 0, 1), (40, 0, 2), (0, 30, 3)),
]


def test_views_are_ranked_by_the_share_of_rows_with_one_active_neuron(device):
    ranked = hm.recognize(SCENE, VIEWS, preset="classic", device=device)
    assert [(view.index, view.similarity) for view in ranked] == [(1, 1), (2, 0.75), (0, 0.5)]
    assert [view.assignment.tolist() for view in ranked] == [[2, 0, 3, 1], [0, 1, 2, -1], [-1, 1, 0, -1]]
    assert [view.match.active.shape for view in ranked] == [(4, 4), (4, 3), (4, 2)]
    assert_allclose(ranked[0].transform.matrix, [[0, -2, 0], [2, 0, 0], [0, 0, 1]], atol=1e-9)
    assert all(view.verdict == "not checked" and math.isnan(view.evidence) for view in ranked)
    assert not ranked.found

    # Each two of p right neurons give -1 in both orders, and each empty row costs 1.
    network = ranked[0].match.network
    assert_allclose(network.energy, [-2 + 2, -12, -6 + 1])
    assert network.graded.shape == (3, 4, 4)
    assert not network.graded[0, :, 2:].any()


@pytest.mark.parametrize("solver", [None, hm.Hopfield(step=0.3)])
def test_a_view_settles_among_others_as_it_does_alone(solver):
    cases = [regions.generated("mosaic", count, count, missing=0.1) for count in (9, 14, 6)]
    stored = [case.model for case in cases]
    for view in hm.recognize(cases[0].scene, stored, preset="classic", solver=solver, trace=True):
        alone = hm.match_surfaces(cases[0].scene, stored[view.index], "classic", solver=solver)
        assert_array_equal(view.match.active, alone.active)
        assert_allclose(view.match.confidence, alone.confidence, atol=1e-6)
        assert view.match.network.trace.energy[-1, view.index] == pytest.approx(alone.network.energy)


def vertices(scene_rings, model_rings):
    scene, model = (hm.Regions.from_polygons(rings) for rings in (scene_rings, model_rings))
    ranked = pickle.loads(pickle.dumps(hm.recognize(scene, [model], preset="classic")))
    return [region.assignment.tolist() for region in ranked[0].vertices]


def test_vertices_are_paired_by_a_cyclic_shift_whatever_the_winding():
    triangle = np.array([[20, 0], [24, 0], [20, 3]])
    turn = np.array([[0, 3], [-3, 0]])
    seen = [np.roll(KITE, 1, axis=0) @ turn, triangle[::-1] @ turn]
    assert vertices(seen, [KITE, triangle]) == [[3, 0, 1, 2], [2, 1, 0]]
    assert vertices([KITE, triangle], seen) == [[1, 2, 3, 0], [2, 1, 0]]


def test_the_shift_also_pairs_a_corner_that_has_moved():
    ring = np.array([[0, 0], [9, 0], [10, 3], [6, 4], [5, 7], [1, 5]])
    moved = ring.copy()
    moved[3] = 7, 6
    assert vertices([np.roll(moved, -2, axis=0)], [ring]) == [[2, 3, 4, 5, 0, 1]]


def test_polygons_with_different_counts_have_no_vertex_pairs():
    assert vertices([np.insert(KITE, 1, [3, 0], axis=0)], [KITE]) == [[-1] * 5]


def test_the_shift_with_the_most_active_neurons_wins():
    assert best_shift(np.array([[1, 0, 1], [1, 0, 0], [0, 0, 0]])) == 2
    assert best_shift(np.zeros((3, 3), int)) is None


@pytest.mark.parametrize("option", [{"prior": np.eye(3)}, {"allow_mirror": True}, {"motion": "affine"}])
def test_options_that_were_not_published_are_refused(option):
    with pytest.raises(ValueError, match="classic preset"):
        hm.recognize(SCENE, VIEWS, preset="classic", **option)


@pytest.mark.parametrize("preset", ["default", "classic"])
def test_the_solver_reaches_the_vertex_network(preset):
    runs = []

    class Counted(hm.Hopfield):
        def run(self, *arguments):
            runs.append(arguments)
            return super().run(*arguments)

    best = hm.recognize(SCENE, VIEWS, preset=preset, solver=Counted(step=1))[0]
    runs.clear()
    assert len(best.vertices) == 4
    assert len(runs) == 1


def test_the_command(tmp_path):
    paths = [str(tmp_path / f"{name}.geojson") for name in "abcd"]
    for path, view in zip(paths, [SCENE, *VIEWS], strict=True):
        shapes = [{"type": "Polygon", "coordinates": [rings[0].tolist()]} for rings in view.outlines]
        Path(path).write_text(json.dumps({"type": "GeometryCollection", "geometries": shapes}))
    arguments = ["recognize", *paths, "--preset", "classic"]
    facts = json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)
    assert facts["ranking"][0] == {"view": paths[2], "evidence": None, "similarity": 1, "coverage": 1}
    assert [len(pair["vertices"]) for pair in facts["pairs"]] == [4] * 4
    assert CliRunner().invoke(app, arguments).stdout.startswith("Not checked")
