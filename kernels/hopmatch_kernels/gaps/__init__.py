"""Gives each cell without a label that of a measured cell in its row or column."""

from typing import NamedTuple

from torch import Tensor

from hopmatch_kernels.backends import dispatch
from hopmatch_kernels.cross_check import Checked


class Prices(NamedTuple):
    """What speaks against taking a source's label."""

    distance: int  # Per cell.
    vertical: int  # For a source in the column.
    contrast: int  # Per step of the largest difference in a band of the guide ...
    most_contrast: int  # ... up to this many.
    nearness: int  # Per label above the lower of the two sources in the row, or less per label below it ...
    most_nearness: int  # ... up to this many.
    hiding: int  # If the cell would then hide what the right view sees.


def fill_gaps(
    checked: Checked, guesses: Tensor, right_labels: Tensor, guide: Tensor, low: int, cell: int, prices: Prices
) -> Tensor:
    """Each gap takes the cheapest of the nearest cells with support to its left, to its right, above and below it.

    Of equals it takes the first. A gap with none of the four takes the smaller of the nearest labels that its row has
    by then, or else its guess.

    Args:
        checked: The cells of the left view, which are squares of `cell` x `cell` pixels.
        guesses: (B, h, w) int16 labels.
        right_labels: The same for the right view's cells.
        guide: (B, C, H, W) uint8, of the left view. A cell has the colour of its first pixel.
        low: The disparity of label 0.
        cell: 1 or 2.
        prices: Their sum decides.

    Returns:
        (B, H, W) int16: a label for each pixel.
    """
    return dispatch(__name__, "fill_gaps", guide.device, checked, guesses, right_labels, guide, low, cell, prices)
