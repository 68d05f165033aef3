"""Finds which disparities a pair has: those of large surfaces on a shrunk copy, and then those that it hides.

The constants are rough choices, with which the range misses at most about 0.2% of the truth of any public scene.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from hopmatch._calls import public
from hopmatch.solvers.hopfield import Hopfield
from hopmatch.stereo.outliers import REACH, outliers
from hopmatch.stereo.pair import Pair, check_range
from hopmatch.stereo.shrinking import WINDOW, cut, in_groups, shrunk, windows
from hopmatch.stereo.whole import Maps, match_whole

WIDTH = 400  # To which a pair is shrunk to be searched over the whole range.
SURE = 0.5  # The confidence of a pixel that counts.
FEW = 0.02  # A share of the pixels.
_LEAST_DATA = 0.1  # Holes leave at least this share of an image to count FEW from, or chance matches would do.
_STRAY = 0.001  # The share of the sure pixels that may lie beyond each end.
_MARGIN = 0.12  # Of the range, on each side, for surfaces that run on where they match less clearly.
_SCALE_STEP = 4  # Between the scales at which outliers are sought.
_NO_SWEEP = Hopfield(step=1, iterations=0)


@dataclass(frozen=True, eq=False)
class Survey:
    """What a pair shows.

    Attributes:
        sure: Its `sure_disparities`.
        disparities: The range that holds every item's scene, or None if too little matches.
    """

    sure: Tensor
    disparities: tuple[int, int] | None


class Surveyed(NamedTuple):
    """A pair whose range is known.

    Attributes:
        pair: With that range.
        sure: Its `sure_disparities` if the range was found from them, and None if the caller gave it.
    """

    pair: Pair
    sure: Tensor | None


@public
def with_range(pair: Pair, range_is_given: bool) -> Surveyed:
    """Find the pair's range, unless the caller gave one."""
    if range_is_given:
        return Surveyed(pair, None)
    found = survey(pair)
    return Surveyed(pair.over(required(found.disparities)), found.sure)


def survey(pair: Pair, otherwise: tuple[int, int] | None = None) -> Survey:
    """Each item counts by itself. `otherwise` stands for the range of the large surfaces if none is found."""
    width = pair.left.shape[3]
    sure = _sure_by_item(pair, WIDTH)
    if otherwise is None and not any(map(len, sure)) and _factor(pair, WIDTH) > WINDOW[1] / WIDTH:
        sure = _sure_in_a_window(pair)
    disparities = spanning(range_of(item, width) for item in sure if len(item)) or otherwise
    if disparities is None:
        return Survey(torch.cat(sure), None)
    for factor in _finer_factors(_factor(pair, WIDTH)):
        for group in in_groups(pair):
            disparities = _widened(disparities, outliers(group, disparities, factor), factor)
    return Survey(torch.cat(sure), disparities)


def required(disparities: tuple[int, int] | None) -> tuple[int, int]:
    """The range of a `Survey`, or an error if it has none."""
    if disparities is None:
        raise ValueError("Too little of the views matches to find a range. Rectify them, or give the disparities.")
    return check_range(disparities)


def spanning(ranges: Iterable[tuple[int, int] | None]) -> tuple[int, int] | None:
    """The least range that holds them all, or None if there is none."""
    every_end = [end for ends in ranges if ends is not None for end in ends]
    return (min(every_end), max(every_end)) if every_end else None


def sure_disparities(pair: Pair, width: int = WIDTH) -> Tensor:
    """Those of the pixels that match clearly when the pair is shrunk to `width`. May be empty."""
    return torch.cat(_sure_by_item(pair, width))


def range_of(sure: Tensor, width: int) -> tuple[int, int]:
    """The range that holds some `sure_disparities` of an image this wide."""
    rank = 1 + int(_STRAY * len(sure))
    least = float(sure.topk(rank, largest=False).values[-1])
    most = float(sure.topk(rank).values[-1])
    return _with_margin(least, most, math.ceil(width / WIDTH))


def glance(pair: Pair) -> Maps:
    """The maps of the fast preset's starting point."""
    return match_whole(pair, solver=_NO_SWEEP).maps


def _widened(disparities: tuple[int, int], found: list[int], factor: int) -> tuple[int, int]:
    """A range that also holds what was `found` in a pair shrunk by `factor`."""
    if not found:
        return disparities
    low, high = disparities
    lower, higher = _with_margin(min(low, *found), max(high, *found), factor)
    return lower if min(found) < low else low, higher if max(found) > high else high


def _with_margin(least: float, most: float, factor: int) -> tuple[int, int]:
    """For ends that were measured in a pair shrunk by `factor`. No margin makes a range negative."""
    margin = _MARGIN * (most - least) + 2 + factor
    low = least - margin
    if least > -0.5:
        low = max(low, 0)
    return math.floor(low), math.ceil(most + margin)


def _factor(pair: Pair, width: int) -> int:
    """That shrinks the pair to `width`, and to one and a half times as many rows."""
    return math.ceil(max(pair.left.shape[3], pair.left.shape[2] / 1.5) / width)


def _finer_factors(factor: int) -> list[int]:
    """Those below `factor`, from coarse to fine. The last is always 1."""
    factors = [1]
    while factors[0] * _SCALE_STEP < factor:
        factors.insert(0, factors[0] * _SCALE_STEP)
    return factors


def _sure_in_a_window(pair: Pair) -> list[Tensor]:
    """Those of the first window that has any. Shrinking a large pair can erase all of a fine texture."""
    for rows, columns in windows(pair.left.shape[2], pair.left.shape[3]):
        left, right = (cut(image, rows, columns) for image in (pair.left, pair.right))
        sure = _sure_by_item(replace(pair, left=left, right=right), WIDTH)
        if any(map(len, sure)):
            break
    return sure


def _sure_by_item(pair: Pair, width: int) -> list[Tensor]:
    factor = _factor(pair, width)
    items = []
    for group in in_groups(pair):
        small = shrunk(group, factor)
        reach = max(1, int(REACH * small.left.shape[3]))
        maps = glance(small.over((-reach, reach)))
        disparity, _, confidence = (values[:, ::2, ::2] for values in maps)
        # Repeated texture gives confident islands, so the surroundings must be confident too.
        sure = (confidence > SURE) & (avg_pool2d(confidence, 3, 1, 1) > SURE)
        with_data = disparity.isfinite().sum((1, 2), keepdim=True).clamp(min=int(_LEAST_DATA * sure[0].numel()))
        sure &= sure.sum((1, 2), keepdim=True) > FEW * with_data
        items += (disparity[sure] * factor).cpu().split(sure.sum((1, 2)).tolist())
    return items
