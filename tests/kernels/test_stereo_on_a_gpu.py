"""Stereo gives the CPU's maps on a GPU, in few launches and with no wait for the host."""

from functools import partial

import numpy as np
import pytest
import torch
from scipy import ndimage
from torch.testing import assert_close

import hopmatch as hm
from benchmarks.problems import stereo

pytestmark = pytest.mark.cuda
RANGE = 0, 20


def batch_of(length, dtype=torch.uint8):
    """Large enough to be aligned. The first pair's rows are off, the second is sound, and the third is noisy."""
    scene = stereo.generated(51, 131, RANGE[1] + 1)
    views = np.stack([[scene.left] * 3, [scene.right] * 3]).astype(float)
    views[1, 0] = ndimage.shift(views[1, 0], (1.6, 0, 0), mode="nearest")
    views[:, 2] += np.random.default_rng(0).normal(0, 25, views[:, 2].shape)
    left, right = torch.tensor(views[:, :length]).clamp(0, 255).to(dtype).movedim(-1, 2)
    return left, right.contiguous()  # Their strides differ.


@pytest.mark.parametrize(
    ("preset", "dtype"), [("fast", torch.uint8), ("fast", torch.float32), ("accurate", torch.uint8)]
)
def test_the_maps_equal_those_of_the_cpu(preset, dtype):
    left, right = batch_of(3, dtype)
    if dtype.is_floating_point:
        left[:, :, 20:23, 60:64] = right[:, :, 30:32, 70:75] = torch.nan
    expected = hm.match_stereo(left, right, RANGE, preset)
    found = hm.match_stereo(left.cuda(), right.cuda(), RANGE, preset)
    assert expected.row_offset[0].nanmedian() == pytest.approx(1.6, abs=0.2)
    for name in "disparity", "valid", "confidence", "row_offset":
        assert_close(getattr(found, name).cpu(), getattr(expected, name), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("length", [1, 3])
@pytest.mark.parametrize(
    ("preset", "dtype", "most"),
    [("fast", torch.uint8, 16), ("fast", torch.float32, 25), ("accurate", torch.uint8, 240)],
)
def test_a_batch_of_any_length_takes_few_launches_and_no_wait(preset, dtype, most, length):
    simulator = pytest.importorskip("ptxsim")
    match = partial(hm.match_stereo, *(view.cuda() for view in batch_of(length, dtype)), RANGE, preset)
    with simulator.count() as used:
        match()
    assert used.host_waits == 0
    assert used.launches + used.torch_ops <= most
