"""Gives the cells that the two views did not confirm the costs that visibility allows."""

from typing import NamedTuple

from torch import Tensor

from hopmatch_kernels.backends import dispatch


class Sight(NamedTuple):
    """What both views found, over squares of 2 x 2 pixels."""

    filled: Tensor  # (B, h, w) int16 labels of the left view
    support: Tensor  # (B, h, w) uint8, 0 where a cell is unconfirmed
    right_labels: Tensor  # (B, h, w) int16
    low: int
    labels: int
    width: int  # In pixels.
    truncation: int
    in_front: int  # The price of a label that would hide what the right view sees there.


def recost(cost: Tensor, sight: Sight) -> None:
    """In `cost` (B, h, w, at least `labels`) uint8, overwrite the unconfirmed cells.

    A label costs its distance from the filled one up to `truncation`, plus `in_front` if it lands on a cell of the
    right view whose label is lower by more than one.
    """
    dispatch(__name__, "recost", cost.device, cost, sight)
