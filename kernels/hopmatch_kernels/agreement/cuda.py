"""Every float is rounded as in the Numba form, so that ties between maps fall the same way."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hopmatch_kernels import agreement
from hopmatch_kernels.proximity.cuda import NO_KEY, insert_nearer
from hopmatch_kernels.triton_tools import kernel, launch, row_tile

PARTNERS = tl.constexpr(agreement.PARTNERS)
LEAST_SQUARED_SINE = tl.constexpr(agreement.LEAST_SINE**2)
MOST_GROWTH = tl.constexpr(agreement.MOST_GROWTH)
LEAST_SQUARES = tl.constexpr(agreement.LEAST_SQUARES)
BITS = tl.constexpr(32)  # Per word of a row of agreements.
WORDS = tl.constexpr(32)  # Of such a row in a tile: what a warp reads at once.


def local_maps(before: Tensor, after: Tensor, tolerance: float) -> tuple[Tensor, Tensor]:
    support = before.new_empty((len(before), 2))
    maps = before.new_empty((len(before), 2, 2, 2))
    launch(_local_maps, len(before), before, after, float(tolerance), support, maps)
    return support, maps


@kernel
def _local_maps(before: tl.tensor, after: tl.tensor, tolerance: float, support: tl.tensor, maps: tl.tensor) -> None:
    """One program per anchor, and one lane for each two of its neighbours."""
    anchor = tl.program_id(0).to(tl.int64)
    before += anchor * 2 * PARTNERS
    after += anchor * 2 * PARTNERS
    span = tl.arange(0, PARTNERS * PARTNERS)
    j = span // PARTNERS
    k = span % PARTNERS
    xj0, xj1 = _offset(before, j)
    xk0, xk1 = _offset(before, k)
    yj0, yj1 = _offset(after, j)
    yk0, yk1 = _offset(after, k)

    area = xj0 * xk1 - xj1 * xk0
    sides = (xj0 * xj0 + xj1 * xj1) * (xk0 * xk0 + xk1 * xk1)
    is_frame = (j < k) & (area * area > LEAST_SQUARED_SINE * sides)
    area = tl.where(is_frame, area, 1.0)
    growth = tl.div_rn(yj0 * yk1 - yj1 * yk0, area)
    is_tried = is_frame & (tl.abs(growth) > 1 / MOST_GROWTH) & (tl.abs(growth) < MOST_GROWTH)
    linear = (
        tl.div_rn(yj0 * xk1 - yk0 * xj1, area),
        tl.div_rn(yk0 * xj0 - yj0 * xk0, area),
        tl.div_rn(yj1 * xk1 - yk1 * xj1, area),
        tl.div_rn(yk1 * xj0 - yj1 * xk0, area),
    )
    spanned = yj0 * yj0 + yj1 * yj1 + yk0 * yk0 + yk1 * yk1
    total = _support((before, after, j, k, spanned, tolerance), linear, 0, 1)

    for side in tl.static_range(2):
        side_support = tl.where(is_tried & (growth * (1 - 2 * side) > 0) & (total > 0), total, 0.0)
        best = tl.max(side_support, 0)
        is_first = span == tl.min(tl.where(side_support == best, span, PARTNERS * PARTNERS), 0)
        tl.store(support + anchor * 2 + side, best)
        for entry in tl.static_range(4):
            place = tl.broadcast_to(maps + (anchor * 2 + side) * 4 + entry, span.shape)
            tl.store(place, tl.where(side_support > 0, linear[entry], 0.0), mask=is_first)


@triton.jit
def _offset(offsets: tl.tensor, neighbour: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    return tl.load(offsets + neighbour), tl.load(offsets + PARTNERS + neighbour)


@triton.jit
def _support(frames: tl.tuple, linear: tl.tuple, FIRST: tl.constexpr, STEP: tl.constexpr) -> tl.tensor:
    """Of every STEP-th neighbour from FIRST on, summed in the order in which a vector is folded in halves."""
    if STEP < PARTNERS:
        total = _support(frames, linear, FIRST, 2 * STEP) + _support(frames, linear, FIRST + STEP, 2 * STEP)
    else:
        before, after, j, k, spanned, tolerance = frames
        x0, x1 = _offset(before, FIRST + 0 * j)
        y0, y1 = _offset(after, FIRST + 0 * j)
        length = y0 * y0 + y1 * y1
        counts = (length > 0) & (x0 * x0 + x1 * x1 > 0) & (j != FIRST) & (k != FIRST)
        miss0 = x0 * linear[0] + x1 * linear[1] - y0
        miss1 = x0 * linear[2] + x1 * linear[3] - y1
        allowed = (length + spanned * 0.5) * (tolerance * tolerance)
        whole = tl.where(counts, allowed + miss0 * miss0 + miss1 * miss1, 1.0)
        total = tl.where(counts, tl.div_rn(allowed, whole), 0.0)
    return total


def rigid_partners(first: Tensor, second: Tensor, tolerance: Tensor, anchors: Tensor) -> tuple[Tensor, Tensor]:
    batch, _, count = first.shape
    words = triton.cdiv(count, BITS.value)
    agree = first.new_empty((batch, count, words), dtype=torch.int32)
    launch(_agreements, batch * count * triton.cdiv(words, WORDS.value), first, second, tolerance, agree, count, words)
    counts = first.new_empty((*anchors.shape, agreement.PARTNERS))
    partners = torch.empty_like(counts, dtype=torch.int32)
    launch(_partners, anchors.numel(), agree, anchors, partners, counts, anchors.shape[1], count, words)
    return partners, counts


@kernel
def _agreements(
    first: tl.tensor, second: tl.tensor, tolerance: tl.tensor, agree: tl.tensor, count: int, words: int
) -> None:
    """With a and b the squared distances, |sqrt(a) - sqrt(b)| < t is (a + b - t^2)^2 < 4ab, which needs no root."""
    item, row, word = row_tile(count, words, WORDS)
    bit = tl.arange(0, BITS)[None, :]
    other = word[:, None] * BITS + bit
    a = _squared_distances(first + item * 3 * count, row, other, count)
    b = _squared_distances(second + item * 3 * count, row, other, count)
    limit = tl.load(tolerance + item)
    squared = limit * limit
    total = a + b
    difference = a - b
    agrees = (difference * difference < (total * 2 - squared) * squared) & (total > LEAST_SQUARES * squared)
    packed = tl.sum((agrees & (other < count)).to(tl.int32) << bit, 1)
    tl.store(agree + (item * count + row) * words + word, packed, mask=word < words)


@triton.jit
def _squared_distances(points: tl.tensor, row: tl.tensor, other: tl.tensor, count: int) -> tl.tensor:
    total = tl.zeros(other.shape, tl.float32)
    for axis in tl.static_range(3):
        line = points + axis * count
        apart = tl.load(line + other, mask=other < count, other=0.0) - tl.load(line + row)
        total += apart * apart
    return total


@kernel
def _partners(
    agree: tl.tensor, anchors: tl.tensor, partners: tl.tensor, counts: tl.tensor, per_item: int, count: int, words: int
) -> None:
    """One program per anchor. Its best partners are the nearest by the number of matches that they do not share."""
    at = tl.program_id(0).to(tl.int64)
    agree += at // per_item * count * words
    anchor_row = agree + tl.load(anchors + at) * words
    bit = tl.arange(0, BITS)
    kept = tl.full((PARTNERS,), NO_KEY, tl.int64)
    word = 0
    while word < words:
        bits = tl.load(anchor_row + word)
        if bits != 0:
            other = word * BITS + bit
            shared = _shared(anchor_row, agree + other.to(tl.int64) * words, (bits >> bit & 1) != 0, words)
            kept = insert_nearer(kept, (count - shared).to(tl.float32), other, shared > 0)
        word += 1
    unshared = (kept >> 32).to(tl.int32).to(tl.float32, bitcast=True)
    place = at * PARTNERS + tl.arange(0, PARTNERS)
    tl.store(partners + place, kept.to(tl.int32))
    tl.store(counts + place, tl.maximum(count - unshared, 0.0))


@triton.jit
def _shared(row: tl.tensor, others: tl.tensor, is_wanted: tl.tensor, words: int) -> tl.tensor:
    """(BITS,) how many bits `row` has in common with each of the rows `others` that is wanted, or 0."""
    total = tl.zeros((BITS, WORDS), tl.int32)
    first = 0
    while first < words:
        word = first + tl.arange(0, WORDS)[None, :]
        theirs = tl.load(others[:, None] + word, mask=is_wanted[:, None] & (word < words), other=0)
        total += _popcount(theirs & tl.load(row + word, mask=word < words, other=0))
        first += WORDS
    return tl.sum(total, 1)


@triton.jit
def _popcount(words: tl.tensor) -> tl.tensor:
    bits = words.to(tl.uint32, bitcast=True)
    bits -= bits >> 1 & 0x55555555
    bits = (bits & 0x33333333) + (bits >> 2 & 0x33333333)
    return (((bits + (bits >> 4)) & 0x0F0F0F0F) * 0x01010101 >> 24).to(tl.int32)
