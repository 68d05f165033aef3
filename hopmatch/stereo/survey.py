"""Finds which disparities a pair has, on a shrunk copy."""

import math
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from hopmatch.solvers.hopfield import Hopfield
from hopmatch.stereo.pair import Pair, check_range
from hopmatch.stereo.pipeline import Maps, match_whole
from hopmatch.stereo.view import narrowed
from hopmatch_kernels.features import brightness

WIDTH = 400  # To which a pair is shrunk to be searched over the whole range.
SURE = 0.5  # The confidence of a pixel that counts.
FEW = 0.02  # A share of the image.
_STRAY = 0.001  # The share of the sure pixels that may lie beyond each end.
_MARGIN = 0.12  # Of the range, on each side, for what is too thin to show at that size.
_SIGNED = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_NO_SWEEP = Hopfield(step=1, iterations=0)


def with_range(pair: Pair, sure: Tensor) -> Pair:
    """The pair with the range that its `sure_disparities` call for."""
    low, high = check_range(range_of(sure, pair.left.shape[3]))
    return replace(pair, low=low, labels=high - low + 1)


def sure_disparities(pair: Pair, width: int = WIDTH) -> Tensor:
    """Those of the pixels that match clearly when 60% of the width is searched each way. May be empty."""
    factor = math.ceil(max(pair.left.shape[3], pair.left.shape[2] / 1.5) / width)
    small = shrunk(pair, factor)
    reach = max(1, int(0.6 * small.left.shape[3]))
    disparity, _, confidence = glance(replace(small, low=-reach, labels=2 * reach + 1))
    # Repeated texture gives confident islands, so the surroundings must be confident too.
    confidence = confidence[:, ::2, ::2]
    sure = (confidence > SURE) & (avg_pool2d(confidence, 3, 1, 1) > SURE)
    found = disparity[:, ::2, ::2][sure] * factor
    return found if len(found) > FEW * sure.numel() else found[:0]


def range_of(sure: Tensor, width: int) -> tuple[int, int]:
    """The range to search, given `sure_disparities` of an image this wide."""
    if not len(sure):
        raise ValueError("Too little of the views matches to find a range. Rectify them, or give the disparities.")
    least, most = (float(sure.topk(1 + int(_STRAY * len(sure)), largest=top).values[-1]) for top in (False, True))
    margin = _MARGIN * (most - least) + 2 + math.ceil(width / WIDTH)
    return math.floor(max(least - margin, 0) if least > -0.5 else least - margin), math.ceil(most + margin)


def glance(pair: Pair) -> Maps:
    """The maps of the fast preset's starting point."""
    return match_whole(pair, solver=_NO_SWEEP)[0]


def shrunk(pair: Pair, factor: int) -> Pair:
    """A few pairs of the batch in grey. Each pixel is the sum over up to four rows of a square of side `factor`."""
    height = pair.left.shape[2]
    rows = (torch.arange(0, factor, factor // 4 + 1)[:, None] + torch.arange(0, height, factor)).clamp(max=height - 1)

    def shrink(image: Tensor) -> Tensor:
        layers = narrowed(rows_of(image[:: len(image) // 8 + 1], rows.flatten()))
        grey = brightness(layers).unflatten(1, rows.shape).sum(1, keepdim=True)
        return avg_pool2d(grey, (1, factor), ceil_mode=True)

    left = shrink(pair.left)
    return replace(pair, left=left, right=shrink(pair.right), batch_shape=(len(left),))


def rows_of(image: Tensor, rows: Tensor) -> Tensor:
    """Some rows of (B, C, H, W). They are picked as signed integers, which torch can index on any device."""
    signed, rows = image.view(_SIGNED[image.itemsize]), rows.to(image.device)
    if image.stride(1) == 1:  # Whole rows of pixels are copied fastest.
        return signed.movedim(1, -1).index_select(1, rows).movedim(-1, 1).view(image.dtype)
    return signed.index_select(2, rows).view(image.dtype)
