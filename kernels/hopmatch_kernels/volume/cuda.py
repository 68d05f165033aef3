import torch
import triton
import triton.language as tl
from torch import Tensor

from hopmatch_kernels import volume as interface
from hopmatch_kernels.features.cuda import FLAT, GRADIENT_SHIFT, HOLE
from hopmatch_kernels.triton_tools import kernel, launch, row_tile
from hopmatch_kernels.triton_words import bit_count, distance
from hopmatch_kernels.volume import Census

ABSENT = tl.constexpr(interface.ABSENT)
EACH_BYTE = tl.constexpr(0x01010101)
_COLUMNS, _WORDS = 32, 8


def volume(census: Census, cell: int) -> Tensor:
    batch, height, width = census.own.shape
    rows, columns, words = triton.cdiv(height, cell), triton.cdiv(width, cell), triton.cdiv(census.labels, 4)
    out = census.own.new_empty((batch, rows, columns, words))
    programs = batch * rows * triton.cdiv(columns, _COLUMNS)
    launch(_volume, programs, *census, out, height, width, words, CELL=cell, COLUMNS=_COLUMNS, WORDS=_WORDS)
    return out.view(torch.uint8)


@triton.jit
def landing(row: tl.tensor, x: tl.tensor, width: tl.tensor) -> tl.tensor:
    """The codes at columns `x` of a row, HOLE outside the image."""
    return tl.load(row + x, mask=(x >= 0) & (x < width), other=HOLE)


@triton.jit
def costs(own: tl.tensor, other: tl.tensor, gradient_cap: tl.tensor, blind: tl.tensor) -> tl.tensor:
    """The cost of pairing codes."""
    return tl.where((own == HOLE) | (other == HOLE), tl.where(own == FLAT, 0, blind), _apart(own, other, gradient_cap))


@triton.jit
def _apart(own: tl.tensor, other: tl.tensor, gradient_cap: tl.tensor) -> tl.tensor:
    gradient = tl.minimum(distance(own >> GRADIENT_SHIFT, other >> GRADIENT_SHIFT), gradient_cap)
    return bit_count((own ^ other) & 0xFFFF) + gradient


@triton.jit
def four_costs(
    census: tl.tuple, height: tl.tensor, width: tl.tensor, row: tl.tensor, column: tl.tensor, word: tl.tensor,
    CELL: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """The costs of a cell's labels from `4 * word` on, as the bytes of a word. `census` points at one item."""
    own, other, sign, low, labels, gradient_cap, blind = census
    total = 0
    for step in tl.static_range(CELL):
        line = tl.minimum(row * CELL + step, height - 1).to(tl.int64) * width
        x = tl.minimum(column * CELL + step, width - 1)
        code = tl.load(own + line + x)
        unseen = tl.where(code == FLAT, 0, blind)
        leftmost = x + (sign * (low + 4 * word) - tl.where(sign < 0, 3, 0))
        partners = other + line + leftmost
        packed = 0
        for k in tl.static_range(4):
            partner = tl.load(partners + k, (leftmost + k).to(tl.uint32) < width.to(tl.uint32), HOLE)
            cost = tl.where(partner == HOLE, unseen, _apart(code, partner, gradient_cap))
            packed += cost * tl.where(sign < 0, 1 << 8 * (3 - k), 1 << 8 * k)
        total += tl.where(code == HOLE, blind * EACH_BYTE, packed)
    present = labels - 4 * word
    return total | tl.where(present < 4, -1 << 8 * (tl.maximum(present, 0) & 3), 0)


@kernel
def _volume(
    own: tl.tensor, other: tl.tensor, sign: int, low: int, labels: int, gradient_cap: int, blind: int,
    out: tl.tensor, height: int, width: int, words: int, CELL: tl.constexpr, COLUMNS: tl.constexpr, WORDS: tl.constexpr,
) -> None:  # fmt: skip
    rows, columns = tl.cdiv(height, CELL), tl.cdiv(width, CELL)
    b, row, column = row_tile(rows, columns, COLUMNS)
    column = column[:, None]
    census = (own + b * height * width, other + b * height * width, sign, low, labels, gradient_cap, blind)
    out += ((b * rows + row) * columns + column) * words
    first = 0
    while first < words:
        word = first + tl.arange(0, WORDS)[None, :]
        packed = four_costs(census, height, width, row, column, word, CELL)
        tl.store(out + word, packed, mask=(column < columns) & (word < words))
        first += WORDS
