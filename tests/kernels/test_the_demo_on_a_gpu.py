"""The demo's real inputs give the CPU's answers through the compiled kernels."""

import numpy as np
import pytest
from skimage.data import stereo_motorcycle

import hopmatch as hm
from hopmatch.cli.demo import segmented_views

pytestmark = pytest.mark.cuda


def test_the_stereo_pair():
    left, right, _ = stereo_motorcycle()
    expected = hm.match_stereo(left, right, (0, 63), device="cpu")
    found = hm.match_stereo(left, right, (0, 63), device="cuda")
    np.testing.assert_array_equal(found.network.state, expected.network.state)
    np.testing.assert_array_equal(found.valid, expected.valid)
    np.testing.assert_array_equal(found.disparity, expected.disparity)
    np.testing.assert_array_equal(found.confidence, expected.confidence)


def test_the_regions():
    first, second, _ = segmented_views(step=3)
    scene = hm.Regions.from_labels(*first)
    model = hm.Regions.from_labels(*second)
    expected = hm.match_surfaces(scene, model, device="cpu")
    found = hm.match_surfaces(scene, model, device="cuda")
    assert found.found
    np.testing.assert_array_equal(found.assignment, expected.assignment)
    landed = found.transform(scene.centroids), expected.transform(scene.centroids)
    np.testing.assert_allclose(*landed, rtol=0, atol=np.spacing(np.float32(landed[1].max())))  # Weights are float32.
