import torch
import triton
import triton.language as tl
from torch import Tensor

from hopmatch_kernels import cross_check as interface
from hopmatch_kernels import features
from hopmatch_kernels.features.cuda import HOLE
from hopmatch_kernels.paths import Peaks
from hopmatch_kernels.triton_tools import block_for, kernel, launch, warps_for
from hopmatch_kernels.volume.cuda import landing

FLAT = tl.constexpr(features.FLAT)
NONE = tl.constexpr(interface.NONE)


def cross_check(
    left: Peaks, right_labels: Tensor, left_codes: Tensor, right_codes: Tensor, low: int, cell: int, backing: int
) -> tuple[Tensor, Tensor]:
    batch, rows, columns = left.label.shape
    state, support = torch.empty_like(left_codes, dtype=torch.int16), torch.empty_like(left.margin)
    block = block_for(columns, 1024)
    arguments = left.label, left.margin, right_labels, left_codes, right_codes, state, support, low, backing
    launch(_cross_check, batch * rows, *arguments, *state.shape[1:], CELL=cell, BLOCK=block, warps=warps_for(block))
    return state, support


@triton.jit
def _latest(earlier: tl.tensor, later: tl.tensor) -> tl.tensor:
    return tl.where(later == NONE, earlier, later)


@kernel
def _cross_check(
    labels: tl.tensor, margins: tl.tensor, right_labels: tl.tensor, own: tl.tensor, other: tl.tensor,
    state: tl.tensor, support: tl.tensor, low: int, backing: int, height: int, width: int,
    CELL: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    rows, columns = tl.cdiv(height, CELL), tl.cdiv(width, CELL)
    row, column = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    y = row % rows * CELL
    line, inside = (row // rows * height + y) * width, column < columns
    label = tl.load(labels + row * columns + column, mask=inside, other=0).to(tl.int32)
    margin = tl.load(margins + row * columns + column, mask=inside, other=0)
    x = column * CELL - low - label
    code = landing(own + line, column * CELL, width)
    seen = (code != HOLE) & (landing(other + line, x, width) != HOLE)
    answer = tl.load(right_labels + row * columns + x // CELL, mask=seen, other=0)
    backed = tl.zeros_like(label)
    for place in range(9):
        down, beside = place // 3 - 1, column + place % 3 - 1
        there = (beside >= 0) & (beside < tl.where((row % rows + down >= 0) & (row % rows + down < rows), columns, 0))
        alike = tl.abs(tl.load(labels + (row + down) * columns + beside, mask=there, other=0) - label) <= 1
        backed += tl.load(margins + (row + down) * columns + beside, mask=there & alike, other=0).to(tl.int32)
    kept = seen & (margin > 0) & (tl.abs(answer - label) <= 1) & (backed >= backing)
    tl.store(support + row * columns + column, tl.where(kept & (code != FLAT), margin, 0), mask=inside)

    known = tl.where(kept, label, NONE)
    nearest = tl.minimum(tl.associative_scan(known, 0, _latest), tl.associative_scan(known, 0, _latest, reverse=True))
    filled = tl.where(nearest == NONE, label, nearest).to(tl.int16)
    for dy in tl.static_range(CELL):
        for dx in tl.static_range(CELL):
            x = column * CELL + dx
            tl.store(state + line + dy * width + x, filled, mask=x < tl.where(y + dy < height, width, 0))
