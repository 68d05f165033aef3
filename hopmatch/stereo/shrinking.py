"""Small copies and parts of a pair, in which it is surveyed."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from hopmatch.stereo.pair import Pair
from hopmatch.stereo.view import narrowed, without_fill
from hopmatch_kernels.features import brightness

PIXELS_AT_ONCE = 2**21  # Keeps a survey within some tens of megabytes.
WINDOW = 512, 1600  # The rows and columns of a part of a large image that keeps its texture when it is shrunk.
_SIGNED = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def in_groups(pair: Pair) -> Iterator[Pair]:
    """The batch, a few items at a time."""
    count = max(1, PIXELS_AT_ONCE // pair.left[0, 0].numel())
    for left, right in zip(pair.left.split(count), pair.right.split(count), strict=True):
        yield replace(pair, left=left, right=right, batch_shape=(len(left),))


def windows(height: int, width: int, most: float = math.inf) -> Iterator[tuple[range, range]]:
    """The rows and columns of evenly spread windows. They cover the image, unless that takes over `most` a side."""

    def spans(size: int, longest: int) -> list[range]:
        length = min(size, longest)
        count = int(min(math.ceil(size / length), most))
        return [range(start, start + length) for start in np.linspace(0, size - length, count).astype(int)]

    return product(spans(height, WINDOW[0]), spans(width, WINDOW[1]))


def span(start: int, length: int, size: int, step: int = 2) -> range:
    """At least `length` of `size` pixels, from a multiple of `step` that is as near to `start` as they fit."""
    start = max(0, min(start, size - length))
    return range(start - start % step, start + length)


def cut(image: Tensor, rows: range, columns: range) -> Tensor:
    """A view of those rows and columns of (..., H, W)."""
    return image[..., rows.start : rows.stop, columns.start : columns.stop]


def shrunk(pair: Pair, factor: int) -> Pair:
    """The pair in grey. Each pixel is the sum over up to four rows of a square of side `factor`."""
    height = pair.left.shape[2]
    rows = (torch.arange(0, factor, factor // 4 + 1)[:, None] + torch.arange(0, height, factor)).clamp(max=height - 1)

    def shrink(image: Tensor) -> Tensor:
        layers, _ = without_fill(rows_of(image, rows.flatten()))
        grey = brightness(narrowed(layers)).unflatten(1, rows.shape).sum(1, keepdim=True)
        return avg_pool2d(grey, (1, factor), ceil_mode=True)

    return replace(pair, left=shrink(pair.left), right=shrink(pair.right), batch_shape=(len(pair.left),))


def rows_of(image: Tensor, rows: Tensor) -> Tensor:
    """Some rows of (B, C, H, W). They are picked as signed integers, which torch can index on any device."""
    signed, rows = image.view(_SIGNED[image.itemsize]), rows.to(image.device)
    if image.stride(1) == 1:  # Whole rows of pixels are copied fastest.
        return signed.movedim(1, -1).index_select(1, rows).movedim(-1, 1).view(image.dtype)
    return signed.index_select(2, rows).view(image.dtype)
