"""The cost of matching the codes of two views, as a volume of bytes."""

from typing import NamedTuple

from torch import Tensor

from hopmatch_kernels.backends import dispatch

ABSENT = 255  # Fills the label axis up to a length that suits the back end.


class Census(NamedTuple):
    """A cost volume (B, H, W, labels) that is computed where it is needed. Its pixels are those of the base view.

    Label z pairs pixel x of `base` with pixel `x + sign * (low + z)` of `other`. The cost is the number of census bits
    that differ plus the difference in gradient, up to `gradient_cap`. It is `blind` where either pixel is a hole or
    lies outside the image, but 0 if `base` is flat: else a blank wall would favour the labels that keep it in view.
    """

    base: Tensor  # (B, H, W) int32 codes
    other: Tensor
    sign: int  # -1 if `base` is the left view, else 1
    low: int
    labels: int
    gradient_cap: int
    blind: int


def volume(census: Census, cell: int) -> Tensor:
    """Sum the costs on the diagonal of each `cell` x `cell` square, for a `cell` of 1 or 2.

    Returns (B, ceil(H / cell), ceil(W / cell), at least `census.labels`) uint8. Edge pixels repeat to fill a cell.
    """
    return dispatch(__name__, "volume", census.base.device, census, cell)
