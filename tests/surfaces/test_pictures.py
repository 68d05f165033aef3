"""Regions that cannot find their motion by themselves, and are helped by the keypoints of their pictures."""

import pickle
from functools import cache

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw, ImageFont
from skimage import data, draw, transform

import hopmatch as hm
from benchmarks.problems import photos, repeats
from hopmatch.surfaces.keypoints import detect, detect_rectified
from hopmatch.surfaces.shared_view import in_shared_view


@cache
def rocket():
    """Few of its regions recur."""
    return photos.Segmented.of(photos.tilted("rocket", data.rocket(), 3), "Felzenszwalb 300")


def regions_of(pair, convert=np.asarray):
    sides = (pair.first, pair.views.first), (pair.second, pair.views.second)
    return [hm.Regions.from_labels(convert(labels), image) for labels, image in sides]


def test_pictures_find_what_outlines_do_not(device):
    pair = rocket()
    assert not hm.match_surfaces(*map(hm.Regions.from_labels, (pair.first, pair.second))).found
    match = hm.match_surfaces(*regions_of(pair, lambda labels: torch.from_numpy(labels).to(device)))
    assert (match.verdict, match.motion) == ("found", "homography")
    assert match.assignment.device.type == match.transform.matrix.device.type == torch.device(device).type
    assert min(pair.score(match.assignment.numpy(force=True)).values()) > 90
    assert np.allclose(match.transform([[320, 210]]), pair.views.target[210, 320], atol=0.5)


def test_such_a_match_is_whole():
    scene, model = regions_of(rocket())
    match, same = hm.match_surfaces([scene, model], model)
    assert same.assignment.tolist() == list(range(len(model)))
    assert match.active.shape == (len(scene), len(model))
    assert ((match.confidence > 0) == (match.assignment >= 0)).all()
    assert match.candidates[0].assignment.tolist() == match.assignment.tolist()
    assert set(match.merges) <= set(range(len(model)))
    assert pickle.loads(pickle.dumps(match)).assignment.tolist() == match.assignment.tolist()


def test_the_default_dtype_of_torch_does_not_matter():
    expected = hm.match_surfaces(*regions_of(rocket())).assignment
    torch.set_default_dtype(torch.float64)
    try:
        assert hm.match_surfaces(*regions_of(rocket())).assignment.tolist() == expected.tolist()
    finally:
        torch.set_default_dtype(torch.float32)


def test_pictures_obey_the_prior():
    assert not hm.match_surfaces(*regions_of(rocket()), prior=np.eye(3)).found


def test_pictures_confirm_a_stored_view():
    scene, model = regions_of(rocket())
    other = hm.Regions.from_labels(photos.SEGMENTERS["blobs"](data.chelsea()), data.chelsea())
    ranked = hm.recognize(scene, [other, model])
    assert ranked.found
    assert [view.index for view in ranked] == [1, 0]
    assert ranked[0].assignment.tolist() == hm.match_surfaces(scene, model).assignment.tolist()
    assert len(ranked[0].vertices) == (ranked[0].assignment >= 0).sum()
    assert not hm.recognize(scene, [other]).found


@pytest.mark.parametrize("seed", [0, 1, 36, 82])  # By their regions alone, the last two are found a brick off.
def test_pictures_tell_bricks_apart(seed):
    scene, model, shift = repeats.brick_crops(seed, with_images=True)
    match = hm.match_surfaces(scene, model)
    paired = scene.centroids[match.assignment >= 0]
    assert match.found
    assert np.allclose(match.transform(paired), paired + shift, atol=2)


@pytest.mark.parametrize("seed", [36, 58])
def test_a_recognized_wall_lies_in_the_right_place(seed):
    scene, model, shift = repeats.brick_crops(seed, with_images=True)
    ranked = hm.recognize(scene, [model])
    assert ranked.found
    assert np.allclose(ranked[0].transform([150, 150]), 150 + shift, atol=2)


@pytest.mark.parametrize("corners", [((0, 18), (293, 84)), ((44, 94), (299, 189))])
def test_other_bricks_of_one_wall_are_not_found(corners):
    crops = [np.dstack([data.brick()[y : y + 200, x : x + 200]] * 3) for x, y in corners]
    scene, model = (hm.Regions.from_labels(photos.SEGMENTERS["blobs"](crop), crop) for crop in crops)
    assert not hm.match_surfaces(scene, model).found
    assert not hm.recognize(scene, [model]).found


@pytest.mark.parametrize("options", [{"allow_mirror": True}, {"prior": True}])
def test_pictures_find_a_mirror_image_if_it_is_allowed(options):
    pair = rocket()
    scene, model = regions_of(pair)
    mirrored = hm.Regions.from_labels(pair.second[:, ::-1], pair.views.second[:, ::-1])
    if "prior" in options:
        flip = np.array([[-1, 0, pair.second.shape[1] - 1], [0, 1, 0], [0, 0, 1]])
        options = {"prior": flip @ hm.match_surfaces(scene, model).transform.matrix}
    assert not hm.match_surfaces(scene, mirrored).found
    match = hm.match_surfaces(scene, mirrored, **options)
    assert match.found
    assert min(pair.score(match.assignment).values()) > 90


@pytest.mark.parametrize(
    ("place", "value"),
    [(np.s_[0, 0], -3.4e38), (np.s_[0, 0], -9999), (np.s_[:60, :60], -9999), (np.s_[..., 3], np.nan)],
)
def test_fills_and_empty_bands_are_left_out(place, value):
    pair = rocket()
    sides = []
    for labels, image in (pair.first, pair.views.first), (pair.second, pair.views.second):
        spoilt = image[..., [0, 1, 2, 1]].astype(np.float32)
        spoilt[place] = value
        sides.append(hm.Regions.from_labels(labels.astype(np.float16), spoilt))
    match = hm.match_surfaces(*sides)
    assert match.found
    assert min(pair.score(match.assignment).values()) > 90


def test_a_shared_caption_aligns_nothing():
    sides = []
    for picture in data.coffee(), data.chelsea():
        captioned = Image.fromarray(picture[:300, :400])
        pen = ImageDraw.Draw(captioned)
        pen.rectangle((0, 0, 400, 30), fill="black")
        pen.text((5, 3), "CAM 07  2020-01-04 16:21 Gate B", font=ImageFont.load_default(22))
        pixels = np.array(captioned)
        sides.append(hm.Regions.from_labels(photos.SEGMENTERS["SLIC"](pixels), pixels))
    first, second = (regions.keypoints for regions in sides)
    assert hm.match_points(first.points, second.points, descriptors=(first.descriptors, second.descriptors)).found
    assert not hm.match_surfaces(*sides).found


@pytest.mark.parametrize("seed", range(3))
def test_a_shared_background_pairs_no_unrelated_objects(seed):
    random = np.random.default_rng(seed)
    background = data.coffee()[::2, ::2]
    sides = []
    for _ in range(2):
        labels = np.zeros(background.shape[:2], int)
        for label in range(1, 41):
            labels[draw.disk(random.uniform(0, labels.shape), 7, shape=labels.shape)] = label
        sides.append(hm.Regions.from_labels(labels, np.where(labels[..., None], 250, background)))
    assert not hm.match_surfaces(*sides).found


@pytest.mark.parametrize("seed", range(2))
def test_keypoints_recur_with_their_descriptors(seed):
    views = photos.tilted("chelsea", data.chelsea(), seed)
    first, second = detect(views.first), detect(views.second)
    nearest = torch.cdist(first.descriptors, second.descriptors).argmin(1).numpy()
    x, y = first.points.round().astype(int).T
    errors = np.linalg.norm(views.target[y, x] - second.points[nearest], axis=1)
    assert (errors < 2).mean() > 0.3


@pytest.mark.parametrize("name", ["astronaut", "chelsea", "coffee"])
def test_keypoints_do_not_depend_on_the_threads(name):
    threads = torch.get_num_threads()
    found = []
    try:
        for count in 1, 2:
            torch.set_num_threads(count)
            found.append(detect(getattr(data, name)()))
    finally:
        torch.set_num_threads(threads)
    assert np.array_equal(found[0].points, found[1].points)
    assert torch.equal(found[0].descriptors, found[1].descriptors)


def test_rectified_keypoints_are_those_of_the_other_view():
    picture = data.camera()[100:356, 150:406]
    slant = np.array([[0.45, 0.3, 10], [0, 1.1, 5], [0, 5e-4, 1]])
    slanted = transform.warp(picture, np.linalg.inv(slant), output_shape=(270, 220), order=3)
    first = detect(picture[..., None])

    def right_matches(second):
        nearest = torch.cdist(first.descriptors, second.descriptors).argmin(1).numpy()
        return (np.linalg.norm(hm.Transform(slant)(first.points) - second.points[nearest], axis=1) < 1).sum()

    rectified = right_matches(detect_rectified(slanted[..., None], picture.shape, hm.Transform(slant)))
    assert rectified > max(len(first.points) / 3, 3 * right_matches(detect(slanted[..., None])))


@pytest.mark.parametrize("size", [(200, 300), (900, 1400)])
def test_a_blob_is_found_at_its_centre(size):
    y, x = np.indices(size)
    blob = np.exp(-((x - 140.3) ** 2 + (y - 90.6) ** 2) / (2 * 9**2)).astype(np.float32)
    assert np.linalg.norm(detect(blob[..., None]).points - (140.3, 90.6), axis=1).min() < 0.3


@pytest.mark.parametrize(
    ("size", "value"), [((1, 1), 3), ((2, 600_000), 3), ((50, 50), 3), ((50, 50), np.nan), ((50, 50), np.inf)]
)
def test_blank_pictures_have_no_keypoints(size, value):
    points, descriptors = detect(np.full((*size, 2), value, np.float32))
    assert (points.shape, descriptors.shape) == ((0, 2), (0, 128))


def test_the_shared_view_cuts_partners_alike():
    stripes = np.arange(1, 8).repeat(40)[None].repeat(64, 0)
    scene, model = hm.Regions.from_labels(stripes[:, :180]), hm.Regions.from_labels(stripes[:, 60:])
    shift = hm.Transform(np.array([[1, 0, -60], [0, 1, 0], [0, 0, 1.0]]))
    scene, model = in_shared_view(scene, model, shift)
    assert scene.areas / 64 == pytest.approx([40, 20, 40, 40, 20], abs=3)
    assert model.areas / 64 == pytest.approx([20, 40, 40, 20, 40, 40], abs=3)
