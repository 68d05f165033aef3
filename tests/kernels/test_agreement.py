"""The kernels for putative matches: Numba against known answers, and the other back ends against Numba."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from hopmatch_kernels import agreement
from hopmatch_kernels.agreement import PARTNERS
from hopmatch_kernels.backends import map_tensors, use_backend

TOLERANCE = 0.06


def floats(values):
    return torch.tensor(np.asarray(values), dtype=torch.float32)


def test_a_map_is_supported_by_the_other_neighbours_that_it_carries():
    before = floats([[1, 0, 1, 2, 0, 3], [0, 1, 1, -1, 0, 1]])
    mirroring = floats([[0, 2], [3, 1]])
    offsets = torch.full((2, 1, 2, PARTNERS), torch.nan)
    offsets[:, 0, :, :6] = torch.stack([before, mirroring @ before])
    offsets[1, 0, :, 5] = 0  # This neighbour and the one before it lie on the anchor, so two others are left.
    support, maps = agreement.local_maps(*offsets, TOLERANCE)
    assert support.tolist() == [[0, 2]]
    assert maps.tolist() == [[[[0, 0], [0, 0]], mirroring.tolist()]]


def neighbourhoods(anchors):
    """Half of the neighbours follow a map. One is the anchor, one a copy and some are padding, as is anchor 1."""
    random = np.random.default_rng(0)
    before, after = random.normal(size=(2, anchors, 2, PARTNERS))
    after[..., ::2] = (random.normal(size=(anchors, 2, 2)) @ before + 0.03 * after)[..., ::2]
    for offsets in before, after:
        offsets[..., 0] = 0
        offsets[..., 6] = offsets[..., 2]
        offsets[::3, :, 11:] = np.nan
        offsets[1:2] = np.nan
    after[..., 3] = 0
    return floats(before), floats(after)


@pytest.mark.parametrize("anchors", [0, 1, 5])
def test_local_maps_on_other_back_ends(elsewhere, anchors):
    given = neighbourhoods(anchors)
    expected = agreement.local_maps(*given, TOLERANCE)
    found = elsewhere(lambda device: agreement.local_maps(*map_tensors(given, device), TOLERANCE))
    assert_close(map_tensors(found, "cpu"), expected, rtol=1e-4, atol=1e-5)
    assert (expected[0][:1].amax(1) > 1).all()


@pytest.mark.cuda
def test_ties_between_maps_fall_alike_on_a_gpu():
    before, _ = neighbourhoods(40)
    given = before, floats([[0.6, -0.8], [0.8, 0.6]]) @ before  # Every map is right, but for rounding.
    found = agreement.local_maps(*map_tensors(given, "cuda"), TOLERANCE)
    assert_close(map_tensors(found, "cpu"), agreement.local_maps(*given, TOLERANCE), rtol=0, atol=0)


def test_partners_keep_their_distances():
    first = floats([[[0, 0, 0], [4, 0, 0], [0, 4, 0], [0, 0, 4], [0, 0, 0], [9, 9, 9]]])  # Match 4 is a copy of 0.
    second = first + 1
    second[0, 5] = 50
    partners, counts = agreement.rigid_partners(first, second, floats([0.5]), torch.tensor([[0, 1, 5]]))
    assert partners[0, :, :5].tolist() == [[1, 2, 3, 0, 0], [2, 3, 0, 4, 0], [0] * 5]
    assert counts[0, :, :5].tolist() == [[2, 2, 2, 0, 0], [3, 3, 2, 2, 0], [0] * 5]


def matches(batch, count):
    """A third are right, two are copies, and the last set is padded. No distance is within rounding of a limit."""
    random = np.random.default_rng(0)
    first, second = random.integers(0, 12, (2, batch, count, 3)).astype(float)
    second[:, ::3] = first[:, ::3, ::-1] + 5
    for points in first, second:
        points[:, 1:2] = points[:, :1]
    first[-1, count - count // 5 :] = np.nan
    anchors = np.c_[np.zeros(batch, int), random.integers(0, count, (batch, 2)), np.full(batch, count - 1)]
    return floats(first), floats(second), floats([0.7183, 1.3719][:batch]), torch.tensor(anchors)


@pytest.mark.parametrize(("batch", "count"), [(1, 1), (2, 7), (2, 33)])
def test_rigid_partners_on_other_back_ends(elsewhere, batch, count):
    given = matches(batch, count)
    expected = agreement.rigid_partners(*given)
    found = elsewhere(lambda device: agreement.rigid_partners(*map_tensors(given, device)))
    assert_close(map_tensors(found, "cpu"), expected, rtol=0, atol=0)
    assert expected[1].any() == (count > 1)


@pytest.mark.parametrize(
    ("backend", "device"), [("reference", "cpu"), pytest.param("cuda", "cuda", marks=pytest.mark.cuda)]
)
def test_rigid_partners_among_more_than_a_tile(backend, device):
    given = matches(2, 1061)
    expected = agreement.rigid_partners(*given)
    with use_backend(backend):
        found = agreement.rigid_partners(*map_tensors(given, device))
    assert_close(map_tensors(found, "cpu"), expected, rtol=0, atol=0)
    assert expected[1][:, 0].all()
