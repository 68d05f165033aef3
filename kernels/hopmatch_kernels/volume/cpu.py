import numpy as np
import torch
from torch import Tensor

from hopmatch_kernels.features import FLAT, GRADIENT_SHIFT, HOLE
from hopmatch_kernels.numba_tools import Array, draw, empty, helper, inline, kernel, run_parallel
from hopmatch_kernels.numba_tools import vector as v
from hopmatch_kernels.numba_tools.vector import BYTES, WORDS, Lanes
from hopmatch_kernels.volume import ABSENT, Census

_ROWS = 4  # Rows of cells per work item.
Terms = tuple[int, int, int, int, int]  # The fields of a Census after its two tensors.


def volume(census: Census, cell: int) -> Tensor:
    batch, height, width = census.base.shape
    shape = batch, -(-height // cell), -(-width // cell), v.round_up(census.labels, BYTES)
    out = empty(shape, np.uint8)
    items = -(-batch * shape[1] // _ROWS)
    run_parallel(_volume, items, out.size / 10, census.base.numpy(), census.other.numpy(), census[2:], cell, out)
    return torch.from_numpy(out)


@kernel
def _volume(queue: Array, base: Array, other: Array, terms: Terms, cell: int, out: Array) -> None:
    batch, rows, _, depth = out.shape
    planes = np.empty((2, 3, base.shape[2] + depth + WORDS), np.uint8)
    for item in draw(queue):
        for row in range(item * _ROWS, min((item + 1) * _ROWS, batch * rows)):
            b, y = row // rows, row % rows
            volume_row(base[b], other[b], terms, cell, y * cell, planes, out[b, y])


@helper
def volume_row(base: Array, other: Array, terms: Terms, cell: int, y: int, planes: Array, out: Array) -> None:
    """Fill `out` (columns, depth) for the cells whose top is row `y`. `planes` is scratch for two unpacked rows."""
    height, width = base.shape
    columns, depth = out.shape
    below = min(y + 1, height - 1)
    first, second = planes[0], planes[1]
    unpack(other[y], terms, first)
    if cell == 2:
        unpack(other[below], terms, second)
    for z in range(0, depth, BYTES):
        padding = absent_lanes(terms, z)
        for column in range(columns):
            x = column * cell
            total = costs(base[y], first, terms, x, z)
            if cell == 2:
                total += costs(base[below], second, terms, min(x + 1, width - 1), z)
            v.store(out, column * depth + z, total | padding)


@helper
def unpack(codes: Array, terms: Terms, planes: Array) -> None:
    """Split a row of codes into three planes of bytes, laid so that each pixel's labels are consecutive."""
    for at in range(0, planes.shape[1] - WORDS, WORDS):
        words = landing(codes, terms, at)
        for plane in range(3):
            v.store(planes[plane], at, v.cast(words >> 8 * plane, np.uint8))


@inline
def landing(codes: Array, terms: Terms, at: int) -> Lanes:
    """WORDS codes of a row of the other view from place `at`, in the order in which labels meet them."""
    sign, low = terms[:2]
    if sign > 0:
        return v.load_padded(codes, low + at, WORDS, HOLE)
    return v.pick(v.load_padded(codes, len(codes) - low - at - WORDS, WORDS, HOLE), -1, -1, WORDS)


@inline
def compare(base: tuple[Lanes, ...], other: tuple[Lanes, ...], gradient_cap: Lanes) -> Lanes:
    """The cost of pairing codes, from their three bytes. `base` ends with its blind cost."""
    total = v.popcount(base[0] ^ other[0]) + v.popcount(base[1] ^ other[1])
    total += v.minimum(v.distance(base[2], other[2]), gradient_cap)
    return v.where((base[2] | other[2]) > 127, base[3], total)


@inline
def costs(base: Array, planes: Array, terms: Terms, x: int, z: int) -> Lanes:
    """The costs of pixel `x` of a row, from label `z` on."""
    sign, _, _, gradient_cap, blind = terms
    code = base[np.uint64(x)]
    pitch = planes.shape[1]
    at = z + (x if sign > 0 else len(base) - 1 - x)
    other = v.load(planes, at, BYTES), v.load(planes, at + pitch, BYTES), v.load(planes, at + 2 * pitch, BYTES)
    return compare((code, code >> 8, np.uint8(code >> GRADIENT_SHIFT), blind * (code != FLAT)), other, gradient_cap)


@inline
def absent_lanes(terms: Terms, z: int) -> Lanes:
    """ABSENT in the lanes from label `z` on that lie past the last label, else 0."""
    return v.where(v.lane_numbers(np.uint8, BYTES) < min(terms[2] - z, BYTES), 0, v.splat(np.uint8(ABSENT), BYTES))
