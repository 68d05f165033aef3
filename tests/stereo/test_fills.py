"""A fill that nothing marks does no more harm than one that is marked."""

import numpy as np
import pytest

import hopmatch as hm
from benchmarks.problems import stereo

SCENE = stereo.generated(90, 131, 24)
FILLS = [
    (np.float64, -3.4e38, 1),
    (np.float64, -1.79e308, 1e-3),
    (np.float32, -3.4e38, 1),
    (np.float32, 3.4e38, 1e-3),
    (np.float32, -9999, 8),
    (np.int16, -32768, 1),
    (np.uint16, 65535, 8),
]


def filled(dtype, fill, gain, rows, views):
    """The scene's green band with a fill in the first rows of some views, and the masks that would mark it."""
    images = (np.stack([SCENE.left, SCENE.right])[..., 1].astype(float) * gain).astype(dtype)
    images[views, :rows] = fill
    return images, tuple(images != dtype(fill))


@pytest.mark.parametrize(("dtype", "fill", "gain"), FILLS)
@pytest.mark.parametrize(("rows", "views"), [(5, [0, 1]), (30, [0]), (30, [1]), (70, [0, 1])])
@pytest.mark.parametrize("disparities", [(0, 23), None])
def test_the_rest_is_as_good_as_with_the_fill_marked(dtype, fill, gain, rows, views, disparities):
    images, masks = filled(dtype, fill, gain, rows, views)
    unmarked, marked = (hm.match_stereo(*images, disparities, masks=given, device="cpu") for given in (None, masks))
    errors = [(~(np.abs(match.disparity - SCENE.truth)[rows:] <= 2)).mean() for match in (unmarked, marked)]
    assert errors[0] <= errors[1] + 0.002 < 0.06
    assert not unmarked.valid[:rows].any()
    assert np.isfinite(unmarked.disparity).all()


@pytest.mark.parametrize(("dtype", "fill", "gain"), [FILLS[0], FILLS[4], FILLS[6]])
def test_each_device_gives_the_marked_map(dtype, fill, gain, device):
    images, masks = filled(dtype, fill, gain, 8, [0, 1])
    unmarked = hm.match_stereo(*images[:, :24], (0, 23), device=device)
    marked = hm.match_stereo(*images[:, :24], (0, 23), masks=[mask[:24] for mask in masks], device="cpu")
    assert np.allclose(unmarked.disparity[8:], marked.disparity[8:])


def test_two_fills_and_one_in_a_single_band():
    left, right = SCENE.left / 255, SCENE.right / 255
    left[:10], left[10:20, :, 2], right[:20] = -3.4e38, -9999, 1e20
    assert (np.abs(hm.match_stereo(left, right, (0, 23)).disparity - SCENE.truth)[20:] <= 2).mean() > 0.97


def test_an_image_of_two_large_values_is_data():
    left, right = (np.where(image[..., 0] > 125, 65535, 0).astype(np.uint16) for image in (SCENE.left, SCENE.right))
    wide, narrow = hm.match_stereo(left, right, (0, 23)), hm.match_stereo(left > 0, right > 0, (0, 23))
    assert np.array_equal(wide.valid, narrow.valid)
