"""Keeps the labels on which two views agree."""

from typing import NamedTuple

from torch import Tensor

from hopmatch_kernels.backends import dispatch
from hopmatch_kernels.paths import Peaks

NONE = 2**15 - 1  # Above every label.


class Demands(NamedTuple):
    """What a cell needs besides agreement. Where there is nothing to match, single cells still agree by chance."""

    backing_to_keep: int  # For its own label to stand.
    backing_to_support: int  # For it to count as measured. This is no less ...
    margin_to_support: int  # ... and it needs this margin too, and some texture.


class Checked(NamedTuple):
    """Both are (B, h, w)."""

    labels: Tensor  # int16, NONE where the label was not kept
    support: Tensor  # uint8, the margin where the cell counts as measured, else 0


def cross_check(
    left: Peaks, right_labels: Tensor, left_codes: Tensor, right_codes: Tensor, low: int, cell: int, demands: Demands
) -> Checked:
    """Check the left view's peaks, one per `cell` x `cell` square of pixels, against the right view's labels.

    A cell agrees if it has a margin, lies on no hole in either view, and the right view's label there
    is within one of its own. Its backing is the sum of the margins of those of the 3 x 3 cells around it that agree
    and whose label is within one of its own.
    """
    arguments = left, right_labels, left_codes, right_codes, low, cell, demands
    return Checked(*dispatch(__name__, "cross_check", left_codes.device, *arguments))
