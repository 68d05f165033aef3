"""Rectification and points, against a ray-traced wall and against OpenCV."""

import pickle
import sys

import cv2
import numpy as np
import pytest
import torch
from scipy.ndimage import map_coordinates

import hopmatch as hm
from benchmarks.problems import rigs, stereo
from hopmatch.cameras.camera import Camera
from hopmatch_kernels.remap import remap

SCENE = rigs.Rig()
RIG = hm.StereoRig.from_cameras(*SCENE.cameras)
K = SCENE.matrices[0]
LAYOUTS = {
    "beside": SCENE,
    "fisheye": rigs.Rig(fisheye=True),
    "below": rigs.Rig(centre=(0.01, 0.2, 0)),
    "above": rigs.Rig(centre=(0.01, -0.2, 0)),
    "to the left": rigs.Rig(centre=(-0.2, 0, 0.01)),
    "diagonal": rigs.Rig(centre=(0.16, 0.12, 0)),
    "convergent": rigs.Rig(centre=(0.5, 0, 0.05), turn=(0, 0.25, 0)),
}


@pytest.mark.parametrize("scene", LAYOUTS.values(), ids=LAYOUTS)
def test_raw_views_give_the_wall_in_the_left_cameras_frame(scene):
    rig = hm.StereoRig.from_cameras(*scene.cameras, fisheye=scene.fisheye)
    left, right = rig.rectify(*scene.views)
    points = rig.points(hm.match_stereo(left, right))
    kept = np.isfinite(points[..., 2])
    assert kept.mean() > 0.6
    assert np.isfinite(left[kept]).all()
    errors = rigs.off_the_wall(points[kept])
    assert np.median(errors) < 0.006
    assert np.quantile(errors, 0.99) < 0.04
    on_the_wall = points[kept] * (rigs.DISTANCE / (points[kept] @ rigs.NORMAL))[:, None]
    assert np.corrcoef(rigs.brightness(on_the_wall), left[kept])[0, 1] > 0.98  # So x and y are right too.


def test_what_lies_outside_a_view_is_a_hole():
    rig = hm.StereoRig.from_cameras(K, None, K, None, [0, 0, 0.2], [-0.2, 0, 0], rigs.SIZE)
    white = np.full(rigs.SIZE[::-1], 255, np.uint8)
    left, _ = rig.rectify(white, white)
    seen = rig.points(np.ones(left.shape)) @ K.T
    beyond = (abs(seen[..., :2] / seen[..., 2:] - [159.5, 119.5]) - [160, 120]).max(-1)
    assert np.isnan(left[beyond > 0.01]).all()
    assert (left[beyond < -0.01] == 255).all()
    assert 0.05 < np.isnan(left).mean() < 0.2


def test_a_lens_polynomial_that_turns_back_shows_nothing_twice():
    camera = Camera.of([[100, 0, 160], [0, 100, 120], [0, 0, 1]], [-0.3, 0, 0, 0], False, None, ("K", "D"))
    columns = camera.pixels_of(np.linalg.inv(camera.matrix), rigs.SIZE)[0, 120]
    assert (np.diff(columns[np.isfinite(columns)]) > 0).all()
    assert np.isfinite(columns).sum() == pytest.approx(2 * 100 / np.sqrt(0.9), abs=2)


def test_holes_of_raw_views_stay_holes():
    left, right = (view.copy() for view in SCENE.views)
    left = left.clip(1)
    left[100:120, 150:170] = 0
    expected = RIG.rectify(np.where(left, left, np.nan), right)[0]
    assert np.isnan(expected).sum() > np.isnan(RIG.rectify(left, right)[0]).sum() + 400
    np.testing.assert_array_equal(RIG.rectify(left, right, nodata=0)[0], expected)
    np.testing.assert_array_equal(RIG.rectify(np.ma.masked_equal(left, 0), right)[0], expected)


@pytest.mark.parametrize("bands", [1, 3, 4])
def test_batches_in_every_layout_on_their_device(bands, device):
    images = np.random.default_rng(0).integers(0, 256, (2, 2, *rigs.SIZE[::-1], bands), np.uint8)
    expected = np.stack([RIG.rectify(images[0, 1, ..., band], images[1, 1, ..., band]) for band in range(bands)], -1)
    np.testing.assert_array_equal(np.stack(RIG.rectify(*images))[:, 1], expected)
    tensors = torch.tensor(images).movedim(-1, 2).to(device)
    for given in tensors, tensors.contiguous():
        rectified = torch.stack(RIG.rectify(*given))
        assert rectified.device.type == device
        np.testing.assert_array_equal(rectified[:, 1].movedim(1, -1).cpu(), expected)


def test_the_maps_are_made_once_and_a_rig_can_be_pickled(monkeypatch):
    expected = RIG.rectify(*SCENE.views)
    monkeypatch.setattr(Camera, "pixels_of", None)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(RIG)).rectify(*SCENE.views), expected)


@pytest.mark.parametrize(("bands", "dtype"), [(1, np.uint8), (3, np.uint8), (2, np.uint16), (3, np.float32)])
def test_the_kernel_against_scipy_on_every_back_end(bands, dtype, elsewhere):
    random = np.random.default_rng(0)
    images = random.uniform(0, 255, (2, 7, 9, bands)).astype(dtype)
    y, x = random.integers(0, 6, (11, 37)), random.integers(0, 8, (11, 37))
    y[-1, -1], x[-1, -1] = 5, 7
    fractions = random.random((2, 11, 37), np.float32)
    fractions[:, 3, 4] = np.nan
    arguments = [torch.tensor(array) for array in (images, (9 * y + x).astype(np.int32), fractions)]
    result = remap(*arguments).numpy()
    places = [y + fractions[1], x + fractions[0]]
    expected = map_coordinates(images[1, ..., -1].astype(float), places, order=1, cval=np.nan)
    np.testing.assert_allclose(result[1, ..., -1], expected, atol=1e-3)
    np.testing.assert_array_equal(
        elsewhere(lambda device: remap(*(array.to(device) for array in arguments))).cpu(), result
    )


@pytest.mark.parametrize("fisheye", [False, True])
def test_undistorted_points_are_those_of_an_ideal_camera(fisheye):
    scene = rigs.Rig(fisheye=fisheye)
    points = np.random.default_rng(0).uniform([-0.8, -0.6, 1], [0.8, 0.6, 1], (50, 1, 3))
    model = cv2.fisheye if fisheye else cv2
    seen = model.projectPoints(points, np.zeros((3, 1)), np.zeros((3, 1)), *scene.cameras[:2])[0][:, 0]
    ideal = Camera.of(*scene.cameras[:2], fisheye, None, ("K", "D")).undistort(seen)
    np.testing.assert_allclose(ideal, (points[:, 0] @ scene.matrices[0].T)[:, :2], atol=1e-4)


def test_a_match_gives_only_measured_points(device):
    pair = stereo.generated(90, 160, 24)
    match = hm.match_stereo(*(torch.tensor(view).permute(2, 0, 1).to(device) for view in (pair.left, pair.right)))
    rig = hm.StereoRig.from_focal(100, 0.2, (80, 45), offset=5)
    assert not match.valid.all()
    assert torch.equal(rig.depth(match).isfinite(), match.valid & (match.confidence >= 0.5))
    assert torch.equal(rig.points(match, min_confidence=0).isfinite().all(-1), match.valid)
    far = hm.StereoRig.from_focal(100, 0.2, (80, 45), offset=0.5 - float(match.disparity.median()))
    assert far.depth(match).nan_to_num().max() <= 20 < far.depth(match.disparity).nan_to_num().max()
    with pytest.raises(ValueError, match="from 0 to 1"):
        rig.points(match, min_confidence=50)


def test_a_q_whose_baseline_has_the_other_sign():
    proper = hm.StereoRig.from_focal(100, 0.2, (3, 2))
    other = hm.StereoRig(proper.matrix * [[1], [1], [1], [-1]])
    disparity = np.linspace(5, 20, 24).reshape(4, 6)
    np.testing.assert_array_equal(other.points(disparity), proper.points(disparity))
    np.testing.assert_array_equal(other.points(-disparity), proper.points(disparity))
    with pytest.raises(ValueError, match="other sign"):
        hm.StereoRig(hm.StereoRig.from_focal(100, 0.2, (3, 2), 4).matrix * [[1], [1], [1], [-1]]).depth(disparity)


@pytest.mark.parametrize(
    ("at", "value", "message"),
    [
        (0, K.T, "transposing"),
        (1, [0.1, 0.2, 0.3], "4, 5, 8, 12 or 14"),
        (2, K * np.nan, "finite"),
        (4, 2 * np.eye(3), "must be a rotation"),
        (5, [0, 0, 0], "baseline is 0"),
        (5, [0, 0, 1], "in front of the other"),
        (6, (320.5, 240), "whole number"),
    ],
)
def test_bad_cameras_name_their_cause(at, value, message):
    with pytest.raises(ValueError, match=message):
        hm.StereoRig.from_cameras(*SCENE.cameras[:at], value, *SCENE.cameras[at + 1 :])


def test_images_of_another_size_are_refused():
    with pytest.raises(ValueError, match="for images of 320 x 240, and these are 160 x 120"):
        RIG.rectify(SCENE.views[0], SCENE.views[1][::2, ::2])


def test_only_distortion_needs_opencv(monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    ideal = hm.StereoRig.from_cameras(K, None, K, np.zeros(5), np.eye(3), [-0.2, 0, 0], rigs.SIZE)
    assert np.isfinite(ideal.rectify(*SCENE.views)).mean() > 0.98
    with pytest.raises(ImportError, match="`rigs` extra"):
        hm.StereoRig.from_cameras(*SCENE.cameras).rectify(*SCENE.views)
