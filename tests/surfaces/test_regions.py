import numpy as np
import pytest
from skimage.measure import regionprops

import hopmatch as hm

SQUARE = np.array([(0, 0), (4, 0), (4, 4), (0, 4)], float)


def test_labels_against_scikit_image():
    labels = np.random.default_rng(0).choice([0, 3, 7, 2000], (9, 11)).repeat(3, 1)
    regions = hm.Regions.from_labels(labels)
    assert regions.ids.tolist() == [3, 7, 2000]
    for place, expected in enumerate(regionprops(labels)):
        assert regions.areas[place] == expected.area
        assert np.allclose(regions.centroids[place], expected.centroid[::-1])
        assert np.allclose(regions.covariances[place], np.cov(expected.coords[:, ::-1].T, bias=True) + np.eye(2) / 12)


def test_a_mask_is_split_into_its_parts_and_has_outlines():
    mask = np.zeros((9, 9), bool)
    mask[:3, :4] = mask[5:, 6:] = True
    regions = hm.Regions.from_labels(mask)
    assert regions.areas.tolist() == [12, 12]
    assert np.allclose(hm.Regions.from_polygons(regions.outlines).centroids, regions.centroids)


@pytest.mark.parametrize("ring", [SQUARE, SQUARE[::-1], [*SQUARE.tolist(), [0, 0]], SQUARE[:, None]])
def test_winding_and_closing_do_not_matter(ring):
    regions = hm.Regions.from_polygons([ring])
    assert np.allclose([regions.areas[0], *regions.centroids[0]], [16, 2, 2])
    assert np.allclose(regions.covariances[0], np.eye(2) * 16 / 12)


def test_holes_parts_and_far_coordinates():
    regions = hm.Regions.from_polygons([[SQUARE, SQUARE / 2], [[SQUARE], [SQUARE + 10]], SQUARE + 1e9])
    assert np.allclose(regions.areas, [12, 32, 16])
    assert np.allclose(regions.centroids - [[0], [0], [1e9]], [[7 / 3] * 2, [7, 7], [2, 2]])


def test_a_ring_that_crosses_itself_slightly_is_accepted():
    knotted = [(0, 0), (4, 0), (4, 4.1), (4.1, 4), (0, 4)]
    assert hm.Regions.from_polygons([knotted]).areas[0] == pytest.approx(16, abs=0.3)


@pytest.mark.parametrize(
    ("build", "argument", "message"),
    [
        (hm.Regions.from_labels, np.zeros((4, 4), int), "no regions"),
        (hm.Regions.from_labels, np.ones((4, 4, 3), int), "one number per pixel"),
        (hm.Regions.from_labels, np.full((4, 4), 0.5), "whole numbers"),
        (hm.Regions.from_polygons, [], "no regions"),
        (hm.Regions.from_polygons, SQUARE, "one entry per region"),
        (hm.Regions.from_polygons, [SQUARE, SQUARE[:2]], "Polygon 1 must have at least three"),
        (hm.Regions.from_polygons, [SQUARE, SQUARE * (1, 0)], "Polygon 1 has no area"),
        (hm.Regions.from_polygons, [SQUARE * np.nan], "NaN"),
    ],
)
def test_bad_input_names_its_cause(build, argument, message):
    with pytest.raises(ValueError, match=message):
        build(argument)
