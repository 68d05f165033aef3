"""Tie points: patches of the left view, found in the right one along and across the rows."""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial import KDTree
from torch import Tensor
from torch.nn.functional import conv2d, normalize, pad

from hopmatch.cameras.heights.frame import Frame
from hopmatch.cameras.heights.grid import Box
from hopmatch.cameras.heights.pair import Heights, SatellitePair
from hopmatch.cameras.heights.texture import texture
from hopmatch.cameras.rpc import Points

_PATCH = 12  # Pixels a side. Larger ones fail on steep slopes, which stretch one view against the other.
_LEAST_CORRELATION = 0.5  # A rough choice.
_TEXTURE = 4  # The radius over which brightness and contrast are evened out.
_NEIGHBOURS = 2  # Of the eight around a patch, so many must have moved as it has ...
_STEEPEST = 0.4  # ... but for this gradient of disparity, and a row.
_LEAST_TIES = 6  # Two separate groups of neighbours, or one large one.
_COARSEST = 4  # The factor by which views are shrunk to search many heights ...
_LEAST_SIDE = 100  # ... as long as the ground keeps a length of so many pixels.


class Ties(NamedTuple):
    """Matches that agree on the pointing error.

    Attributes:
        heights: (N,) metres.
        pointing: Metres on the ground, across the direction of parallax.
    """

    heights: Points
    pointing: float


def coarse_ties(pair: SatellitePair, ground: Box, heights: Heights, pointing: float, reach: int) -> Ties | None:
    """Those of shrunk views, at up to `reach` of the pair's pixels from the expected `pointing`."""
    factor = int(np.clip(ground.size.max() / pair.pixel // _LEAST_SIDE, 1, _COARSEST))
    frame = Frame.of(pair, ground, heights, factor)
    left = frame.left()
    if left.isnan().all():
        return None
    return find_ties(frame, left, frame.right(pointing), pointing, math.ceil(reach / factor), _PATCH)


def find_ties(frame: Frame, left: Tensor, right: Tensor, pointing: float, reach: int, stride: int) -> Ties | None:
    """Of patches `stride` apart, within `reach` rows. `right` was resampled for `pointing`. None if too few agree."""
    if min(frame.shape) < _PATCH or right.isnan().all():
        return None
    textures = texture(left, _TEXTURE), texture(right, _TEXTURE)
    matches = _best_matches(*textures, frame.disparities, reach + 1, stride)
    matches = matches[_has_neighbours(matches, stride)]
    if len(matches) < _LEAST_TIES:
        return None
    disparity, rows = matches[:, 2:].T
    # Clouds drift between the exposures, and so lie on other rows than the ground.
    ordered = np.sort(rows)
    votes = np.searchsorted(ordered, rows + 0.5) - np.searchsorted(ordered, rows - 0.5)
    agreeing = abs(rows - rows[votes.argmax()]) <= 1
    if agreeing.sum() < _LEAST_TIES:
        return None
    heights = frame.level + frame.rise * disparity[agreeing]
    return Ties(heights, pointing + frame.pixel * float(np.median(rows[agreeing])))


def _best_matches(left: Tensor, right: Tensor, disparities: tuple[int, int], reach: int, stride: int) -> Points:
    """(N, 4): x, y, disparity and row offset of the patches that correlate well, short of `reach` rows."""
    right = pad(right, (0, 0, reach, reach))
    energy = _patch_energy(right)
    columns = torch.arange(0, left.shape[1] - _PATCH + 1, stride)
    disparity = columns[:, None] - torch.arange(energy.shape[1])
    outside = (disparity < disparities[0]) | (disparity > disparities[1])
    patches = left.unfold(0, _PATCH, stride).unfold(1, _PATCH, stride)

    found = [torch.empty(0, 4)]
    for top, row in zip(range(0, len(left), stride), patches, strict=False):
        kernels = normalize(row.flatten(1), dim=1).view(-1, 1, _PATCH, _PATCH)
        strip = right[top : top + 2 * reach + _PATCH]
        if not (row.any() and strip.any()):
            continue
        scores = conv2d(strip[None], kernels).mul_(energy[top : top + 2 * reach + 1].rsqrt())
        best, x = scores.amax(1).masked_fill_(outside, -1).max(1)
        profile = scores[torch.arange(len(x)), :, x]
        y = profile.argmax(1, keepdim=True)
        above, below = (profile.gather(1, (y + step).clamp(0, 2 * reach))[:, 0] for step in (-1, 1))
        whole_rows = y[:, 0] - reach
        offset = whole_rows + (above - below) / (2 * (above + below - 2 * best))  # The peak of a parabola.
        good = (best > _LEAST_CORRELATION) & (whole_rows.abs() < reach) & offset.isfinite()
        found.append(torch.stack([columns, torch.full_like(columns, top), columns - x, offset], 1)[good])
    return torch.cat(found).double().numpy()


def _patch_energy(image: Tensor) -> Tensor:
    """The sum of squares of every patch. A tenth of a usual one is the least, lest the edge of a hole match well."""
    sums = image.square().unfold(0, _PATCH, 1).sum(2).unfold(1, _PATCH, 1).sum(2)
    return sums.clamp_(min=0.1 * _PATCH**2)


def _has_neighbours(matches: Points, stride: int) -> NDArray[np.bool_]:
    scaled = matches / [1.5 * stride, 1.5 * stride, _STEEPEST * stride, 1]
    return KDTree(scaled).query_ball_point(scaled, 1, p=np.inf, return_length=True) > _NEIGHBOURS
