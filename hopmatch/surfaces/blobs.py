"""Finds blobs in a grey picture: peaks of the Hessian's determinant in Gaussian scale space."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

# Chosen on the even-numbered photographs.
_FIRST_SIGMA = 1.2  # Of the blur at the start of an octave, in its pixels.
_LEVELS = 2  # Per octave.
_LEAST_RESPONSE = 1e-4  # For a picture whose standard deviation is 1.

_CAMERA_SIGMA = 0.5  # The blur that a picture is taken to have, as in SIFT.
_BLUR_REACH = 2.5  # Sigmas, which hold 99% of a Gaussian.
_LEAST_SIDE = 16  # Of an octave. A rough choice.


class Blobs(NamedTuple):
    """(k, 2) places and (k,) sigmas in the pixels of their octave, and (k,) responses."""

    places: Tensor
    sigmas: Tensor
    responses: Tensor


def octaves(grey: Tensor) -> Iterator[tuple[Tensor, Blobs]]:
    """The Gaussian scale space, at half the size each time: the level that is described, and the blobs of all."""
    first = _blurred(grey, math.sqrt(_FIRST_SIGMA**2 - _CAMERA_SIGMA**2))
    while min(first.shape) >= _LEAST_SIDE:
        levels = [first]
        for level in range(_LEVELS + 1):
            levels.append(_blurred(levels[-1], math.sqrt(_sigma(level + 1) ** 2 - _sigma(level) ** 2)))
        yield levels[1], _blobs(levels)
        first = levels[_LEVELS][::2, ::2]


def _sigma(level: Any) -> Any:
    return _FIRST_SIGMA * 2 ** (level / _LEVELS)


def _blurred(picture: Tensor, sigma: float) -> Tensor:
    """By a separable Gaussian, as sums of shifted copies."""
    radius = math.ceil(_BLUR_REACH * sigma)
    gaussian = np.exp(-np.square(np.arange(-radius, radius + 1) / sigma) / 2)
    taps = (gaussian / gaussian.sum()).tolist()
    result = pad(picture[None], (radius,) * 4, mode="replicate")[0]
    for axis, size in enumerate(picture.shape):
        source = result
        result = source.narrow(axis, 0, size) * taps[0]
        for shift, tap in enumerate(taps[1:], 1):
            result.add_(source.narrow(axis, shift, size), alpha=tap)
    return result


def _blobs(levels: list[Tensor]) -> Blobs:
    """The peaks over place and scale of the scale-normalised determinant of the Hessian."""
    height, width = levels[0].shape
    response = levels[0].new_empty((len(levels), height - 2, width - 2))
    for level, picture in enumerate(levels):
        torch.mul(_hessian_determinant(picture), _sigma(level) ** 4, out=response[level])

    peaks = _peaks(response)
    steps = peaks.new_tensor(np.eye(3))
    at_peak = response[peaks.unbind(1)]
    before, after = (response[(peaks[:, None] + sign * steps).unbind(2)] for sign in (-1, 1))
    scale, y, x = (peaks + vertex(before, at_peak[:, None], after)).unbind(1)
    return Blobs(torch.stack([x, y], 1) + 1, _sigma(scale), at_peak)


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


def vertex(before: Tensor, peak: Tensor, after: Tensor) -> Tensor:
    """Where the parabola through three evenly spaced values is highest, in steps from the middle one."""
    return ((after - before) / (4 * peak - 2 * (before + after))).nan_to_num_(0, 0, 0)
