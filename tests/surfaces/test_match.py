import itertools
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import hopmatch as hm
from benchmarks.problems import regions
from hopmatch.scores import pair_scores
from hopmatch.surfaces import classic


def mean_scores(cases, read):
    return np.mean([list(pair_scores(read(case), case.truth).values()) for case in cases], 0)


@pytest.mark.parametrize("kind", ["floor plan", "mosaic"])
@pytest.mark.parametrize("count", [25, pytest.param(140, marks=pytest.mark.real_gpu)])
def test_a_fifth_missing_on_each_side(kind, count, device):
    cases = [regions.generated(kind, count, seed, jitter=0.04) for seed in range(5)]
    recall, precision = mean_scores(
        cases, lambda case: hm.match_surfaces(case.scene, case.model, device=device).assignment
    )
    assert recall >= 98
    assert precision >= 95


def test_a_bent_scene_is_matched_under_a_smooth_motion():
    cases = [regions.generated("mosaic", 80, seed, bend=0.03) for seed in range(6)]
    matches = hm.match_surfaces([case.scene for case in cases], [case.model for case in cases])
    for case, match in zip(cases, matches, strict=True):
        paired, width = case.truth >= 0, np.median(case.model.areas) ** 0.5
        assert (match.found, match.motion) == (True, "smooth")
        assert min(pair_scores(match.assignment, case.truth).values()) >= 97
        errors = match.transform(case.scene.centroids[paired]) - case.model.centroids[case.truth[paired]]
        assert np.quantile(np.abs(errors), 0.95) < 0.05 * width


def test_a_map_in_degrees_matches_its_twin_in_metres():
    shapes = regions.mosaic(60, np.random.default_rng(0))

    def metres(ring):
        longitude, latitude = np.radians(ring * 4 + (0, 58)).T
        return 6.37e6 * np.c_[longitude * np.cos(latitude), latitude] + (5e5, 0)

    degrees = hm.Regions.from_polygons([regions.mapped(shape, lambda ring: ring * 4 + (15, 58)) for shape in shapes])
    match = hm.match_surfaces(degrees, hm.Regions.from_polygons([regions.mapped(shape, metres) for shape in shapes]))
    assert match.found
    assert match.assignment.tolist() == list(range(60))


def test_the_transform_maps_the_scene_onto_the_model():
    case = regions.generated("mosaic", 40, 0)
    match, paired = hm.match_surfaces(case.scene, case.model), case.truth >= 0
    assert match.found
    assert np.allclose(match.transform(case.scene.centroids[paired]), case.model.centroids[case.truth[paired]])
    assert np.allclose(match.transform.scale**2 * case.scene.areas[paired], case.model.areas[case.truth[paired]])
    assert np.linalg.det(match.transform.rotation) == pytest.approx(1)
    assert pickle.loads(pickle.dumps(match)).network.converged.all()


@pytest.mark.parametrize("kind", ["floor plan", "mosaic"])
def test_a_mirror_image_is_named_and_matched_only_on_request(kind):
    case = regions.generated(kind, 60, 1, mirror=True)
    refused = hm.match_surfaces(case.scene, case.model)
    assert (refused.found, refused.verdict, refused.similarity) == (False, "mirror image", 0)
    assert (refused.assignment == -1).all()
    allowed, paired = hm.match_surfaces(case.scene, case.model, allow_mirror=True), case.truth >= 0
    assert np.array_equal(allowed.assignment[paired], case.truth[paired])
    assert np.allclose(allowed.transform(case.scene.centroids[paired]), case.model.centroids[case.truth[paired]])


def test_unrelated_sets_do_not_match():
    for seed in range(10):
        match = hm.match_surfaces(
            regions.generated("mosaic", 40, seed).scene, regions.generated("mosaic", 40, seed + 99).model
        )
        assert not match.found
        assert (match.assignment == -1).all()


def test_a_symmetric_layout_is_ambiguous():
    half = [shape[0][0] + 3 for shape in regions.mosaic(12, np.random.default_rng(0))]
    both = hm.Regions.from_polygons(half + [-ring for ring in half])
    match = hm.match_surfaces(both, both)
    assert match.verdict == "ambiguous"
    assert sorted(candidate.assignment[0] for candidate in match.candidates) == [0, 12]


@given(st.integers(1, 12), st.integers(1, 12), st.integers(0, 99))
def test_always_one_to_one_with_a_bounded_similarity(rows, columns, seed):
    shapes = regions.floor_plan(12, np.random.default_rng(seed))
    match = hm.match_surfaces(hm.Regions.from_polygons(shapes[:rows]), hm.Regions.from_polygons(shapes[-columns:]))
    paired = match.assignment[match.assignment >= 0]
    assert len(set(paired)) == len(paired) == match.active.sum()
    assert 0 <= match.similarity <= 1
    assert np.isfinite(match.transform.matrix).all()


@pytest.mark.parametrize("count", [1, 2, 3, 30])
def test_a_set_matches_itself_and_tensors_stay_tensors(count):
    shapes = regions.mosaic(count, np.random.default_rng(0))
    same = hm.Regions.from_polygons([torch.tensor(shape[0][0]) for shape in shapes])
    match = hm.match_surfaces(same, same)
    assert torch.equal(match.assignment, torch.arange(count))
    assert match.similarity == pytest.approx(1)


def test_concentric_regions_are_told_apart_by_size():
    square = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
    shapes = [square * size + place for place in [(0, 0), (30, 0), (9, 22), (-14, 31)] for size in (1, 3)]
    match = hm.match_surfaces(hm.Regions.from_polygons(shapes), hm.Regions.from_polygons(shapes[::-1]))
    assert match.assignment.tolist() == list(range(8))[::-1]


def test_classic_energy_is_the_published_sum_and_never_rises():
    case = regions.generated("mosaic", 6, 0, missing=0)
    network = hm.match_surfaces(case.scene, case.model, "classic", trace=True).network
    energy, state = network.problem, np.random.default_rng(0).integers(0, 2, (6, 6))
    expected = ((1 - state.sum(0)) ** 2).sum() + ((1 - state.sum(1)) ** 2).sum()
    for (i, k), (j, q) in itertools.permutations(np.argwhere(state).tolist(), 2):
        near = 1 if abs(energy.rows[0, i, j] - energy.columns[0, k, q]) < energy.threshold else -1
        expected -= float(0.1 * energy.alike[0, i, k] + 0.1 * energy.alike[0, j, q] + 0.8 * near)
    assert energy(state) == pytest.approx(expected)
    assert (np.diff(network.trace.energy) <= 0).all()


def test_classic_matches_a_complete_copy():
    case = regions.generated("mosaic", 30, 0, missing=0)
    match = hm.match_surfaces(case.scene, case.model, "classic")
    assert match.active[np.arange(30), case.truth].all()
    assert match.similarity > 0.9


def test_classic_similarity_by_hand():
    assert classic.similarity(torch.tensor([[1, 1, 0], [0, 0, 0]])) == 1  # Two columns of one, over two rows.
    assert classic.similarity(torch.tensor([[1, 0], [1, 0], [0, 1]])) == 1
    assert classic.similarity(torch.tensor([[1, 1], [1, 1]])) == 0.5


def test_arrays_are_not_regions():
    with pytest.raises(TypeError, match="from_labels"):
        hm.match_surfaces(np.ones((4, 4)), np.ones((4, 4)))


def test_many_regions_with_one_centre():
    random = np.random.default_rng(0)
    square = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
    shapes = [[square * (radius + 0.1), square * radius] for radius in 0.2 * 1.12 ** np.arange(25)]
    shapes += [[square * random.uniform(0.2, 1, 2) + random.uniform(4, 20, 2)] for _ in range(12)]
    moved = [[3 * ring @ [[0.6, 0.8], [-0.8, 0.6]] for ring in rings] for rings in shapes]
    match = hm.match_surfaces(hm.Regions.from_polygons(moved), hm.Regions.from_polygons(shapes))
    assert match.assignment.tolist() == list(range(37))
