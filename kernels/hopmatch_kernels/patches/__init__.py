"""Block matching at chosen places: each small patch of one view is sought along its rows in the other."""

from typing import NamedTuple

from torch import Tensor

from hopmatch_kernels.backends import dispatch

# A patch is COLUMNS adjacent pixels in each of ROWS rows. Gradients are smoothed over rows, so every other row will do.
COLUMNS = 5
ROWS = 3
ROW_STEP = 2
HEIGHT = (ROWS - 1) * ROW_STEP + 1
WORST = 255
CAP = WORST // (ROWS * COLUMNS)  # Of one pixel's cost, so that a patch's fits a byte.


class Found(NamedTuple):
    """What was found for each patch. All are (P,) int32."""

    shift: Tensor  # The best, and the first of equals.
    cost: Tensor  # There. WORST if no shift keeps the patch inside the image.
    texture: Tensor  # The cost against a flat patch, or 0 if the patch holds a hole.


def search(base: Tensor, other: Tensor, rows: Tensor, columns: Tensor, first: int, last: int) -> Found:
    """Compare patches of `base` with those of `other` that lie from `first` to `last` pixels further right.

    The cost is the sum of absolute differences, each up to CAP.

    Args:
        base: (H, W) uint8, contiguous: the gradient bytes of `features.describe`'s codes.
        other: The same for the other view.
        rows: (P,) int64, contiguous: the top row of each patch, which must lie inside the image.
        columns: The same for its first column.
        first: The least shift.
        last: The greatest.
    """
    return Found(*dispatch(__name__, "search", base.device, base, other, rows, columns, first, last))
