"""The sums over pictures from which regions get their looks, against NumPy."""

import numpy as np
import pytest

from hopmatch_kernels.outlines import for_numpy


@pytest.mark.parametrize("shape", [(1, 1, 1), (7, 5, 2), (3, 11, 4)])
def test_summed_area(shape):
    picture = np.random.default_rng(0).normal(size=shape)
    expected = np.pad(picture.cumsum(0).cumsum(1), ((1, 0), (1, 0), (0, 0)))
    assert np.allclose(for_numpy("summed_area")(picture), expected)


@pytest.mark.parametrize("step", [1, 3, 20])
def test_block_sums_leave_out_pixels_that_are_not_finite(step):
    image = np.random.default_rng(0).normal(size=(10, 8, 3)).astype(np.float32)
    image[2, 7, 0] = np.nan
    image[9, 1, 2] = np.inf
    counted = np.dstack([np.ones((10, 8)), image])
    counted[~np.isfinite(image).all(2)] = 0
    expected = np.add.reduceat(np.add.reduceat(counted, range(0, 10, step), 0), range(0, 8, step), 1)
    assert np.allclose(for_numpy("block_sums")(image, step), expected)
