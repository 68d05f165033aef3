"""Rigs that are not perfect: rows that are off, noise, blank walls, and cameras that are mounted otherwise."""

import json
import pickle
import warnings
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from scipy import ndimage

import hopmatch as hm
from benchmarks.problems import stereo
from benchmarks.suites.stereo import filled, opencv
from hopmatch.cli import main
from hopmatch.io.images import read_disparity
from hopmatch.scores import disparity_errors

REAL = stereo.motorcycle()
SMALL = stereo.generated(90, 131, 24)


def matched(scene, **options):
    with warnings.catch_warnings(action="error", category=hm.StereoWarning):
        return hm.match_stereo(scene.left, scene.right, **{"disparities": scene.disparities} | options)


def bad2(disparity, scene):
    return disparity_errors(disparity, scene.truth)["bad-2"]


@cache
def rolled():
    return stereo.misaligned(REAL, -4.4, 0.3)


def texture(height, width):
    return ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(height, width)), 1) * 120 + 110


@cache
def wavy(height, width):
    """A wall at disparity 6, and its row offsets in the right view, which no quadratic describes."""
    y, x = np.mgrid[:height, :width]
    left = texture(height, width).astype(np.float32)
    offset = 1 + 2 * np.sin(x / 900) + y / 400
    return left, ndimage.map_coordinates(left, (y - offset, x + 6), order=1, mode="nearest"), offset


def command(capsys, *arguments):
    with suppress(SystemExit):
        main(["stereo", *map(str, arguments), "--json"])
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("disparities", [(0, 63), None])
def test_rows_that_are_off_are_found_and_cost_nothing(disparities):
    scene = rolled()
    match = matched(scene, disparities=disparities)
    expected = -4.4 + np.radians(0.3) * (np.arange(741) - 370 - match.disparity)
    assert np.abs(match.row_offset - expected).mean() < 0.12
    assert bad2(match.disparity, scene) < bad2(matched(REAL).disparity, REAL) + 0.5


def test_rows_that_are_left_off_are_reported():
    scene = rolled()
    with pytest.warns(hm.StereoWarning, match="unrectified"):
        match = hm.match_stereo(scene.left, scene.right, scene.disparities, align=False)
    assert not match.row_offset.any()
    assert "unrectified" in hm.check_stereo(scene.left, scene.right, scene.disparities)[0]


def test_an_aligned_pair_is_left_alone():
    match = matched(REAL)
    assert not match.row_offset.any()
    assert np.array_equal(match.disparity, matched(REAL, align=False).disparity)


def test_each_item_has_its_own_offset(device):
    scenes = [stereo.misaligned(stereo.generated(64, 96, 12), offset) for offset in (0, 2.4, -5)]
    left, right = (torch.tensor(np.stack([getattr(scene, view) for scene in scenes])) for view in ("left", "right"))
    match = hm.match_stereo(left.movedim(3, 1).to(device), right.movedim(3, 1).to(device), (0, 11))
    assert (match.row_offset.shape, match.row_offset.device.type) == (match.disparity.shape, device)
    assert match.row_offset.mean((1, 2, 3)).tolist() == pytest.approx([0, 2.4, -5], abs=0.12)
    for scene, disparity in zip(scenes, match.disparity.cpu(), strict=True):
        assert np.allclose(matched(scene, device="cpu").disparity, disparity[0], atol=1e-5)


def test_holes_neither_set_the_offset_nor_spread():
    scene = stereo.misaligned(SMALL, 3)
    known = np.ones((90, 131), bool)
    known[30:45, 20:110] = False
    match = pickle.loads(pickle.dumps(matched(stereo.noisy(scene, 20), masks=(known, known))))
    assert np.array_equal(np.isnan(match.disparity), ~known)
    assert np.array_equal(np.isnan(match.row_offset), ~known)
    assert np.nanmean(np.abs(match.row_offset - 3)) < 0.2


def test_tiles_share_one_smooth_field():
    left, right, offset = wavy(120, 3000)
    whole, tiled = (hm.match_stereo(left, right, (0, 15), memory_budget=budget) for budget in (1e9, 5e6))
    assert np.abs(tiled.row_offset - offset).mean() < 0.15
    assert np.abs(np.diff(tiled.row_offset)).max() < 0.05
    assert np.abs(tiled.row_offset - whole.row_offset).max() < 0.05
    assert (np.abs(tiled.disparity - 6) > 1).mean() < 0.01


@pytest.mark.parametrize("vertical", [False, True])
def test_a_streamed_raster_is_aligned(tmp_path, capsys, vertical):
    pytest.importorskip("rasterio")
    from hopmatch.rasters.windows import opened

    for name, image in zip(("left", "right"), wavy(120, 3000), strict=False):
        height, width = image.shape[::-1] if vertical else image.shape
        with opened(
            tmp_path / f"{name}.tif", "w", width=width, height=height, count=1, dtype="float32", crs="EPSG:32633"
        ) as raster:
            raster.write(image.T if vertical else image, 1)
    files = tmp_path / "left.tif", tmp_path / "right.tif", "-o", tmp_path / "out.tif"
    facts = command(capsys, *files, "-d", 0, 15, "--memory-budget", 0.01, *["--vertical"] * vertical)
    disparity = read_disparity(tmp_path / "out.tif")
    assert disparity.shape == (facts["height"], facts["width"]) == (height, width)
    assert (np.abs(disparity - 6) > 1).mean() < 0.01
    assert facts["warnings"] == []


def test_noise_costs_less_than_it_costs_opencv():
    scene = stereo.noisy(REAL, 8)
    ours = hm.match_stereo(scene.left, scene.right, scene.disparities).disparity
    assert bad2(ours, scene) < 0.75 * bad2(filled(opencv(scene, 1, 7)(0), scene), scene)


@pytest.mark.parametrize("noise", [0, 0.4])
def test_a_blank_wall_takes_the_disparity_of_its_foot_and_is_not_valid(noise):
    wall = np.full((240, 430), 180.0)
    wall[170:] = texture(70, 430)
    scene = stereo.noisy(replace(SMALL, left=wall[:, :400], right=wall[:, 30:]), noise)
    match = hm.match_stereo(scene.left, scene.right, (0, 63))
    assert (np.abs(match.disparity - 30) > 2).mean() < 0.03
    assert match.valid[:160].mean() < 0.01


@pytest.mark.parametrize("disparities", [(0, 23), None])
def test_a_vertical_pair_is_its_transpose(disparities):
    scene = stereo.misaligned(SMALL, 2)
    known = np.ones((90, 131), bool)
    known[5:9, 50:80] = False
    level = matched(scene, disparities=disparities, masks=(known, None))
    upper, lower = scene.left.swapaxes(0, 1), scene.right.swapaxes(0, 1)
    upright = hm.match_stereo(upper, lower, disparities, masks=(known.T, None), vertical=True)
    for name in "disparity", "valid", "confidence", "row_offset":
        assert np.array_equal(getattr(upright, name), getattr(level, name).T, equal_nan=True)


def test_the_command_trusts_a_calibration_and_can_leave_rows_alone(tmp_path, capsys):
    wall = texture(80, 220)
    np.save(tmp_path / "left.npy", wall[3:, 20:])
    np.save(tmp_path / "right.npy", wall[:-3, :-20])
    files = tmp_path / "left.npy", tmp_path / "right.npy", "-o", tmp_path / "out.pfm"
    for offset, is_swapped in (0, True), (50, False):
        (tmp_path / "calib.txt").write_text(f"cam0=[900 0 60; 0 900 40; 0 0 1]\ndoffs={offset}\nbaseline=0.2")
        notes = command(capsys, *files, "--calibration", tmp_path / "calib.txt")["warnings"]
        assert ["swapped" in note for note in notes] == [True] * is_swapped
    assert "unrectified" in command(capsys, *files, "-d", -30, 0, "--no-align")["warnings"][0]
