"""Keeps the labels on which two views agree, and fills the rest from the background."""

from torch import Tensor

from hopmatch_kernels.backends import dispatch
from hopmatch_kernels.paths import Peaks

NONE = 2**15 - 1  # Above every label.


def cross_check(
    left: Peaks, right_labels: Tensor, left_codes: Tensor, right_codes: Tensor, low: int, cell: int, backing: int
) -> tuple[Tensor, Tensor]:
    """Check the left view's peaks, one per `cell` x `cell` square of pixels, against the right view's labels.

    A cell is kept if it has a margin, lies on no hole in either view, and the right view's label there is within one
    of its own. Where neither view shows the other's surface, single cells still agree by chance. So the margins of
    those of the 3 x 3 cells around it whose label is within one of its own must also add up to `backing`.
    Any other cell takes the smaller of the nearest kept labels in its row, or stays as it is if there is none.

    Returns:
        The labels (B, H, W) int16, one per pixel, and each cell's support (uint8): its margin if it was kept and has
        any texture, else 0.
    """
    arguments = left, right_labels, left_codes, right_codes, low, cell, backing
    return dispatch(__name__, "cross_check", left_codes.device, *arguments)
