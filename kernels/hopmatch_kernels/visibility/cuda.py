import triton
import triton.language as tl
from torch import Tensor

from hopmatch_kernels.triton_tools import kernel, launch, row_tile
from hopmatch_kernels.visibility import Sight

_COLUMNS, _LABELS = 32, 32


def recost(cost: Tensor, sight: Sight) -> None:
    batch, rows, columns, depth = cost.shape
    programs = batch * rows * triton.cdiv(columns, _COLUMNS)
    launch(_recost, programs, cost, *sight, rows, columns, depth, COLUMNS=_COLUMNS, LABELS=_LABELS)


@kernel
def _recost(
    cost: tl.tensor, filled: tl.tensor, support: tl.tensor, right_labels: tl.tensor, low: int, labels: int, width: int,
    truncation: int, in_front: int, rows: int, columns: int, depth: int, COLUMNS: tl.constexpr, LABELS: tl.constexpr,
) -> None:  # fmt: skip
    b, row, column = row_tile(rows, columns, COLUMNS)
    line, column = (b * rows + row) * columns, column[:, None]
    unconfirmed = tl.load(support + line + column, mask=column < columns, other=1) == 0
    own = tl.load(filled + line + column, mask=unconfirmed, other=0).to(tl.int32)
    first = 0
    while first < labels:
        z = first + tl.arange(0, LABELS)[None, :]
        x = 2 * column - low - z
        behind = tl.load(right_labels + line + x // 2, mask=unconfirmed & (x >= 0) & (x < width), other=2**14)
        price = tl.minimum(tl.abs(z - own), truncation) + tl.where(z > behind + 1, in_front, 0)
        tl.store(cost + (line + column) * depth + z, price.to(tl.uint8), mask=unconfirmed & (z < labels))
        first += LABELS
