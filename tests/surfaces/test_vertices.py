import numpy as np
import pytest
from skimage import draw

import hopmatch as hm
from benchmarks.problems import regions, views

POSES = views.library(5, 8, np.random.default_rng(0))
VIEWS = [hm.Regions.from_polygons(views.render(*pose)) for pose in POSES]


def test_vertices_pair_up_whatever_their_counts_and_windings():
    rings = [np.roll(ring, 2, 0)[::-1] @ [[0, 3], [-3, 0]] for ring in views.render(*POSES[3])]
    rings = [np.insert(ring, 1, ring[:2].mean(0), 0) for ring in rings]
    best = hm.recognize(hm.Regions.from_polygons(rings), VIEWS)[0]
    assert len(best.vertices) == len(rings)
    for region in best.vertices:
        assert region.assignment[1] == -1
        assert len(region.pairs) == len(region.model_vertices)
        assert np.allclose(best.transform(region.pairs[:, 0]), region.pairs[:, 1])


def test_a_label_image_is_recognised_and_reduced_to_its_corners():
    image = np.zeros((500, 500), int)
    for label, ring in enumerate(views.render(*POSES[9]), 1):
        image[draw.polygon(*(ring * 150 + 250).T[::-1], image.shape)] = label
    ranked = hm.recognize(hm.Regions.from_labels(image), [hm.Regions.from_polygons([np.eye(3, 2)]), *VIEWS])
    pairs = np.concatenate([region.pairs for region in ranked[0].vertices])
    assert (ranked.found, ranked[0].index) == (True, 10)
    assert len(pairs) > 0.8 * sum(map(len, views.render(*POSES[9])))
    assert np.quantile(np.hypot(*(pairs[:, 0] - pairs[:, 1] * 150 - 250).T), 0.85) < 6


@pytest.mark.parametrize("motion", ["homography", "epipolar", "smooth"])
def test_vertices_follow_a_slanted_view(motion, device):
    rings = [shape[0][0] for shape in regions.mosaic(30, np.random.default_rng(0))]
    slant = hm.Transform(np.array([[0, -1, 0], [1.3, 0, 0], [0.4, 0.2, 1]]))
    scene = hm.Regions.from_polygons([slant(ring) for ring in rings])
    model = hm.Regions.from_polygons(rings)
    match = hm.match_surfaces(scene, model, motion=motion, device="cpu")
    found = hm.match_vertices(scene, model, match, device=device)
    assert len(found) == len(rings)
    assert np.concatenate([pair.assignment == np.arange(len(pair.assignment)) for pair in found]).mean() > 0.97


@pytest.mark.parametrize("solver", [hm.Hopfield(), hm.MeanField(iterations=20)])
def test_vertices_take_a_solver(solver):
    match = hm.match_surfaces(VIEWS[3], VIEWS[3])
    for region in hm.match_vertices(VIEWS[3], VIEWS[3], match, solver=solver):
        assert region.assignment.tolist() == list(range(len(region.scene_vertices)))


def test_a_match_of_other_regions_is_refused():
    match = hm.match_surfaces(VIEWS[3], VIEWS[3])
    with pytest.raises(ValueError, match="not one of these regions"):
        hm.match_vertices(hm.Regions.from_polygons([np.eye(3, 2)]), VIEWS[3], match)
