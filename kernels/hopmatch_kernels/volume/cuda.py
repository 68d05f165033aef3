import torch
import triton
import triton.language as tl
from torch import Tensor

from hopmatch_kernels import volume as interface
from hopmatch_kernels.features.cuda import FLAT, GRADIENT_SHIFT, HOLE
from hopmatch_kernels.triton_tools import kernel, launch, row_tile
from hopmatch_kernels.volume import Census

ABSENT = tl.constexpr(interface.ABSENT)
ALIGNMENT = 16  # Of each pixel's labels, so that they move as whole words.
_COLUMNS, _LABELS = 32, 32


def volume(census: Census, cell: int) -> Tensor:
    batch, height, width = census.own.shape
    rows, columns, groups = triton.cdiv(height, cell), triton.cdiv(width, cell), triton.cdiv(census.labels, ALIGNMENT)
    out = census.own.new_empty((batch, rows, columns, groups * ALIGNMENT), dtype=torch.uint8)
    programs = batch * rows * triton.cdiv(columns, _COLUMNS)
    constants = {"CELL": cell, "ALIGNMENT": ALIGNMENT, "COLUMNS": _COLUMNS, "LABELS": _LABELS}
    launch(_volume, programs, *census, out, height, width, groups, **constants)
    return out


@triton.jit
def landing(row: tl.tensor, x: tl.tensor, width: tl.tensor) -> tl.tensor:
    """The codes at columns `x` of a row, HOLE outside the image."""
    return tl.load(row + x, mask=(x >= 0) & (x < width), other=HOLE)


@triton.jit
def costs(own: tl.tensor, other: tl.tensor, gradient_cap: tl.tensor, blind: tl.tensor) -> tl.tensor:
    """The cost of pairing codes."""
    count = ((own ^ other) & 0xFFFF).to(tl.uint32)
    count -= (count >> 1) & 0x55555555
    count = (count & 0x33333333) + ((count >> 2) & 0x33333333)
    count = (((count + (count >> 4)) & 0x0F0F0F0F) * 0x01010101) >> 24
    gradient = tl.minimum(tl.abs((own >> GRADIENT_SHIFT) - (other >> GRADIENT_SHIFT)), gradient_cap)
    return tl.where((own == HOLE) | (other == HOLE), tl.where(own == FLAT, 0, blind), count.to(tl.int32) + gradient)


@kernel
def _volume(
    own: tl.tensor, other: tl.tensor, sign: int, low: int, labels: int, gradient_cap: int, blind: int,
    out: tl.tensor, height: int, width: int, groups: int,
    CELL: tl.constexpr, ALIGNMENT: tl.constexpr, COLUMNS: tl.constexpr, LABELS: tl.constexpr,
) -> None:  # fmt: skip
    rows, columns, depth = tl.cdiv(height, CELL), tl.cdiv(width, CELL), groups * ALIGNMENT
    b, row, column = row_tile(rows, columns, COLUMNS)
    column = column[:, None]
    out += ((b * rows + row) * columns + column) * depth
    first = 0
    while first < depth:
        z = tl.multiple_of(first, LABELS) + tl.arange(0, LABELS)[None, :]
        total = tl.zeros((COLUMNS, LABELS), tl.int32)
        for step in tl.static_range(CELL):
            line = (b * height + tl.minimum(row * CELL + step, height - 1)) * width
            x = tl.minimum(column * CELL + step, width - 1)
            partner = landing(other + line, x + sign * (low + z), width)
            total += costs(tl.load(own + line + x), partner, gradient_cap, blind)
        tl.store(out + z, tl.where(z < labels, total, ABSENT).to(tl.uint8), mask=(column < columns) & (z < depth))
        first += LABELS
