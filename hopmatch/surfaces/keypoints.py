"""Keypoints of a picture: Hessian blobs, each in a frame of its own, with RootSIFT descriptors.

The blobs follow Lindeberg (1998), their affine shape Baumberg (2000), and the descriptor Lowe (2004) with the square
root of Arandjelovic and Zisserman (2012).
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import grid_sample, interpolate, normalize, pad

from hopmatch._arrays import Floats

# Chosen on the even-numbered photographs.
_MOST_PIXELS = 2**18  # Larger pictures are shrunk. Twice as many give no more inliers.
_MOST_KEYPOINTS = 2000  # With 1,000, a strong zoom is missed.
_FIRST_SIGMA = 1.2  # Of the blur at the start of an octave, in its pixels.
_LEVELS = 2  # Per octave.
_LEAST_RESPONSE = 1e-4  # For a picture whose standard deviation is 1.
_SHAPE_REACH = 6.0  # Half the side of the patch that gives a blob's shape and orientation, in its sigmas ...
_REACH = 7.5  # ... and of the one that is described.
_MOST_STRETCH = 0.6  # The anisotropy of a second moment matrix, beyond which a frame is stretched no further.

# Lowe's.
_CAMERA_SIGMA = 0.5  # The blur that a picture is taken to have.
_TURNS = 36  # Bins from which an orientation is chosen.
_CELLS = 4  # Along a side of the descriptor ...
_DIRECTIONS = 8  # ... and in each cell.
_CLIP = 0.2

# Rough choices.
_PATCH = 16  # Gradients along a side of a patch.
_SMOOTHINGS = 3  # Of the histogram of orientations, by a box of three bins.
_MESH = 65  # Points along a side, between which a transform is interpolated.
_FAR = 10.0  # Half sides of a picture. Near a homography's horizon, the mesh goes no further.
_LEAST_SIDE = 16  # Of an octave.


class Keypoints(NamedTuple):
    """(k, 2) places as (x, y) in the picture's pixels, and (k, 128) float32 descriptors."""

    points: Floats
    descriptors: Tensor

    def mirrored(self) -> "Keypoints":
        """In the same places, as they would be described in a mirror: each frame's y axis is reversed."""
        histograms = self.descriptors.view(-1, _DIRECTIONS, _CELLS, _CELLS)
        return Keypoints(self.points, histograms.flip(1, 2).roll(1, 1).flatten(1))


class _Blobs(NamedTuple):
    """(k, 2) places and (k,) sigmas in the pixels of their octave, and (k,) responses."""

    places: Tensor
    sigmas: Tensor
    responses: Tensor


def detect(image: NDArray[Any]) -> Keypoints:
    """The strongest keypoints of a picture (H, W, C). A blank or tiny one has none.

    Example:
        >>> from skimage.data import astronaut
        >>> points, descriptors = detect(astronaut())
        >>> len(points) > 500, descriptors.shape[1]
        (True, 128)
    """
    grey = _grey(image)
    points, descriptors = _in_grey(grey)
    zoom = np.divide(image.shape[:2], grey.shape)[::-1]
    return Keypoints((points.numpy() + 0.5) * zoom - 0.5, descriptors)


def detect_rectified(image: NDArray[Any], size: tuple[int, ...], transform: Callable[[Floats], Floats]) -> Keypoints:
    """Keypoints of the picture as another view shows it. Their places are still in the picture's own pixels.

    Args:
        image: (H, W, C).
        size: The height and the width of that view.
        transform: From that view's points (..., 2) to the picture's.
    """
    ticks = (np.linspace(0, side - 1, _MESH) for side in size[::-1])
    half = np.array(image.shape[1::-1]) / 2
    mesh = (transform(np.stack(np.meshgrid(*ticks), 2)) + 0.5) / half - 1  # The picture runs from -1 to 1.
    mesh = _tensor(np.nan_to_num(mesh, nan=_FAR).clip(-_FAR, _FAR)).permute(2, 0, 1)[None]
    grid = interpolate(mesh, _shrunk(size), mode="bilinear", align_corners=True).permute(0, 2, 3, 1)
    rectified = grid_sample(_grey(image)[None, None], grid, "bicubic", "border", align_corners=False)[0, 0]
    points, descriptors = _in_grey(rectified)

    among_mesh = points * 2 / (points.new_tensor(rectified.shape[::-1]) - 1) - 1
    landed = grid_sample(mesh, among_mesh[None, None], align_corners=True)[0, :, 0].T
    is_inside = (landed.abs() < 1).all(1)
    return Keypoints((landed[is_inside].numpy() + 1) * half - 0.5, descriptors[is_inside])


def _in_grey(grey: Tensor) -> tuple[Tensor, Tensor]:
    """The fields of Keypoints, in the pixels of (h, w)."""
    octaves = list(_octaves(grey))
    responses = torch.cat([grey.new_empty(0), *(blobs.responses for _, blobs in octaves)])
    least = responses.topk(_MOST_KEYPOINTS).values[-1] if len(responses) > _MOST_KEYPOINTS else 0

    points = [grey.new_empty((0, 2))]
    descriptors = [grey.new_empty((0, _CELLS**2 * _DIRECTIONS))]
    for octave, (picture, blobs) in enumerate(octaves):
        is_strong = blobs.responses >= least
        if is_strong.any():
            places = blobs.places[is_strong]
            frames = _frames(picture, places, blobs.sigmas[is_strong])
            descriptors.append(_describe(_gradients(picture, places, frames * _REACH)))
            points.append(places * 2**octave)
    return torch.cat(points), torch.cat(descriptors)


def _shrunk(size: Sequence[int]) -> list[int]:
    """The height and the width at which a picture of that size is searched."""
    factor = min(1, math.sqrt(_MOST_PIXELS / math.prod(size)))
    return [max(1, round(side * factor)) for side in size]


def _grey(image: NDArray[Any]) -> Tensor:
    """(h, w) with a mean of 0 and a standard deviation of 1. Pixels that are not finite get the mean."""
    grey = _tensor(np.zeros(image.shape[:2], np.float32))
    for band in torch.from_numpy(image).unbind(2):
        grey += band
    grey = grey.nan_to_num_(torch.nan, torch.nan, torch.nan)
    grey = (grey - grey.nanmean()).nan_to_num_(0)
    if grey.numel() > _MOST_PIXELS:
        grey = interpolate(grey[None, None], _shrunk(grey.shape), mode="bilinear", antialias=True)[0, 0]
    return (grey / grey.square().mean().sqrt()).nan_to_num_(0)


def _tensor(array: NDArray[Any]) -> Tensor:
    """In float32 on the CPU, whatever torch's defaults are."""
    return torch.from_numpy(array).float()


def _sigma(level: Any) -> Any:
    return _FIRST_SIGMA * 2 ** (level / _LEVELS)


def _octaves(grey: Tensor) -> Iterator[tuple[Tensor, _Blobs]]:
    """The Gaussian scale space, at half the size each time: the level that is described, and the blobs of all."""
    first = _blurred(grey, math.sqrt(_FIRST_SIGMA**2 - _CAMERA_SIGMA**2))
    while min(first.shape) >= _LEAST_SIDE:
        levels = [first]
        for level in range(_LEVELS + 1):
            levels.append(_blurred(levels[-1], math.sqrt(_sigma(level + 1) ** 2 - _sigma(level) ** 2)))
        yield levels[1], _blobs(levels)
        first = levels[_LEVELS][::2, ::2]


def _blurred(picture: Tensor, sigma: float) -> Tensor:
    """As sums of shifted copies, which for one channel are faster than a convolution."""
    radius = math.ceil(2.5 * sigma)
    gaussian = np.exp(-np.square(np.arange(-radius, radius + 1) / sigma) / 2)
    taps = (gaussian / gaussian.sum()).tolist()
    result = pad(picture[None], (radius,) * 4, mode="replicate")[0]
    for axis, size in enumerate(picture.shape):
        source = result
        result = source.narrow(axis, 0, size) * taps[0]
        for shift, tap in enumerate(taps[1:], 1):
            result.add_(source.narrow(axis, shift, size), alpha=tap)
    return result


def _blobs(levels: list[Tensor]) -> _Blobs:
    """The peaks over place and scale of the scale-normalised determinant of the Hessian."""
    height, width = levels[0].shape
    response = levels[0].new_empty((len(levels), height - 2, width - 2))
    for level, picture in enumerate(levels):
        torch.mul(_hessian_determinant(picture), _sigma(level) ** 4, out=response[level])

    peaks = _peaks(response)
    steps = _tensor(np.eye(3)).long()
    at_peak = response[peaks.unbind(1)]
    before, after = (response[(peaks[:, None] + sign * steps).unbind(2)] for sign in (-1, 1))
    scale, y, x = (peaks + _vertex(before, at_peak[:, None], after)).unbind(1)
    return _Blobs(torch.stack([x, y], 1) + 1, _sigma(scale), at_peak)


def _hessian_determinant(picture: Tensor) -> Tensor:
    """(h - 2, w - 2) by central differences."""
    middle = picture[1:-1, 1:-1]
    xx = (picture[1:-1, 2:] + picture[1:-1, :-2]).sub_(middle, alpha=2)
    yy = (picture[2:, 1:-1] + picture[:-2, 1:-1]).sub_(middle, alpha=2)
    four_xy = (picture[2:, 2:] + picture[:-2, :-2]).sub_(picture[2:, :-2]).sub_(picture[:-2, 2:])
    return xx.mul_(yy).addcmul_(four_xy, four_xy, value=-1 / 16)


def _peaks(response: Tensor) -> Tensor:
    """(k, 3) the places at which it is strong, and none of the 26 around is higher."""
    peaks = []
    for level in range(1, len(response) - 1):
        highest = response[level - 1 : level + 2].amax(0)
        for axis, size in enumerate(highest.shape):
            before, here, after = (highest.narrow(axis, shift, size - 2) for shift in range(3))
            highest = before.maximum(here).clamp_(min=after)
        is_peak = response[level, 1:-1, 1:-1] >= highest.clamp_(min=_LEAST_RESPONSE)
        peaks.append(pad(is_peak.nonzero() + 1, (1, 0), value=level))
    return torch.cat(peaks)


def _vertex(before: Tensor, peak: Tensor, after: Tensor) -> Tensor:
    """Where the parabola through three evenly spaced values is highest, in steps from the middle one."""
    return ((after - before) / (4 * peak - 2 * (before + after))).nan_to_num_(0, 0, 0)


def _frames(picture: Tensor, places: Tensor, sigmas: Tensor) -> Tensor:
    """(k, 2, 2) from a patch to the picture. In it, gradients are spread more evenly, and most point along x."""
    frames = _tensor(np.eye(2)) * sigmas[:, None, None]
    # One step of affine adaptation doubles the inliers under a steep slant. A second adds none.
    frames = frames @ _evening(_gradients(picture, places, frames * _SHAPE_REACH))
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
    falling = patches[:, 1:, 1:] - patches[:, :-1, :-1]
    rising = patches[:, :-1, 1:] - patches[:, 1:, :-1]
    return (falling + rising).flatten(1).mul_(window), (falling - rising).flatten(1).mul_(window)


@cache
def _patch() -> tuple[Tensor, Tensor]:
    """The homogeneous corners of a patch's cells, and the Gaussian window at their middles."""
    ticks = _tensor(np.linspace(-1, 1, _PATCH + 1))
    y, x = torch.cartesian_prod(ticks, ticks).unbind(1)
    middles = (ticks[1:] + ticks[:-1]) / 2
    window = torch.cartesian_prod(middles, middles).square().sum(1).neg().exp()
    return torch.stack([x, y, torch.ones_like(x)], 1), window


def _evening(gradients: tuple[Tensor, Tensor]) -> Tensor:
    """(k, 2, 2) the inverse square root of the second moment matrix, with a determinant of 1."""
    x, y = gradients
    xx, yy, xy = x.square().sum(1), y.square().sum(1), (x * y).sum(1)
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
    histogram = gradients[0].new_zeros((len(gradients[0]), _TURNS + 1))
    for turn, share in _binned(gradients, _TURNS):
        histogram.scatter_add_(1, turn, share)
    histogram = _wrapped(histogram)
    for _ in range(_SMOOTHINGS):
        histogram = histogram.roll(1, 1) + histogram + histogram.roll(-1, 1)
    peak = histogram.argmax(1, keepdim=True)
    around = histogram.gather(1, (peak + peak.new_tensor([-1, 0, 1])) % _TURNS)
    return (peak[:, 0] + _vertex(*around.unbind(1))) * math.tau / _TURNS - math.pi


def _describe(gradients: tuple[Tensor, Tensor]) -> Tensor:
    """(k, 128) histograms of direction in 4 x 4 cells."""
    by_direction = gradients[0].new_zeros((len(gradients[0]), _DIRECTIONS + 1, _PATCH**2))
    for direction, share in _binned(gradients, _DIRECTIONS):
        by_direction.scatter_(1, direction[:, None], share[:, None])
    in_cells = (np.arange(_PATCH) + 0.5) * _CELLS / _PATCH - 0.5
    shares = (1 - np.abs(in_cells[:, None] - np.arange(_CELLS))).clip(min=0)
    histograms = _wrapped(by_direction @ _tensor(np.kron(shares, shares))).flatten(1)
    return normalize(normalize(histograms).clamp_(max=_CLIP), p=1).sqrt_()
