"""Disparities of a frame: matched, refined, and kept only where the views bear them out.

The constants were chosen on the northern half of a Pleiades pair, and on rendered hills, houses and lakes.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate

from hopmatch.cameras.heights.refinement import refined, warped
from hopmatch.cameras.heights.texture import blurred, texture
from hopmatch.stereo.pair import take_pair
from hopmatch.stereo.pipeline import Preset, match_pair

Matcher = Callable[[Tensor, Tensor, tuple[int, int]], tuple[Tensor, Tensor]]  # Gives disparity and validity.

_FINE = 4  # The radius of the texture that places a match ...
_COARSE = 8  # ... and of the one that checks it, and of that check's window.
_LEAST_CORRELATION = 0.3  # The best matches of sensor noise, as on water, seldom reach it over a whole surface.
_SUSTAINED = 0.22  # Nor do they keep this up over a window twice as wide.
_FAINT = 0.25  # A texture whose variance is less counts as if the rest did not correlate.
_JUMP = 2.0  # Pixels of disparity between neighbours that lie on different surfaces.
_LEAST_AREA = 200  # Pixels of a surface. Smaller ones are mostly chance.
_TERRAIN_CELL = 16  # Pixels a side, over which the terrain is averaged. Smaller cells drape it over houses.
_FILLED = 0.25  # The share of a cell that must be measured for it to stand without its surroundings.
_OVER_TERRAIN = 12  # Disparities each way that are searched around it.


class Surface(NamedTuple):
    """Maps of the left view, each (H, W)."""

    disparity: Tensor
    valid: Tensor
    correlation: Tensor


def matched(
    left: Tensor, right: Tensor, disparities: tuple[int, int], preset: Preset, memory_budget: float, device: str | None
) -> tuple[Tensor, Tensor]:
    """Disparity and validity. This is `match_stereo` without its advice, which is about pairs that users rectify."""
    pair = take_pair(left.numpy(), right.numpy(), disparities, None, None, device)
    disparity, valid, _ = match_pair(pair, preset, memory_budget).maps
    return disparity[0].cpu(), valid[0].cpu()


def measure(left: Tensor, right: Tensor, disparities: tuple[int, int], match: Matcher) -> Surface:
    """Of two (H, W) views with NaN for holes."""
    fine = [texture(view, _FINE) for view in (left, right)]
    coarse = [texture(view, _COARSE) for view in (left, right)]

    def checked(disparity: Tensor, valid: Tensor) -> Surface:
        disparity, rows = refined(fine[0], fine[1], disparity.nan_to_num(0), valid)
        correlation = _correlation(coarse[0], warped(coarse[1], disparity, rows))
        return Surface(disparity, _without_speckles(disparity, valid & _is_beyond_chance(correlation)), correlation)

    def over(terrain: Tensor) -> Surface:
        rest, valid = match(left, warped(right, terrain), (-_OVER_TERRAIN, _OVER_TERRAIN))
        rest = rest.nan_to_num(0)
        return checked(rest + warped(terrain, rest), valid)

    return rematched(checked(*match(left, right, disparities)), over)


def rematched(surface: Surface, match_over: Callable[[Tensor], Surface]) -> Surface:
    """The surface, completed by a match with the right view warped by its terrain.

    A steep slope stretches one view against the other, which no matcher of level windows follows.
    """
    return _merged(surface, match_over(_terrain(surface))) if surface.valid.any() else surface


def _terrain(surface: Surface) -> Tensor:
    """(H, W): the disparity smoothed, and interpolated across its holes."""
    weight = surface.valid.float()
    sums = avg_pool2d(torch.stack([weight * surface.disparity, weight]), _TERRAIN_CELL, ceil_mode=True)
    cells = _filled(sums)
    size = [_TERRAIN_CELL * side for side in cells.shape]
    return interpolate(cells[None, None], size, mode="bicubic")[0, 0, : weight.shape[0], : weight.shape[1]]


def _filled(sums: Tensor) -> Tensor:
    """The ratio of (2, h, w) weighted values and weights. Where weight is lacking, a coarser level makes it up."""
    values, weight = sums
    if weight.numel() == 1:
        return values / weight
    coarser = _filled(avg_pool2d(sums, 2, ceil_mode=True))
    coarser = interpolate(coarser[None, None], scale_factor=2, mode="bilinear")[0, 0, : len(weight), : weight.shape[1]]
    lack = (_FILLED - weight).clamp(min=0)
    return (values + lack * coarser) / (weight + lack)


def _merged(first: Surface, second: Surface) -> Surface:
    """Their mean where they agree, and otherwise the one that correlates better."""
    agree = first.valid & second.valid & ((first.disparity - second.disparity).abs() < _JUMP / 2)
    is_better = second.valid & ~(first.valid & (first.correlation >= second.correlation))
    share = is_better.float().masked_fill_(agree, 0.5)
    disparity = first.disparity.lerp(second.disparity, share)
    return Surface(disparity, first.valid | second.valid, first.correlation.lerp(second.correlation, share))


def _correlation(first: Tensor, second: Tensor) -> Tensor:
    """Of two textures, around each pixel."""
    variance = blurred(first.square() + second.square(), _COARSE) / 2
    return blurred(first * second, _COARSE) / variance.clamp_(min=_FAINT)


def _is_beyond_chance(correlation: Tensor) -> Tensor:
    """Where it is high, or lower but sustained, as on faint fields. The cap keeps a shore from carrying water."""
    sustained = blurred(correlation.clamp(max=_LEAST_CORRELATION), 2 * _COARSE) > _SUSTAINED
    return (correlation > _LEAST_CORRELATION) | (sustained & (correlation > _SUSTAINED / 2))


def _without_speckles(disparity: Tensor, valid: Tensor) -> Tensor:
    """The valid pixels that belong to a connected surface of some size."""
    inner = valid.clone()
    inner[1:] &= ~(valid[:-1] & (disparity.diff(dim=0).abs() > _JUMP))
    inner[:, 1:] &= ~(valid[:, :-1] & (disparity.diff(dim=1).abs() > _JUMP))
    surfaces, _ = ndimage.label(inner.numpy())
    return inner & torch.from_numpy((np.bincount(surfaces.ravel()) >= _LEAST_AREA)[surfaces])
