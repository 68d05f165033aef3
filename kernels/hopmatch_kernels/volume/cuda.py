from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from hopmatch_kernels import volume as interface
from hopmatch_kernels.features.cuda import FLAT, GRADIENT_SHIFT, HOLE
from hopmatch_kernels.triton_tools import block_for, kernel, launch, warps_for
from hopmatch_kernels.triton_words import bit_count, distance
from hopmatch_kernels.volume import Census

ABSENT = tl.constexpr(interface.ABSENT)
ALIGNMENT = 16  # Of each pixel's labels, so that a thread can move several words at once.
GROUP = tl.constexpr(ALIGNMENT // 4)  # The same in words, each of which holds the bytes of four labels.
RUN = tl.constexpr(8)  # Cells in a row that a thread costs together, since they share most of their partners.


def volume(census: Census, cell: int) -> Tensor:
    batch, height, width = census.base.shape
    rows = triton.cdiv(height, cell)
    columns = triton.cdiv(width, cell)
    groups = triton.cdiv(census.labels, ALIGNMENT)
    out = census.base.new_empty((batch, rows, columns, groups * GROUP.value))
    launch(_volume, batch * rows, *census, out, height, width, groups, CELL=cell, **tile_for(groups))
    return out.view(torch.uint8)


def tile_for(groups: int) -> dict[str, Any]:
    """The launch options for tiles (2, WORDS). Up to 512 labels, each of the two has a warp to itself."""
    words = block_for(groups * GROUP.value)
    return {"WORDS": words, "warps": max(2, warps_for(2 * words, GROUP.value))}


@triton.jit
def landing(row: tl.tensor, x: tl.tensor, width: tl.tensor) -> tl.tensor:
    """The codes at columns `x` of a row, HOLE outside the image."""
    return tl.load(row + x, mask=(x >= 0) & (x < width), other=HOLE)


@triton.jit
def costs(base: tl.tensor, other: tl.tensor, gradient_cap: tl.tensor, blind: tl.tensor) -> tl.tensor:
    """The cost of pairing codes."""
    gradient = tl.minimum(distance(base >> GRADIENT_SHIFT, other >> GRADIENT_SHIFT), gradient_cap)
    seen = bit_count((base ^ other) & 0xFFFF) + gradient
    return tl.where((base == HOLE) | (other == HOLE), tl.where(base == FLAT, 0, blind), seen)


@triton.jit
def absent_bytes(labels: tl.tensor, word: tl.tensor) -> tl.tensor:
    """ABSENT in the bytes of each word that lie past the labels, and 0 in the others."""
    present = labels - 4 * word
    return tl.where(present < 4, -1 << 8 * (tl.maximum(present, 0) & 3), 0)


@triton.jit
def fill_row(
    out: tl.tensor, census: tl.tuple, height: tl.tensor, width: tl.tensor, row: tl.tensor, words: tl.tensor,
    CELL: tl.constexpr, WORDS: tl.constexpr,
) -> None:  # fmt: skip
    """Store the costs of a row of cells at `out`. `census` points at one item."""
    _, _, sign, low, labels, _, _ = census
    columns = tl.cdiv(width, CELL)
    word = tl.arange(0, WORDS)[None, :]
    absent = absent_bytes(labels, word)
    shifts = _shift(sign, low, tl.minimum(word, words - 1))
    farthest = (_shift(sign, low, 0), _shift(sign, low, words - 1))
    begin = -tl.minimum(farthest[0], farthest[1])  # Pixels from here to `end` have all their partners in view.
    end = width - tl.maximum(tl.maximum(farthest[0], farthest[1]) + 3, 0)
    first = 0
    while first < columns:
        column = first + tl.arange(0, 2)[:, None] * RUN
        pointers = out + column.to(tl.int64) * words + word
        highest = first * 0 + HOLE
        if CELL == 2:  # noqa: SIM102
            if (first * CELL >= begin) & ((first + 2 * RUN) * CELL <= end):
                found, highest = _run_in_view(census, height, width, row, column, shifts)
                for cell in tl.static_range(RUN):
                    tl.store(pointers + cell * words, _in_order(found[cell], sign) | absent, word < words)
        if highest >= HOLE:
            tl.debug_barrier()  # Other threads may have stored here.
            step = 0
            while step < tl.minimum(RUN, columns - first):
                packed = _in_order(_one_cell(census, height, width, row, column + step, shifts, CELL), sign)
                tl.store(pointers + step * words, packed | absent, (word < words) & (column + step < columns))
                step += 1
        first += 2 * RUN


@triton.jit
def _shift(sign: tl.tensor, low: tl.tensor, word: tl.tensor) -> tl.tensor:
    """From a pixel to the leftmost partner of a word's labels."""
    return sign * (low + 4 * word) - tl.where(sign < 0, 3, 0)


@triton.jit
def _in_order(packed: tl.tensor, sign: tl.tensor) -> tl.tensor:
    """From bytes in the order of their partners to bytes in the order of their labels."""
    return tl.where(sign < 0, packed << 24 | (packed & 0xFF00) << 8 | packed >> 8 & 0xFF00 | packed >> 24 & 255, packed)


@triton.jit
def _one_cell(
    census: tl.tuple, height: tl.tensor, width: tl.tensor, row: tl.tensor, column: tl.tensor, shifts: tl.tensor,
    CELL: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """Words of costs for any cell."""
    base, other, _, _, _, gradient_cap, blind = census
    packed = 0
    for step in tl.static_range(CELL):
        line = tl.minimum(row * CELL + step, height - 1).to(tl.int64) * width
        x = tl.minimum(column * CELL + step, width - 1)
        code = tl.load(base + line + x)
        for byte in tl.static_range(4):
            packed += costs(code, landing(other + line, x + shifts + byte, width), gradient_cap, blind) << 8 * byte
    return packed


@triton.jit
def _run_in_view(
    census: tl.tuple, height: tl.tensor, width: tl.tensor, row: tl.tensor, column: tl.tensor, shifts: tl.tensor
) -> tuple[tl.tuple, tl.tensor]:
    """Words of costs for RUN cells of 2 x 2 pixels, and the highest code read. They are wrong if that is a HOLE."""
    base, other, _, _, _, gradient_cap, _ = census
    upper = 2 * row.to(tl.int64) * width + 2 * column
    lower = tl.minimum(2 * row + 1, height - 1).to(tl.int64) * width + 2 * column + 1
    partners: tl.tuple = ()
    for x in tl.static_range(2 * RUN + 2):
        partners += (_diagonal(other + upper + shifts + x, other + lower + shifts + x),)
    highest = tl.maximum(partners[0][1], partners[0][2])
    for x in tl.static_range(1, len(partners)):
        highest = tl.maximum(highest, tl.maximum(partners[x][1], partners[x][2]))
    found = ()
    for cell in tl.static_range(RUN):
        bits, above, below = _diagonal(base + upper + 2 * cell, base + lower + 2 * cell)
        highest = tl.maximum(highest, tl.maximum(above, below))
        packed = 0
        for byte in tl.static_range(3, -1, -1):
            partner = partners[2 * cell + byte]
            cost = bit_count(bits ^ partner[0]) + tl.minimum(distance(above, partner[1]), gradient_cap)
            packed = packed * 256 + cost + tl.minimum(distance(below, partner[2]), gradient_cap)
        found += (packed,)
    return found, tl.max(highest) << GRADIENT_SHIFT


@triton.jit
def _diagonal(upper: tl.tensor, lower: tl.tensor) -> tl.tuple:
    """The census bits of two pixels in one word, and the gradient of each."""
    above, below = tl.load(upper), tl.load(lower)
    return above & 0xFFFF | below << 16, above >> GRADIENT_SHIFT, below >> GRADIENT_SHIFT


@kernel
def _volume(
    base: tl.tensor, other: tl.tensor, sign: int, low: int, labels: int, gradient_cap: int, blind: int,
    out: tl.tensor, height: int, width: int, groups: int, CELL: tl.constexpr, WORDS: tl.constexpr,
) -> None:  # fmt: skip
    line = tl.program_id(0).to(tl.int64)
    rows = tl.cdiv(height, CELL)
    words = groups * GROUP
    item = line // rows * height * width
    census = (base + item, other + item, sign, low, labels, gradient_cap, blind)
    fill_row(out + line * tl.cdiv(width, CELL) * words, census, height, width, line % rows, words, CELL, WORDS)
