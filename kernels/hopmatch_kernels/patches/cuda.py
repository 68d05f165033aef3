import torch
import triton.language as tl
from torch import Tensor

from hopmatch_kernels import features, patches
from hopmatch_kernels.triton_tools import kernel, launch

_BLOCK = 128  # Shifts that are compared at once.
COLUMNS = tl.constexpr(patches.COLUMNS)
ROWS = tl.constexpr(patches.ROWS)
ROW_STEP = tl.constexpr(patches.ROW_STEP)
WORST = tl.constexpr(patches.WORST)
CAP = tl.constexpr(patches.CAP)
ZERO_GRADIENT = tl.constexpr(features.ZERO_GRADIENT)
HOLE_GRADIENT = tl.constexpr(features.HOLE_GRADIENT)


def search(base: Tensor, other: Tensor, rows: Tensor, columns: Tensor, first: int, last: int) -> Tensor:
    found = base.new_empty((3, len(rows)), dtype=torch.int32)
    launch(
        _search,
        len(rows),
        base,
        other,
        rows,
        columns,
        found,
        len(rows),
        base.shape[1],
        first,
        last,
        BLOCK=_BLOCK,
        warps=1,
    )
    return found


@kernel
def _search(
    base: tl.tensor, other: tl.tensor, rows: tl.tensor, columns: tl.tensor, found: tl.tensor,
    count: tl.int64, width: int, first: int, last: int, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """One program seeks one patch."""
    patch = tl.program_id(0)
    x = tl.load(columns + patch).to(tl.int32)
    row = tl.load(rows + patch) * width
    base += row + x
    other += row

    pixel = tl.arange(0, 32)
    in_patch = pixel < ROWS * COLUMNS
    offset = pixel // COLUMNS * ROW_STEP * width + pixel % COLUMNS
    gradients = tl.load(base + offset, mask=in_patch, other=ZERO_GRADIENT).to(tl.int32)
    texture = tl.sum(tl.minimum(tl.abs(gradients - ZERO_GRADIENT), CAP), 0)

    start = tl.maximum(x + first, 0)
    end = tl.minimum(x + last, width - COLUMNS)
    best = start - x
    least = tl.full((), WORST, tl.int32)
    while start <= end:
        places = start + tl.arange(0, BLOCK)
        total = tl.zeros((BLOCK,), tl.int32)
        for line in tl.static_range(ROWS):
            for column in tl.static_range(COLUMNS):
                at = line * ROW_STEP * width + column
                seen = tl.load(other + at + places, mask=places <= end, other=0).to(tl.int32)
                total += tl.minimum(tl.abs(seen - tl.load(base + at).to(tl.int32)), CAP)
        keyed = tl.min(tl.where(places <= end, total, WORST) * BLOCK + tl.arange(0, BLOCK), 0)
        best = tl.where(keyed // BLOCK < least, start + keyed % BLOCK - x, best)
        least = tl.minimum(least, keyed // BLOCK)
        start += BLOCK
    tl.store(found + patch, best)
    tl.store(found + count + patch, least)
    tl.store(found + 2 * count + patch, tl.where(tl.max(gradients, 0) == HOLE_GRADIENT, 0, texture))
