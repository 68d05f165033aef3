"""Finds which disparities a pair has: those of large surfaces on a shrunk copy, and then those that it hides."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from hopmatch.solvers.hopfield import Hopfield
from hopmatch.stereo.outliers import REACH, outliers
from hopmatch.stereo.pair import Pair, check_range
from hopmatch.stereo.pipeline import Maps, match_whole
from hopmatch.stereo.shrinking import WINDOW, cut, in_groups, shrunk, windows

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


def survey(pair: Pair, otherwise: tuple[int, int] | None = None) -> Survey:
    """Each item counts by itself. `otherwise` stands for the range of the large surfaces if none is found."""
    width = pair.left.shape[3]
    sure = _sure_by_item(pair, WIDTH)
    if otherwise is None and not any(map(len, sure)) and _factor(pair, WIDTH) > WINDOW[1] / WIDTH:
        sure = _sure_in_a_window(pair)
    disparities = spanning(range_of(own, width) for own in sure if len(own)) or otherwise
    if disparities is None:
        return Survey(torch.cat(sure), None)
    for factor in _finer_factors(_factor(pair, WIDTH)):
        for group in in_groups(pair):
            disparities = _widened(disparities, outliers(group, disparities, factor), factor)
    return Survey(torch.cat(sure), disparities)


def with_range(pair: Pair, disparities: tuple[int, int] | None) -> Pair:
    """The pair with the range of a `Survey`."""
    low, high = required(disparities)
    return replace(pair, low=low, labels=high - low + 1)


def required(disparities: tuple[int, int] | None) -> tuple[int, int]:
    """The range of a `Survey`, or an error if it has none."""
    if disparities is None:
        raise ValueError("Too little of the views matches to find a range. Rectify them, or give the disparities.")
    return check_range(disparities)


def spanning(ranges: Iterable[tuple[int, int] | None]) -> tuple[int, int] | None:
    """The least range that holds them all, or None if there is none."""
    ends = [end for own in ranges if own is not None for end in own]
    return (min(ends), max(ends)) if ends else None


def sure_disparities(pair: Pair, width: int = WIDTH) -> Tensor:
    """Those of the pixels that match clearly when the pair is shrunk to `width`. May be empty."""
    return torch.cat(_sure_by_item(pair, width))


def range_of(sure: Tensor, width: int) -> tuple[int, int]:
    """The range that holds some `sure_disparities` of an image this wide."""
    least, most = (float(sure.topk(1 + int(_STRAY * len(sure)), largest=top).values[-1]) for top in (False, True))
    return _with_margin(least, most, math.ceil(width / WIDTH))


def glance(pair: Pair) -> Maps:
    """The maps of the fast preset's starting point."""
    return match_whole(pair, solver=_NO_SWEEP)[0]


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
    return math.floor(max(least - margin, 0) if least > -0.5 else least - margin), math.ceil(most + margin)


def _factor(pair: Pair, width: int) -> int:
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
        disparity, _, confidence = (
            own[:, ::2, ::2] for own in glance(replace(small, low=-reach, labels=2 * reach + 1))
        )
        # Repeated texture gives confident islands, so the surroundings must be confident too.
        sure = (confidence > SURE) & (avg_pool2d(confidence, 3, 1, 1) > SURE)
        with_data = disparity.isfinite().sum((1, 2), keepdim=True).clamp(min=int(_LEAST_DATA * sure[0].numel()))
        sure &= sure.sum((1, 2), keepdim=True) > FEW * with_data
        items += (disparity[sure] * factor).cpu().split(sure.sum((1, 2)).tolist())
    return items
