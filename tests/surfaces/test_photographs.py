"""Real photographs, each segmented by itself."""

from functools import cache

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree
from skimage import data

import hopmatch as hm
from benchmarks.problems import photos, stereo


@cache
def segmented(name):
    is_stereo = name == "motorcycle"
    views = photos.turned(stereo.motorcycle(), 1) if is_stereo else photos.tilted(name, getattr(data, name)(), 1)
    labels = [photos.SEGMENTERS["Felzenszwalb 200"](image) for image in (views.first, views.second)]
    return list(zip(labels, (views.first, views.second), strict=True)), photos.overlaps(*labels, views.target)


@pytest.mark.parametrize("name", ["motorcycle", "coffee"])
@pytest.mark.parametrize(("with_images", "least_recall"), [(True, 85), (False, 70)])
def test_views_with_depth_and_of_a_plane(name, with_images, least_recall):
    sides, overlap = segmented(name)
    match = hm.match_surfaces(
        *(hm.Regions.from_labels(labels, image if with_images else None) for labels, image in sides)
    )
    scores = photos.scores(match.assignment, overlap)
    assert match.found
    assert scores["recall"] >= least_recall
    assert scores["precision"] >= (95 if name == "coffee" else 90)  # Slivers along steps in depth have no partner.


def test_unrelated_photographs_do_not_match():
    scene, model = (hm.Regions.from_labels(*segmented(name)[0][0]) for name in ("motorcycle", "coffee"))
    match = hm.match_surfaces(scene, model)
    assert (match.verdict, match.assignment.max()) == ("not beyond chance", -1)


def test_the_form_of_the_image_does_not_matter():
    (labels, image), other = segmented("coffee")[0]
    model = hm.Regions.from_labels(*other)
    expected = hm.match_surfaces(hm.Regions.from_labels(labels, image), model).assignment
    for same in image / 255, image.astype(np.uint16) * 200 + 900, torch.from_numpy(image).permute(2, 0, 1):
        assert (hm.match_surfaces(hm.Regions.from_labels(labels, same), model).assignment == expected).mean() > 0.98
    with pytest.raises(ValueError, match="the label image's size"):
        hm.Regions.from_labels(labels, image[1:])


def test_colours_decide_where_outlines_cannot():
    labels = np.arange(1, 37).reshape(6, 6).repeat(20, 0).repeat(20, 1)
    image = np.random.default_rng(0).random((37, 3))[labels]
    plain = hm.Regions.from_labels(labels)
    assert hm.match_surfaces(plain, plain).verdict == "ambiguous"
    match = hm.match_surfaces(
        hm.Regions.from_labels(np.rot90(labels), np.rot90(image)), hm.Regions.from_labels(labels, image)
    )
    assert match.assignment.tolist() == list(range(36))


@pytest.mark.parametrize("seed", range(3))
def test_a_nearly_symmetric_picture_is_not_its_own_rival(seed):
    """14 cells have a mirror image, 8 more are in both views, and 30 are in each alone."""
    random = np.random.default_rng(seed)
    sites, colours = random.uniform(0, 160, (96, 2)), random.random((96, 3))
    sites[14:28], colours[14:28] = sites[:14] * (1, -1) + (0, 159), colours[:14]
    views = []
    for shown in np.r_[:66], np.r_[:36, 66:96]:
        labels = KDTree(random.normal(sites[shown], 0.5)).query(np.mgrid[:160, :160].transpose(1, 2, 0))[1]
        views.append(hm.Regions.from_labels(labels + 1, colours[shown][labels]))
    match = hm.match_surfaces(*views)
    assert match.found
    assert np.allclose(match.transform([[80, 80]]), 80, atol=5)
