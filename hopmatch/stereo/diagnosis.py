"""Says in words what looks wrong with a pair."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from hopmatch._arrays import Array
from hopmatch._calls import public
from hopmatch.stereo.correction import measure, plain_views
from hopmatch.stereo.offsets import lattice_over
from hopmatch.stereo.pair import Pair
from hopmatch.stereo.pipeline import Maps
from hopmatch.stereo.shrinking import WINDOW, cut, in_groups, rows_of, shrunk, span
from hopmatch.stereo.survey import FEW, SURE, WIDTH, glance, range_of, sure_disparities, survey, with_range

Depth = Callable[[Tensor], Array]  # From disparities, and NaN behind the cameras, as `StereoRig.depth` gives it.
_POOR, _DOUBTFUL = 0.4, 0.55  # Shares of sure pixels in a result.
_SAMPLES = 2500  # Pixels from which those shares are taken.
_QUICK_WIDTH, _FINE_WIDTH = 150, 800  # For a look at the range, and for one at the rows.
_STRIP = 24  # Rows. Three strips are matched with the right view moved up and down by each of ...
_SHIFTS = -7, -4, -2, 2, 4, 7
_SOUND = 0.62  # A mean confidence that rows which are out of line do not reach.
_LEAST_SIZE = 48  # Smaller images say too little to be judged.
_UNMATCHED = "Hardly anything matches: the views look unrectified, or show different scenes."


class StereoWarning(UserWarning):
    """The views look swapped or unrectified, or the range clips the scene."""


@public
def surveyed(pair: Pair, given: bool, depth: Depth | None = None) -> tuple[Pair, list[str]]:
    """The pair with its range found unless it was `given`, and what looks wrong with it."""
    if given:
        return pair, diagnose(pair, sure_disparities(pair), given, depth)
    found = survey(pair)
    pair = with_range(pair, found.disparities)
    return pair, diagnose(pair, found.sure, given, depth)


def diagnose(pair: Pair, sure: Tensor, given: bool, depth: Depth | None = None) -> list[str]:
    """From the pair's `sure_disparities`. `given` says that the caller chose the range. `depth` is its calibration."""
    if min(pair.left.shape[2:]) < _LEAST_SIZE:
        return []
    if not len(sure):
        factor = math.ceil(pair.left.shape[3] / WIDTH)
        return [_UNMATCHED] * any(_texture(shrunk(group, factor)) > 0.1 for group in in_groups(pair))
    return _about_rows(pair, sure) or _about_range(pair, sure, given, WIDTH, depth)


def after_matching(pair: Pair, maps: Maps, sure: Tensor | None) -> list[str]:
    """`diagnose` at a cost that suits how doubtful the result is. `sure` is known if the range was found from it."""
    if min(pair.left.shape[2:]) < _LEAST_SIZE:
        return []
    step = min(math.isqrt(pair.pixels // _SAMPLES), _LEAST_SIZE) | 1
    disparity, confidence = (own[:, step // 2 :: step, step // 2 :: step].numpy(force=True) for own in maps[::2])
    known, clear = np.count_nonzero(disparity == disparity), disparity[confidence > SURE]
    if len(clear) < _POOR * known:
        return diagnose(pair, sure_disparities(pair) if sure is None else sure, sure is None)
    if sure is not None:
        return _about_range(pair, sure, False, WIDTH)
    at_ends = np.count_nonzero(clear > pair.low + pair.labels - 1.3)
    at_ends += np.count_nonzero(clear < pair.low + 0.3) if pair.low else 0
    if len(clear) < _DOUBTFUL * known or at_ends > 0.004 * known:
        return _about_range(pair, sure_disparities(pair, _QUICK_WIDTH), True, _QUICK_WIDTH)
    return []


def _about_rows(pair: Pair, sure: Tensor) -> list[str]:
    (low, high), (batch, _, height, width) = range_of(sure, pair.left.shape[3]), pair.left.shape
    if pair.align and _can_be_aligned(replace(pair, low=low, labels=high - low + 1)):
        return []
    factor = max(1, min(math.ceil(max(height, width) / _FINE_WIDTH), height // _STRIP))
    tops = torch.tensor([1, 3, 5]) * height // 6 - _STRIP * factor // 2
    rows = (tops[:, None] + torch.arange(_STRIP * factor)).flatten()

    def strips(image: Tensor, shifts: tuple[int, ...]) -> Tensor:
        chosen = (rows + factor * torch.tensor(shifts)[:, None]).flatten().clamp(0, height - 1)
        return rows_of(image[batch // 2, None], chosen)

    def quality(shifts: tuple[int, ...]) -> tuple[Tensor, Pair]:
        some = replace(pair, left=strips(pair.left, (0,) * len(shifts)), right=strips(pair.right, shifts), align=False)
        small = replace(shrunk(some, factor), low=low // factor, labels=(high - low) // factor + 2)
        return adaptive_avg_pool2d(glance(small)[2].view(len(shifts), 3 * _STRIP, -1), 3), small

    level, small = quality((0,))
    if level.mean() > _SOUND:
        return []
    if torch.cat([level, quality(_SHIFTS)[0]]).amax(0).mean() > 1.2 * level.mean():
        return ["The views look unrectified: they match better when one is moved up or down. Rectify them first."]
    return [_UNMATCHED] * bool(level.mean() < 0.2 * _texture(small))


def _can_be_aligned(pair: Pair) -> bool:
    """Whether the row offsets are found in the middle of the middle item."""
    batch, _, height, width = pair.left.shape
    rows, columns = (
        span((size - most) // 2, min(size, most), size) for size, most in zip((height, width), WINDOW, strict=True)
    )
    left, right = (cut(image[batch // 2, None], rows, columns) for image in (pair.left, pair.right))
    window = replace(pair, left=left, right=right)
    found = measure(window, *plain_views(window), lattice_over(len(rows), len(columns)))
    return found is not None and bool(found.found)


def _about_range(pair: Pair, sure: Tensor, given: bool, width: int, depth: Depth | None = None) -> list[str]:
    if not len(sure):
        return []
    (low, high), slack = pair.disparities, math.ceil(pair.left.shape[3] / width) / 2
    swapped = (sure < -1).float().mean() > 0.95 and (not given or low >= 0) and not _explains(depth, sure)
    outside = float(((sure < low - slack) | (sure > high + slack)).float().mean())
    if not swapped and outside <= FEW:
        return []
    found = "{} to {}".format(*range_of(sure, pair.left.shape[3]))
    if swapped:
        return [f"The views look swapped: nearly all disparities are negative, from about {found}."]
    return [f"The range {low} to {high} clips {outside:.0%} of the scene. Try {found}, or leave it out."]


def _explains(depth: Depth | None, sure: Tensor) -> bool:
    """Whether the cameras put most of those disparities in front of them, as ones that converge can."""
    return depth is not None and bool(torch.as_tensor(depth(sure[None])).isfinite().float().mean() > 0.5)


def _texture(small: Pair) -> float:
    """The share of the left view's pixels that differ from the next."""
    return float(small.left.diff().nan_to_num(0).ne(0).float().mean())
