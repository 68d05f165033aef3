"""A range that is found holds the scene, and little else."""

import numpy as np
import pytest
import torch
from scipy import ndimage
from skimage import data

import hopmatch as hm
from benchmarks.problems import stereo
from hopmatch.scores import disparity_errors
from hopmatch.stereo import shrinking

REAL = stereo.motorcycle()


def before_a_wall(frame, size, disparity, wall):
    """A real texture of that size before another, with noise. Also gives the object's rows and columns."""
    height, width = frame
    texture = np.hstack([REAL.left[:height, :, 1], data.gravel()[:height], data.camera()[:height]])
    left, right = texture[:, :width].copy(), texture[:, wall : wall + width].copy()
    top, side = (height - size[0]) // 2, width // 2 + 1
    rows, columns = slice(top, top + size[0]), slice(side, side + size[1])
    left[rows, columns] = data.grass()[: size[0], : size[1]]
    right[rows, side - disparity : side - disparity + size[1]] = left[rows, columns]
    noise = np.random.default_rng(0).normal(0, 2, (2, height, width))
    return *(np.stack([left, right]) + noise).clip(0, 255).astype(np.uint8), (rows, columns)


@pytest.mark.parametrize(
    ("size", "disparity", "wall"),
    [
        ((375, 15), 60, 10),
        ((375, 8), 60, 10),
        ((60, 10), 150, 10),
        ((8, 300), 60, 10),
        ((20, 20), 40, 10),
        ((375, 10), 12, 70),
        ((24, 24), -30, 10),
    ],
)
def test_a_thin_or_small_object_is_held(size, disparity, wall):
    left, right, place = before_a_wall((375, 1242), size, disparity, wall)
    match = hm.match_stereo(left, right, device="cpu")
    assert np.median(match.disparity[place]) == pytest.approx(disparity, abs=1)
    assert np.ptp(match.disparities) < 1.3 * abs(disparity - wall) + 15


def test_a_blob_is_held_on_each_device(device):
    left, right, place = before_a_wall((64, 410), (20, 14), 50, 10)
    match = hm.match_stereo(left, right, device=device)
    assert np.median(match.disparity[place]) == pytest.approx(50, abs=1)


def test_no_false_match_widens_the_range_of_a_real_scene():
    low, high = hm.match_stereo(REAL.left, REAL.right, device="cpu").disparities
    assert 0 <= low <= np.nanmin(REAL.truth)
    assert REAL.truth[np.isfinite(REAL.truth)].max() <= high < 75


@pytest.mark.parametrize("others", ["flat", "blank"])
@pytest.mark.parametrize("item", [1, 10])
def test_every_item_of_a_batch_counts(item, others, monkeypatch):
    monkeypatch.setattr(shrinking, "PIXELS_AT_ONCE", 200_000)
    part = slice(150, 270), slice(0, 500)
    wall = data.gravel()[:120] * (others == "flat")
    left, right = np.stack([wall[:, :500]] * 11), np.stack([wall[:, 2:502]] * 11)
    left[item], right[item] = REAL.left[part][..., 1], REAL.right[part][..., 1]
    found, given = (
        hm.match_stereo(torch.tensor(left)[:, None], torch.tensor(right)[:, None], span) for span in (None, (0, 63))
    )
    found, given = (disparity_errors(match.disparity[item, 0].numpy(), REAL.truth[part]) for match in (found, given))
    assert found["bad-2"] < given["bad-2"] + 1


def test_a_ridge_in_a_large_array_is_held():
    texture = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(160, 8100)), 1).astype(np.float32)
    x = np.arange(8000)
    truth = np.interp(x, [3900, 3980, 4020, 4100], [10, 40, 40, 10]).round().astype(int)
    match = hm.match_stereo(texture[:, x + 50 - truth], texture[:, x + 50], device="cpu")
    assert (np.abs(match.disparity - truth)[:, 3900:4100] > 2).mean() < 0.05
