import torch
import triton
import triton.language as tl
from torch import Tensor

from hopmatch_kernels.features.cuda import HOLE
from hopmatch_kernels.refine import Evidence
from hopmatch_kernels.triton_tools import kernel, launch, row_tile
from hopmatch_kernels.volume.cuda import landing

_BLOCK = 256


def refine(
    state: Tensor, evidence: Evidence, left_codes: Tensor, right_codes: Tensor, low: int
) -> tuple[Tensor, Tensor, Tensor]:
    batch, height, width = state.shape
    maps = tuple(torch.empty_like(state, dtype=dtype) for dtype in (torch.float32, torch.bool, torch.float32))
    inputs = state, evidence.position, evidence.support, left_codes, right_codes
    settings = evidence.full_support, evidence.reach, 1 / (9 * evidence.full_support), low, height, width
    programs = batch * height * triton.cdiv(width, _BLOCK)
    launch(_refine, programs, *inputs, *maps, *settings, CELL=evidence.cell, BLOCK=_BLOCK)
    return maps[0], maps[1], maps[2]


@kernel
def _refine(
    state: tl.tensor, position: tl.tensor, support: tl.tensor, base: tl.tensor, other: tl.tensor,
    disparity: tl.tensor, valid: tl.tensor, confidence: tl.tensor, full_support: int, reach: float, share: float,
    low: int, height: int, width: int, CELL: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    b, y, x = row_tile(height, width, BLOCK)
    rows, columns = tl.cdiv(height, CELL), tl.cdiv(width, CELL)
    line = (b * height + y) * width
    inside = x < width
    label = tl.load(state + line + x, mask=inside, other=0).to(tl.int32)
    has_data = landing(base + line, x, width) != HOLE
    seen = has_data & (landing(other + line, x - low - label, width) != HOLE)
    weight = tl.zeros((BLOCK,), tl.float32)
    moment = tl.zeros((BLOCK,), tl.float32)
    for place in tl.static_range(9):
        row, column = y // CELL + (place // 3 - 1), x // CELL + (place % 3 - 1)
        exists = (column >= 0) & (column < tl.where((row >= 0) & (row < rows), columns, 0))
        at = (b * rows + row) * columns + column
        offset = tl.load(position + at, mask=exists, other=0.0) - label.to(tl.float32)
        vote = tl.minimum(tl.load(support + at, mask=exists, other=0).to(tl.int32), full_support).to(tl.float32)
        vote = tl.where(tl.abs(offset) <= reach, vote, 0.0)
        weight = weight + vote
        moment = moment + vote * offset
        if place == 4:
            tl.store(valid + line + x, seen & (vote > 0), mask=inside)
    refined = (label + low).to(tl.float32) + tl.div_rn(moment, tl.maximum(weight, 1.0))
    tl.store(disparity + line + x, tl.where(has_data, refined, float("nan")), mask=inside)
    tl.store(confidence + line + x, tl.minimum(tl.where(seen, weight, 0.0) * share, 1.0), mask=inside)
