import warnings
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import hopmatch as hm
from benchmarks.problems import stereo
from hopmatch.scores import disparity_errors
from hopmatch.stereo import pipeline, tiles
from hopmatch.stereo.pair import Pair

REAL, SCENE = stereo.motorcycle(), stereo.generated(90, 131, 24)
PRESETS = pytest.mark.parametrize("preset", ["fast", "accurate", "classic"])


def errors(match, scene=REAL):
    return disparity_errors(match.disparity, scene.truth)


def sized_for(device, rows, columns):
    """The real pair. A simulated GPU is slow, so CUDA gets only a part."""
    if device == "cpu":
        return REAL
    return replace(REAL, **{name: getattr(REAL, name)[rows, columns] for name in ("left", "right", "truth")})


def test_accurate_is_better_than_fast_in_every_measure(device):
    scene = sized_for(device, slice(200, 290), slice(0, 260))
    fast, accurate = (
        errors(hm.match_stereo(scene.left, scene.right, (0, 63), preset, device=device), scene)
        for preset in ("fast", "accurate")
    )
    assert all(accurate[measure] < fast[measure] for measure in fast)


@PRESETS
def test_depth_of_bits_bands_and_gain_do_not_matter(preset):
    plain = errors(hm.match_stereo(SCENE.left, SCENE.right, (0, 23), preset), SCENE)["bad-2"]
    for left, right in [
        (SCENE.left.astype(np.uint16) * 8, SCENE.right.astype(np.uint16) * 200 + 999),
        (np.dstack([SCENE.left] * 3) / np.float32(900), np.dstack([SCENE.right] * 3) / np.float32(300) - 0.1),
    ]:
        assert errors(hm.match_stereo(left, right, (0, 23), preset), SCENE)["bad-2"] < plain + 0.5


@PRESETS
@pytest.mark.parametrize("form", ["masks", "nodata", "masked array"])
def test_holes_neither_match_nor_spread(preset, form):
    holes = np.zeros((2, 90, 131), bool)
    holes[0, 5:25, 90:120] = holes[1, 60:80, 20:50] = True
    left, right = (
        np.where(hole[..., None], -9999, image.astype(np.int16))
        for hole, image in zip(holes, (SCENE.left, SCENE.right), strict=True)
    )
    if form == "masked array":
        left, right = np.ma.masked_less(left, 0), np.ma.masked_less(right, 0)
    match = hm.match_stereo(
        left, right, (0, 23), preset, **{"masks": {"masks": tuple(~holes)}, "nodata": {"nodata": -9999}}.get(form, {})
    )
    assert np.array_equal(np.isnan(match.disparity), holes[0])
    y, x = match.valid.nonzero()
    assert not ndimage.binary_erosion(holes[1])[y, x - match.disparity[y, x].round().astype(int)].any()
    assert preset != "fast" or not holes[1, y, x - match.network.state[y, x]].any()
    assert (np.abs(match.disparity - SCENE.truth)[match.valid] > 2).mean() < (0.04 if preset == "classic" else 0.02)


def test_black_is_data():
    left, right = (np.where(image[..., 0] > 125, 255, 0).astype(np.uint8) for image in (SCENE.left, SCENE.right))
    assert np.isfinite(hm.match_stereo(left, right, (0, 23)).disparity).all()


@pytest.mark.parametrize("shift", [0, -45, 150])
def test_the_range_is_found(shift):
    left, right, truth = (
        REAL.left[:, 160:-50],
        REAL.right[:, 160 + min(shift, 0) :][:, :531],
        REAL.truth[:, 160:-50] + min(shift, 0),
    )
    if shift > 0:
        left, right, truth = REAL.left[:, :-shift], REAL.right[:, shift:], REAL.truth[:, :-shift] + shift
    given, found = (
        disparity_errors(hm.match_stereo(left, right, span).disparity, truth) for span in ((shift, shift + 63), None)
    )
    assert found["bad-2"] < given["bad-2"] + 1.5


@pytest.mark.parametrize("size", [(38, 51), (19, 320)])
def test_the_range_holds_a_small_near_object(size):
    texture = stereo.generated(480, 700, 1).left.astype(np.uint16)
    left, right, near = texture[:, :640].copy(), texture[:, 10:650].copy(), texture[-size[0] :, -size[1] :][::-1]
    left[201 : 201 + size[0], 203 : 203 + size[1]], right[201 : 201 + size[0], 163 : 163 + size[1]] = near, near
    assert hm.match_stereo(left, right, device="cpu").disparities[1] >= 40


def test_tensors_of_sixteen_bits_are_checked_on_their_device(device):
    texture = stereo.generated(72, 110, 1).left.astype(np.uint16)
    views = texture[:, :100], np.roll(texture[:, 10:], 2, 0)
    tensors = (torch.tensor(image).movedim(2, 0).to(device) for image in views)
    assert "unrectified" in hm.check_stereo(*tensors, (0, 63))[0]


@pytest.mark.parametrize(
    ("left", "right", "disparities", "message"),
    [
        (REAL.left, REAL.right, (0, 63), None),
        (REAL.left, REAL.right, None, None),
        (REAL.right, REAL.left, (-63, 0), None),
        (REAL.right, REAL.left, (0, 63), "swapped"),
        (REAL.right, REAL.left, None, "swapped"),
        (REAL.left, REAL.right, (0, 47), "clips"),
        (REAL.left, REAL.right, (20, 63), "clips"),
        (REAL.left, np.roll(REAL.right, 14, 0), (0, 63), "unrectified"),
        (REAL.left, REAL.right[::-1], (0, 63), "unrectified"),
    ],
)
def test_it_says_what_looks_wrong(left, right, disparities, message):
    with warnings.catch_warnings(record=True, action="always") as caught:
        hm.match_stereo(left, right, disparities)
    for notes in [str(warning.message) for warning in caught], hm.check_stereo(left, right, disparities):
        assert [message in note for note in notes] == [True] if message else notes == []


@pytest.mark.parametrize(
    ("preset", "budget", "device"),
    [
        ("fast", 2e7, "cpu"),
        ("accurate", 3e7, "cpu"),
        pytest.param("fast", 2e7, "cuda", marks=[pytest.mark.cuda, pytest.mark.real_gpu]),
        pytest.param("accurate", 3e7, "cuda", marks=[pytest.mark.cuda, pytest.mark.real_gpu]),
    ],
)
def test_tiles_leave_no_seams(preset, budget, device):
    whole, tiled = (
        hm.match_stereo(REAL.left, REAL.right, (3, 63), preset, memory_budget=allowed, device=device)
        for allowed in (1e10, budget)
    )
    assert abs(errors(tiled)["bad-2"] - errors(whole)["bad-2"]) < 0.2
    plan = tiles.plan_for(Pair.of(REAL.left, REAL.right, (3, 63), device), pipeline.PRESETS[preset], budget)
    for axis, starts in enumerate([{tile.rows.start for tile in plan}, {tile.columns.start for tile in plan}]):
        jumps = [np.abs(np.diff(match.disparity, axis=axis)).clip(max=1).mean(1 - axis) for match in (whole, tiled)]
        assert max(jumps[1][start - 1] - jumps[0][start - 1] for start in starts - {0}) < 0.04
    with pytest.raises(ValueError, match="keeps no network"):
        _ = tiled.network


@pytest.mark.cuda
def test_tiles_on_a_gpu_give_the_cpus_map():
    scene = stereo.generated(24, 400, 16)
    tiled = hm.match_stereo(scene.left, scene.right, (0, 15), memory_budget=1.1e6, device="cuda")
    whole = hm.match_stereo(scene.left, scene.right, (0, 15), device="cpu")
    assert (np.abs(tiled.disparity - whole.disparity) > 1).mean() < 0.01
    with pytest.raises(ValueError, match="keeps no network"):
        _ = tiled.network


@given(st.integers(1, 900), st.integers(1, 1500), st.integers(-400, 400), st.integers(1, 90))
def test_tiles_cover_the_image_once_and_see_their_whole_range(height, width, low, labels):
    covered = np.zeros((height, width), int)
    for tile in tiles.plan(height, width, low, labels, lambda rows, columns: rows * columns < 70_000):
        covered[np.ix_(tile.rows, tile.columns)] += 1
        reached = set(range(tile.columns[0] - low - labels + 1, tile.columns[-1] - low + 1)) & set(range(width))
        assert reached <= set(tile.right_columns) <= set(range(width))
        assert set(tile.columns) <= set(tile.left_columns) <= set(range(width))
        assert set(tile.rows) <= set(tile.window_rows) <= set(range(height))
    assert (covered == 1).all()


K = np.array([[900.0, 0, 60], [0, 900, 40], [0, 0, 1]])
Q = cv2.stereoRectify(
    K,
    np.zeros(5),
    K + 9 * np.eye(3, k=2),
    np.zeros(5),
    (131, 90),
    np.eye(3),
    np.array([[-0.2], [0], [0]]),
    flags=0,
)[4]


def test_points_against_opencv():
    disparity = SCENE.truth.astype(np.float32) + 12
    assert np.allclose(hm.StereoRig(Q).points(disparity), cv2.reprojectImageTo3D(disparity, Q), rtol=1e-5, atol=1e-6)
    rig = hm.StereoRig.from_focal(900, 0.2, (60, 40), offset=2)
    assert torch.allclose(
        rig.depth(torch.tensor([[7, -2, -5, torch.nan]])), torch.tensor([[20, *[torch.nan] * 3]]), equal_nan=True
    )


@pytest.mark.parametrize("suffix", [".yml", ".xml", ".json", ".csv"])
def test_a_q_matrix_as_opencv_stores_it(tmp_path, suffix):
    path = tmp_path / f"rig{suffix}"
    if suffix == ".csv":
        np.savetxt(path, Q, delimiter=",")
    else:
        storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
        for name, matrix in {"K": K, "Q": Q, "R": np.eye(3)}.items():
            storage.write(name, matrix)
        storage.release()
    assert np.allclose(hm.read_rig(path).matrix, Q)


def test_a_middlebury_calibration_with_stray_spaces(tmp_path):
    (tmp_path / "calib.txt").write_text(
        "cam0=[ 900 0 60 ; 0 900 40 ; 0 0 1 ] \r\n doffs= 2 \r\nBaseline = 0.2\r\nwidth=8\r\nheight=6"
    )
    assert np.allclose(
        hm.read_rig(tmp_path / "calib.txt").matrix, hm.StereoRig.from_focal(900, 0.2, (60, 40), 2).matrix
    )
    with pytest.raises(ValueError, match="images of 8 x 6"):
        hm.read_rig(tmp_path / "calib.txt", (16, 12))
