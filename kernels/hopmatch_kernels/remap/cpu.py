import numpy as np
import torch
from torch import Tensor

from hopmatch_kernels.numba_tools import Array, draw, empty, helper, inline, kernel, run_parallel
from hopmatch_kernels.numba_tools import vector as v
from hopmatch_kernels.numba_tools.vector import WORDS, Lanes

_ROWS = 8  # Per work item. Their maps stay in the cache while it goes through the batch.
_PAIRS = 2 * WORDS


def remap(images: Tensor, corners: Tensor, fractions: Tensor) -> Tensor:
    batch, height, width, bands = images.shape
    if bands not in (1, 3):
        planes = remap(images.movedim(-1, 1).contiguous().view(-1, height, width, 1), corners, fractions)
        return planes.view(batch, bands, *corners.shape).movedim(1, -1)
    out = empty((batch, *corners.shape, bands), np.float32)
    run_parallel(_remap, -(-len(corners) // _ROWS), out.size, images.numpy(), corners.numpy(), fractions.numpy(), out)
    return torch.from_numpy(out)


@kernel
def _remap(queue: Array, images: Array, corners: Array, fractions: Array, out: Array) -> None:
    batch, rows, columns, bands = out.shape
    upper = np.zeros(2 * (columns + WORDS), images.dtype)
    lower = np.zeros_like(upper)
    for item in draw(queue):
        for b in range(batch):
            for y in range(item * _ROWS, min((item + 1) * _ROWS, rows)):
                if bands == 1:
                    _grey_row(images[b], corners[y], fractions[0, y], fractions[1, y], upper, lower, out[b, y])
                else:
                    _colour_row(images[b], corners[y], fractions[0, y], fractions[1, y], out[b, y])


@helper
def _grey_row(image: Array, corners: Array, across: Array, down: Array, upper: Array, lower: Array, out: Array) -> None:
    """Copying neighbours in pairs takes half the loads of a gather, and the blend then reads whole vectors."""
    width = image.shape[1]
    for x in range(np.uint64(len(corners))):
        corner = corners[x]
        v.store(upper, 2 * np.int64(x), v.load(image, corner, 2))
        v.store(lower, 2 * np.int64(x), v.load(image, corner + width, 2))
    for first in range(0, len(corners), WORDS):
        above = v.cast(v.load(upper, 2 * first, _PAIRS), np.float32)
        below = v.cast(v.load(lower, 2 * first, _PAIRS), np.float32)
        fraction = v.load_floats(down, first)
        pairs = _blend(above, below, v.interleave(fraction, fraction))
        blended = _blend(v.pick(pairs, 0, 2, WORDS), v.pick(pairs, 1, 2, WORDS), v.load_floats(across, first))
        v.store_clipped(out, first, blended)


@helper
def _colour_row(image: Array, corners: Array, across: Array, down: Array, out: Array) -> None:
    """Eight lanes hold two neighbours. The fourth lane that is stored falls on the next pixel, which overwrites it."""
    stride = 3 * image.shape[1]
    for x in range(np.uint64(len(corners))):
        at = 3 * corners[x]
        above = v.cast(v.load(image, at, 8), np.float32)
        below = v.cast(v.load_padded(image, at + stride, 8, 0), np.float32)
        pair = _blend(above, below, down[x])
        v.store_clipped(out, 3 * np.int64(x), _blend(v.pick(pair, 0, 1, 4), v.pick(pair, 3, 1, 4), across[x]))


@inline
def _blend(first: Lanes, second: Lanes, fraction: Lanes) -> Lanes:
    return first + fraction * (second - first)
