"""Says in words what looks wrong with a pair. It changes nothing, and no result depends on it.

Its thresholds only decide whether to warn or to look closer. They are rough choices, with which the public scenes are
silent, and copies of them that are swapped, clipped or shifted are not.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from hopmatch._calls import public
from hopmatch.stereo.correction import measure, plain_views
from hopmatch.stereo.offsets import lattice_over
from hopmatch.stereo.pair import Pair
from hopmatch.stereo.shrinking import WINDOW, cut, in_groups, rows_of, shrunk, span
from hopmatch.stereo.survey import FEW, SURE, WIDTH, Surveyed, glance, range_of, sure_disparities
from hopmatch.stereo.whole import Maps

Depth = Callable[[Tensor], Tensor]  # From disparities, and NaN behind the cameras, as `StereoRig.depth` gives it.

_LEAST_SIZE = 48  # Smaller images say too little to be judged.
_SAMPLES = 2500  # Pixels of a result that are looked at.
_POOR = 0.4  # With a smaller share of them sure, the whole pair is diagnosed ...
_DOUBTFUL = 0.55  # ... and below this one, its range.
_AT_AN_END = 0.3  # A disparity this near to an end of the range may have been clipped ...
_MANY_AT_ENDS = 0.004  # ... and this share of such pixels calls for a look at the range.
_NEARLY_ALL = 0.95

_QUICK_WIDTH = 150  # To which a pair is shrunk for a look at its range ...
_FINE_WIDTH = 800  # ... and at its rows.
_STRIP = 24  # Rows. Three strips are matched with the right view moved up and down by each of ...
_SHIFTS = -7, -4, -2, 2, 4, 7
_SOUND = 0.62  # A mean confidence that rows which are out of line do not reach.
_BETTER = 1.2  # The gain in confidence by which a shift gives such rows away.
_TEXTURED = 0.1  # A view with this much `_texture` has something to match ...
_MATCHING = 0.2  # ... and should reach this much confidence per unit of it.

_UNMATCHED = "Hardly anything matches: the views look unrectified, or show different scenes."
_UNRECTIFIED = "The views look unrectified: they match better when one is moved up or down. Rectify them first."


class StereoWarning(UserWarning):
    """The views look swapped or unrectified, or the range clips the scene."""


@public
def before_matching(surveyed: Surveyed, depth: Depth | None = None) -> list[str]:
    """The full diagnosis. `depth` comes from the pair's calibration, if it has one."""
    pair, sure = surveyed
    if sure is None:
        return diagnose(pair, sure_disparities(pair), range_is_given=True, depth=depth)
    return diagnose(pair, sure, range_is_given=False, depth=depth)


def after_matching(surveyed: Surveyed, maps: Maps) -> list[str]:
    """As much of the diagnosis as a doubtful result calls for."""
    pair, sure = surveyed
    if min(pair.left.shape[2:]) < _LEAST_SIZE:
        return []
    step = min(math.isqrt(pair.pixels // _SAMPLES), _LEAST_SIZE) | 1
    sample = np.s_[:, step // 2 :: step, step // 2 :: step]
    disparity = maps[0][sample].numpy(force=True)
    confidence = maps[2][sample].numpy(force=True)
    known = np.count_nonzero(~np.isnan(disparity))
    confident = disparity[confidence > SURE]
    if len(confident) < _POOR * known:
        return before_matching(surveyed)
    if sure is not None:
        return _about_range(pair, sure, WIDTH, range_is_given=False)

    low, high = pair.disparities
    at_ends = np.count_nonzero(confident > high - _AT_AN_END)
    if low != 0:  # Whatever is far away lies at 0.
        at_ends += np.count_nonzero(confident < low + _AT_AN_END)
    if len(confident) < _DOUBTFUL * known or at_ends > _MANY_AT_ENDS * known:
        return _about_range(pair, sure_disparities(pair, _QUICK_WIDTH), _QUICK_WIDTH, range_is_given=True)
    return []


def diagnose(pair: Pair, sure: Tensor, *, range_is_given: bool, depth: Depth | None = None) -> list[str]:
    """What looks wrong, from the pair's `sure_disparities`."""
    if min(pair.left.shape[2:]) < _LEAST_SIZE:
        return []
    if not len(sure):
        factor = math.ceil(pair.left.shape[3] / WIDTH)
        is_textured = any(_texture(shrunk(group, factor)) > _TEXTURED for group in in_groups(pair))
        return [_UNMATCHED] if is_textured else []
    return _about_rows(pair, sure) or _about_range(pair, sure, WIDTH, range_is_given=range_is_given, depth=depth)


def _about_rows(pair: Pair, sure: Tensor) -> list[str]:
    pair = pair.over(range_of(sure, pair.left.shape[3]))
    if pair.align and _can_be_aligned(pair):
        return []
    level = _strips(pair, (0,))
    confidence = _confidence_by_part(level, 1)
    if confidence.mean() > _SOUND:
        return []
    shifted = _confidence_by_part(_strips(pair, _SHIFTS), len(_SHIFTS))
    if torch.cat([confidence, shifted]).amax(0).mean() > _BETTER * confidence.mean():
        return [_UNRECTIFIED]
    return [_UNMATCHED] if confidence.mean() < _MATCHING * _texture(level) else []


def _strips(pair: Pair, shifts: tuple[int, ...]) -> Pair:
    """Three shrunk strips of the middle item, stacked once for each vertical shift of the right view."""
    batch, _, height, width = pair.left.shape
    factor = max(1, min(math.ceil(max(height, width) / _FINE_WIDTH), height // _STRIP))
    tops = torch.tensor([1, 3, 5]) * height // 6 - _STRIP * factor // 2
    rows = (tops[:, None] + torch.arange(_STRIP * factor)).flatten()

    def stacked(image: Tensor, moves: Tensor) -> Tensor:
        chosen = (rows + factor * moves[:, None]).flatten().clamp(0, height - 1)
        return rows_of(image[batch // 2, None], chosen)

    moves = torch.tensor(shifts)
    strips = replace(pair, left=stacked(pair.left, moves * 0), right=stacked(pair.right, moves), align=False)
    return replace(shrunk(strips, factor), low=pair.low // factor, labels=(pair.labels - 1) // factor + 2)


def _confidence_by_part(strips: Pair, shifts: int) -> Tensor:
    """(shifts, 3, 3) the mean confidence in each third of each of the `_strips`."""
    _, _, confidence = glance(strips)
    return adaptive_avg_pool2d(confidence.view(shifts, 3 * _STRIP, -1), 3)


def _can_be_aligned(pair: Pair) -> bool:
    """Whether the row offsets are found in the middle of the middle item."""
    batch, _, height, width = pair.left.shape
    rows = span((height - WINDOW[0]) // 2, min(height, WINDOW[0]), height)
    columns = span((width - WINDOW[1]) // 2, min(width, WINDOW[1]), width)
    left, right = (cut(image[batch // 2, None], rows, columns) for image in (pair.left, pair.right))
    window = replace(pair, left=left, right=right)
    calibration = measure(window, *plain_views(window), lattice_over(len(rows), len(columns)))
    return calibration is not None and bool(calibration.found)


def _about_range(
    pair: Pair, sure: Tensor, width: int, *, range_is_given: bool, depth: Depth | None = None
) -> list[str]:
    """`width` is that to which the pair was shrunk to find `sure`."""
    if not len(sure):
        return []
    low, high = pair.disparities
    slack = math.ceil(pair.left.shape[3] / width) / 2
    outside = float(((sure < low - slack) | (sure > high + slack)).float().mean())
    is_negative = (sure < -1).float().mean() > _NEARLY_ALL
    was_expected = range_is_given and low < 0
    is_swapped = is_negative and not was_expected and not _lies_in_front(sure, depth)
    if not is_swapped and outside <= FEW:
        return []
    found = "{} to {}".format(*range_of(sure, pair.left.shape[3]))
    if is_swapped:
        return [f"The views look swapped: nearly all disparities are negative, from about {found}."]
    return [f"The range {low} to {high} clips {outside:.0%} of the scene. Try {found}, or leave it out."]


def _lies_in_front(sure: Tensor, depth: Depth | None) -> bool:
    """Whether the cameras put most of those disparities in front of them, as ones that converge can."""
    return depth is not None and bool(depth(sure[None]).isfinite().float().mean() > 0.5)


def _texture(small: Pair) -> float:
    """The share of the left view's pixels that differ from the next."""
    return float(small.left.diff().nan_to_num(0).ne(0).float().mean())
