import torch
import triton
import triton.language as tl
from torch import Tensor

from hopmatch_kernels import cross_check as interface
from hopmatch_kernels.cross_check import Demands
from hopmatch_kernels.features.cuda import FLAT, HOLE
from hopmatch_kernels.paths import Peaks
from hopmatch_kernels.triton_tools import kernel, launch, row_tile
from hopmatch_kernels.volume.cuda import landing

NONE = tl.constexpr(interface.NONE)
_BLOCK = 128


def cross_check(
    left: Peaks, right_labels: Tensor, left_codes: Tensor, right_codes: Tensor, low: int, cell: int, demands: Demands
) -> tuple[Tensor, Tensor]:
    batch, rows, columns = left.label.shape
    kept = torch.empty_like(left.label)
    support = torch.empty_like(left.margin)
    arguments = left.label, left.margin, right_labels, left_codes, right_codes, kept, support, low, *demands
    programs = batch * rows * triton.cdiv(columns, _BLOCK)
    launch(_cross_check, programs, *arguments, *left_codes.shape[1:], CELL=cell, BLOCK=_BLOCK)
    return kept, support


@kernel
def _cross_check(
    labels: tl.tensor, margins: tl.tensor, right_labels: tl.tensor, base: tl.tensor, other: tl.tensor,
    kept: tl.tensor, support: tl.tensor, low: int, backing_to_keep: int, backing_to_support: int,
    margin_to_support: int, height: int, width: int, CELL: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    rows = tl.cdiv(height, CELL)
    columns = tl.cdiv(width, CELL)
    b, row, column = row_tile(rows, columns, BLOCK)
    cells = b * rows * columns
    pixels = b * height * width
    item = (labels + cells, margins + cells, right_labels + cells, base + pixels, other + pixels, low, height, width)
    label, margin = _agreed(item, row, column, CELL)
    backing = margin
    for place in tl.static_range(9):
        if place != 4:
            near_label, near_margin = _agreed(item, row + (place // 3 - 1), column + (place % 3 - 1), CELL)
            backing += tl.where(tl.abs(near_label - label) <= 1, near_margin, 0)
    measured = (margin >= margin_to_support) & (backing >= backing_to_support)
    measured &= landing(base + pixels + row.to(tl.int64) * CELL * width, column * CELL, width) != FLAT
    at = (b * rows + row) * columns + column
    tl.store(kept + at, tl.where((margin > 0) & (backing >= backing_to_keep), label, NONE), mask=column < columns)
    tl.store(support + at, tl.where(measured, margin, 0), mask=column < columns)


@triton.jit
def _agreed(item: tl.tuple, row: tl.tensor, column: tl.tensor, CELL: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """The labels of some cells, and their margins if they agree. The cells may lie outside the view."""
    labels, margins, right_labels, base, other, low, height, width = item
    width_here = tl.where((row >= 0) & (row * CELL < height), width, 0)
    line = row.to(tl.int64) * tl.cdiv(width, CELL)
    pixels = row.to(tl.int64) * CELL * width
    code = landing(base + pixels, column * CELL, width_here)
    exists = (column >= 0) & (column * CELL < width_here)
    label = tl.load(labels + line + column, mask=exists, other=0).to(tl.int32)
    x = column * CELL - low - label
    seen = (code != HOLE) & (landing(other + pixels, x, width_here) != HOLE)
    agreed = seen & (tl.abs(tl.load(right_labels + line + x // CELL, mask=seen, other=0) - label) <= 1)
    return label, tl.load(margins + line + column, mask=agreed, other=0).to(tl.int32)
