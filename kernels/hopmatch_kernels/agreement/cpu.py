import numpy as np
import torch
from torch import Tensor

from hopmatch_kernels.agreement import LEAST_SINE, LEAST_SQUARES, MOST_GROWTH, PARTNERS
from hopmatch_kernels.numba_tools import Array, draw, empty, helper, inline, kernel, run_parallel
from hopmatch_kernels.numba_tools import vector as v
from hopmatch_kernels.numba_tools.vector import Lanes

_ANCHORS = 32  # Per work item.
_BITS = 32  # Per word of a row of agreements ...
_BLOCK = 16  # ... and the words to which a row is padded.


def local_maps(before: Tensor, after: Tensor, tolerance: float) -> tuple[Tensor, Tensor]:
    support = np.zeros((len(before), 2), np.float32)
    maps = np.zeros((len(before), 2, 2, 2), np.float32)
    arguments = before.numpy(), after.numpy(), np.float32(tolerance), support, maps
    run_parallel(_local_maps, -(-len(before) // _ANCHORS), 700 * len(before), *arguments)
    return torch.from_numpy(support), torch.from_numpy(maps)


@kernel
def _local_maps(queue: Array, before: Array, after: Array, tolerance: float, support: Array, maps: Array) -> None:
    for item in draw(queue):
        for anchor in range(item * _ANCHORS, min((item + 1) * _ANCHORS, len(before))):
            _best_maps(before[anchor], after[anchor], tolerance, support[anchor], maps[anchor])


@inline
def _total(lanes: Lanes) -> float:
    half = v.pick(lanes, 0, 1, 8) + v.pick(lanes, 8, 1, 8)
    quarter = v.pick(half, 0, 1, 4) + v.pick(half, 4, 1, 4)
    pair = v.pick(quarter, 0, 1, 2) + v.pick(quarter, 2, 1, 2)
    return v.lowest(v.pick(pair, 0, 1, 1) + v.pick(pair, 1, 1, 1))


@helper
def _best_maps(x: Array, y: Array, tolerance: float, support: Array, maps: Array) -> None:
    x0, x1 = v.load(x, 0, PARTNERS), v.load(x, PARTNERS, PARTNERS)
    y0, y1 = v.load(y, 0, PARTNERS), v.load(y, PARTNERS, PARTNERS)
    length = y0 * y0 + y1 * y1
    counts = (length > 0) & (x0 * x0 + x1 * x1 > 0)
    lanes = v.lane_numbers(np.int32, PARTNERS)
    for j in range(PARTNERS):
        for k in range(j + 1, PARTNERS):
            area = x[0, j] * x[1, k] - x[1, j] * x[0, k]
            sides = (x[0, j] * x[0, j] + x[1, j] * x[1, j]) * (x[0, k] * x[0, k] + x[1, k] * x[1, k])
            growth = (y[0, j] * y[1, k] - y[1, j] * y[0, k]) / area
            if not (area * area > LEAST_SINE**2 * sides and 1 / MOST_GROWTH < abs(growth) < MOST_GROWTH):
                continue
            xx = (y[0, j] * x[1, k] - y[0, k] * x[1, j]) / area
            xy = (y[0, k] * x[0, j] - y[0, j] * x[0, k]) / area
            yx = (y[1, j] * x[1, k] - y[1, k] * x[1, j]) / area
            yy = (y[1, k] * x[0, j] - y[1, j] * x[0, k]) / area
            miss0 = x0 * xx + x1 * xy - y0
            miss1 = x0 * yx + x1 * yy - y1
            spanned = y[0, j] * y[0, j] + y[1, j] * y[1, j] + y[0, k] * y[0, k] + y[1, k] * y[1, k]
            allowed = (length + spanned / 2) * (tolerance * tolerance)
            share = allowed / (allowed + miss0 * miss0 + miss1 * miss1)
            total = _total(v.where(counts & (lanes != j) & (lanes != k), share, 0))
            side = 0 if growth > 0 else 1
            if total > support[side]:
                support[side] = total
                maps[side, 0, 0] = xx
                maps[side, 0, 1] = xy
                maps[side, 1, 0] = yx
                maps[side, 1, 1] = yy


def rigid_partners(first: Tensor, second: Tensor, tolerance: Tensor, anchors: Tensor) -> tuple[Tensor, Tensor]:
    batch, _, count = first.shape
    agree = empty((batch, count, v.round_up(count, _BITS * _BLOCK) // _BITS), np.int32)
    arguments = first.numpy(), second.numpy(), tolerance.numpy(), agree
    run_parallel(_agreements, batch * -(-count // _ANCHORS), batch * count**2 / 3, *arguments)
    partners = np.zeros((*anchors.shape, PARTNERS), np.int32)
    counts = np.zeros(partners.shape, np.float32)
    work = anchors.numel() * count**2 / 1e4
    run_parallel(_partners, anchors.numel(), work, agree, anchors.numpy(), partners, counts)
    return torch.from_numpy(partners), torch.from_numpy(counts)


@kernel
def _agreements(queue: Array, first: Array, second: Array, tolerance: Array, agree: Array) -> None:
    count = first.shape[2]
    for item in draw(queue):
        b, block = divmod(item, -(-count // _ANCHORS))
        for i in range(block * _ANCHORS, min((block + 1) * _ANCHORS, count)):
            _fill_row(first[b], second[b], tolerance[b], i, agree[b, i])


@inline
def _squared_distances(points: Array, i: int, at: int) -> Lanes:
    total = v.splat(np.float32(0), _BITS)
    for axis in range(3):
        apart = v.load_padded(points[axis], at, _BITS, np.nan) - points[axis, i]
        total += apart * apart
    return total


@helper
def _fill_row(first: Array, second: Array, tolerance: float, i: int, row: Array) -> None:
    """With a and b the squared distances, |sqrt(a) - sqrt(b)| < t is (a + b - t^2)^2 < 4ab, which needs no root."""
    squared = tolerance * tolerance
    for word in range(len(row)):
        a = _squared_distances(first, i, word * _BITS)
        b = _squared_distances(second, i, word * _BITS)
        total = a + b
        difference = a - b
        agrees = difference * difference < (total * 2 - squared) * squared
        row[word] = v.bits(agrees & (total > LEAST_SQUARES * squared))


@kernel
def _partners(queue: Array, agree: Array, anchors: Array, partners: Array, counts: Array) -> None:
    for item in draw(queue):
        b, at = divmod(item, anchors.shape[1])
        _best_partners(agree[b], anchors[b, at], partners[b, at], counts[b, at])


@helper
def _best_partners(agree: Array, i: int, partners: Array, counts: Array) -> None:
    words = agree.shape[1]
    for word in range(words):
        left = np.int64(agree[i, word]) & (2**_BITS - 1)
        while left:
            j = word * _BITS + v.first_bit(left)
            left &= left - 1  # Clears the lowest bit.
            shared = v.splat(np.int32(0), _BLOCK)
            for at in range(0, words, _BLOCK):
                shared += v.popcount(v.load(agree, i * words + at, _BLOCK) & v.load(agree, j * words + at, _BLOCK))
            count = _total(v.cast(shared, np.float32))
            place = PARTNERS - 1
            if count > counts[place]:
                while place and count > counts[place - 1]:
                    partners[place] = partners[place - 1]
                    counts[place] = counts[place - 1]
                    place -= 1
                partners[place] = j
                counts[place] = count
