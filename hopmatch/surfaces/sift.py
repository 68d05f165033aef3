"""Describes blobs by RootSIFT, each in an affine frame of its own."""

import math
from collections.abc import Iterator
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample, normalize

from hopmatch.spatial.items import upload
from hopmatch.surfaces.blobs import vertex

# Chosen on the even-numbered photographs.
_SHAPE_REACH = 6.0  # Half the side of the patch that gives a blob's shape and orientation, in its sigmas ...
_REACH = 7.5  # ... and of the one that is described.

# As in SIFT.
_ORIENTATIONS = 36  # Bins from which one is chosen.
_CELLS = 4  # Along a side of the descriptor ...
_DIRECTIONS = 8  # ... and in each cell.
_CLIP = 0.2
LENGTH = _CELLS**2 * _DIRECTIONS

# Rough choices.
_PATCH = 16  # Gradients along a side of a patch.
_SMOOTHINGS = 3  # Of the histogram of orientations, by a box of three bins.
_MOST_STRETCH = 0.6  # The anisotropy of a second moment matrix, beyond which a frame is stretched no further.


def describe(picture: Tensor, places: Tensor, sigmas: Tensor) -> Tensor:
    """(k, LENGTH) the descriptors of the blobs at `places` (k, 2) of a picture (h, w)."""
    frames = _frames(picture, places, sigmas)
    return _root_sift(_gradients(picture, places, frames * _REACH))


def mirrored(descriptors: Tensor) -> Tensor:
    """As they would be in a mirror, where each frame's y axis is reversed."""
    histograms = descriptors.view(-1, _DIRECTIONS, _CELLS, _CELLS)
    return histograms.flip(1, 2).roll(1, 1).flatten(1)


def _frames(picture: Tensor, places: Tensor, sigmas: Tensor) -> Tensor:
    """(k, 2, 2) from a patch to the picture. In it, gradients are spread more evenly, and most point along x."""
    frames = sigmas.new_tensor(np.eye(2)) * sigmas[:, None, None]
    # One step of affine adaptation doubles the inliers under a steep slant. A second adds none.
    frames = frames @ _whitening(_gradients(picture, places, frames * _SHAPE_REACH))
    angle = _orientation(_gradients(picture, places, frames * _SHAPE_REACH))
    return frames @ torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(-1, 2, 2)


def _gradients(picture: Tensor, places: Tensor, frames: Tensor) -> tuple[Tensor, Tensor]:
    """(k, _PATCH**2) each: along x and y of the patches from -1 to 1 in those frames, weighted by a Gaussian."""
    corners, window = _patch()
    grid = torch.cat([frames.mT, places[:, None]], 1) * 2 / (picture.new_tensor(picture.shape[::-1]) - 1)
    grid[:, 2] -= 1
    copies = picture.expand(len(grid), 1, -1, -1)  # Threads share out a batch, and never one item.
    patches = grid_sample(copies, (corners @ grid)[:, None], padding_mode="border", align_corners=True)
    patches = patches.view(-1, _PATCH + 1, _PATCH + 1)
    # Differences along the two diagonals of each cell. Their sum and difference point along x and y.
    falling = patches[:, 1:, 1:] - patches[:, :-1, :-1]
    rising = patches[:, :-1, 1:] - patches[:, 1:, :-1]
    return (falling + rising).flatten(1).mul_(window), (falling - rising).flatten(1).mul_(window)


@cache
def _patch() -> tuple[Tensor, Tensor]:
    """The homogeneous corners of a patch's cells, and the Gaussian window at their middles."""
    ticks = upload(np.linspace(-1, 1, _PATCH + 1), torch.device("cpu"))
    y, x = torch.cartesian_prod(ticks, ticks).unbind(1)
    middles = (ticks[1:] + ticks[:-1]) / 2
    window = torch.cartesian_prod(middles, middles).square().sum(1).neg().exp()
    return torch.stack([x, y, torch.ones_like(x)], 1), window


def _whitening(gradients: tuple[Tensor, Tensor]) -> Tensor:
    """(k, 2, 2) the inverse square root of the second moment matrix, with a determinant of 1."""
    x, y = gradients
    xx = x.square().sum(1)
    yy = y.square().sum(1)
    xy = (x * y).sum(1)
    anisotropy = torch.stack([xx - yy, 2 * xy]) / (xx + yy + 1e-12)
    anisotropy *= (_MOST_STRETCH / anisotropy.norm(dim=0)).clamp(max=1)
    diagonal = 1 + (1 - anisotropy.square().sum(0)).sqrt()
    along, oblique = anisotropy
    root = torch.stack([diagonal - along, -oblique, -oblique, diagonal + along], 1)
    return (root / (2 * diagonal * (diagonal - 1)).sqrt()[:, None]).view(-1, 2, 2)


def _binned(gradients: tuple[Tensor, Tensor], bins: int) -> Iterator[tuple[Tensor, Tensor]]:
    """The two bins that share each gradient's length, with their shares. Bins 0 and `bins` both point along -x."""
    x, y = gradients
    length = (x * x).addcmul_(y, y).sqrt_()
    place = y.atan2(x).mul_(bins / math.tau).add_(bins / 2)
    lower = place.trunc().clamp_(max=bins - 1)
    upper_share = place.sub_(lower).mul_(length)
    yield lower.long(), length.sub_(upper_share)
    yield lower.add_(1).long(), upper_share


def _wrapped(histograms: Tensor) -> Tensor:
    """(k, bins, ...) from (k, bins + 1, ...), whose last bin is the first again."""
    histograms[:, 0] += histograms[:, -1]
    return histograms[:, :-1]


def _orientation(gradients: tuple[Tensor, Tensor]) -> Tensor:
    """(k,) the angle at which the smoothed histogram of the gradients' directions peaks."""
    histogram = gradients[0].new_zeros((len(gradients[0]), _ORIENTATIONS + 1))
    for turn, share in _binned(gradients, _ORIENTATIONS):
        histogram.scatter_add_(1, turn, share)
    histogram = _wrapped(histogram)
    for _ in range(_SMOOTHINGS):
        histogram = histogram.roll(1, 1) + histogram + histogram.roll(-1, 1)
    peak = histogram.argmax(1, keepdim=True)
    around = histogram.gather(1, (peak + peak.new_tensor([-1, 0, 1])) % _ORIENTATIONS)
    return (peak[:, 0] + vertex(*around.unbind(1))) * math.tau / _ORIENTATIONS - math.pi


def _root_sift(gradients: tuple[Tensor, Tensor]) -> Tensor:
    """(k, 128) histograms of direction in 4 x 4 cells."""
    by_direction = gradients[0].new_zeros((len(gradients[0]), _DIRECTIONS + 1, _PATCH**2))
    for direction, share in _binned(gradients, _DIRECTIONS):
        by_direction.scatter_(1, direction[:, None], share[:, None])
    in_cells = (np.arange(_PATCH) + 0.5) * _CELLS / _PATCH - 0.5
    shares = (1 - np.abs(in_cells[:, None] - np.arange(_CELLS))).clip(min=0)
    histograms = _wrapped(by_direction @ by_direction.new_tensor(np.kron(shares, shares))).flatten(1)
    return normalize(normalize(histograms).clamp_(max=_CLIP), p=1).sqrt_()
