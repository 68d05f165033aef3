import numpy as np
import pytest
import torch

import hopmatch as hm
from benchmarks.problems import regions
from hopmatch.surfaces.overlaps import Edges, find_overlaps

SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1.0]])
RINGS = [shape[0][0] for shape in regions.mosaic(40, np.random.default_rng(0))]


def halves(ring):
    middle = len(ring) // 2
    return [ring[: middle + 1], np.r_[ring[middle:], ring[:1]]]


@pytest.mark.parametrize("count", [30, 2000])
def test_overlaps_equal_those_of_rectangles(count):
    random = np.random.default_rng(0)
    low = random.uniform(0, 2 * count**0.5, (2, count, 2))
    size = random.uniform(1, 3, (2, count, 2))
    high = low + size
    exact = (np.minimum(high[0, :, None], high[1]) - np.maximum(low[0, :, None], low[1])).clip(min=0).prod(2)
    turned = (low[:, :, None] + size[:, :, None] * SQUARE) @ [[0.6, 0.8], [-0.8, 0.6]]
    overlaps = find_overlaps(*(Edges.of(rings[:, None]) for rings in turned))
    exact[tuple(overlaps.places)] -= overlaps.shared
    assert np.abs(exact).max() < 0.15
    assert np.allclose(overlaps.areas[0], size[0].prod(1)[overlaps.places[0]], rtol=0.05)


def test_overlaps_leave_out_holes_and_count_equal_outlines_once():
    frame = [4 * SQUARE, 2 * SQUARE + 1]
    overlaps = find_overlaps(Edges.of([frame]), Edges.of([[SQUARE + 1.5], frame]))
    assert overlaps.places.tolist() == [[0], [1]]
    assert overlaps.shared == pytest.approx([12])
    assert not len(find_overlaps(Edges.of([frame]), Edges.of([[SQUARE + 9]])).shared)


@pytest.mark.parametrize("motion", ["homography", "epipolar", "smooth"])
def test_splits_and_merges_under_a_slanted_view(motion):
    slant = hm.Transform(np.array([[0, -1, 0], [1.3, 0, 0], [0.3, 0.1, 1]]))
    scene = hm.Regions.from_polygons(map(slant, [*RINGS[:39], *halves(RINGS[39])]))
    model = hm.Regions.from_polygons([*halves(RINGS[0]), *RINGS[1:]])
    match = hm.match_surfaces(scene, model, motion=motion)
    assert (match.splits, match.merges) == ({0: (0, 1)}, {40: (39, 40)})


def test_nested_polygons_are_no_parts_of_one_another():
    nested = hm.Regions.from_polygons([*RINGS, 0.7 * RINGS[0] + 0.3 * RINGS[0].mean(0)])
    match = hm.match_surfaces(nested, nested)
    assert (match.found, match.splits, match.merges) == (True, {}, {})


def test_label_images_as_tensors():
    seeds = np.random.default_rng(0).uniform(0, 90, (20, 2))
    labels = np.linalg.norm(np.indices((90, 90)).T[:, :, None] - seeds, axis=-1).argmin(-1) + 1
    coarse = np.where(labels == 20, 1, labels)
    match = hm.match_surfaces(
        *(hm.Regions.from_labels(torch.tensor(image)) for image in (labels, coarse[::-1, ::-1].copy()))
    )
    assert (match.splits, match.merges) == ({}, {0: (0, 19)})


def test_there_are_none_without_pairs():
    other = hm.Regions.from_polygons(regions.mosaic(160, np.random.default_rng(1)))
    match = hm.match_surfaces(hm.Regions.from_polygons(RINGS), other)
    assert (match.assignment.max(), match.splits, match.merges) == (-1, {}, {})
