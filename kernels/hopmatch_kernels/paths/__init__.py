"""Passes potentials along the rows and columns of a volume, and finds each pixel's strongest neuron."""

from typing import NamedTuple

from torch import Tensor

from hopmatch_kernels.backends import dispatch
from hopmatch_kernels.volume import Census, volume

RIVAL_DISTANCE = 3  # Labels nearer to the winner than this lie on its own slope.
FRACTIONS = 32  # Steps of a label in which the lowest point is placed. Sums of such fractions are exact in float32.


class Penalties(NamedTuple):
    """What it costs to change label from one pixel to the next. All are bytes."""

    step: int  # By one label.
    jump: int  # By more. It falls by one for each unit of contrast in the guide ...
    edge_jump: int  # ... down to this.


class Peaks(NamedTuple):
    """Each pixel's best label. All are (B, H, W)."""

    label: Tensor  # int16, the first of equals
    position: Tensor  # float32, within half a label of `label`
    margin: Tensor  # uint8, the lead over the best rival


def strongest(cost: Tensor, guide: Tensor, penalties: Penalties) -> Peaks:
    """Add to `cost` the min-sum messages that reach each pixel from four directions, and find the lowest totals.

    Args:
        cost: (B, H, W, Z) uint8. Sums saturate at 255, which also marks a label that does not exist.
        guide: (B, H, W) uint8.
        penalties: The smoothness terms.
    """
    return dispatch(__name__, "strongest", cost.device, cost, guide, penalties)


def strongest_in_both_views(
    left: Census, guides: tuple[Tensor, Tensor], cell: int, penalties: Penalties
) -> tuple[Peaks, Tensor]:
    """What `one_view_at_a_time` gives. The CPU gets there without storing the costs, a GPU in two launches."""
    return dispatch(__name__, "strongest_in_both_views", left.base.device, left, guides, cell, penalties)


def one_view_at_a_time(
    left: Census, guides: tuple[Tensor, Tensor], cell: int, penalties: Penalties
) -> tuple[Peaks, Tensor]:
    """The left view's peaks and the right view's labels over cells, given a guide (B, C, H, W) for each."""
    right = left._replace(base=left.other, other=left.base, sign=1)
    right_labels = strongest(volume(right, cell), cell_guide(guides[1], cell), penalties).label
    return strongest(volume(left, cell), cell_guide(guides[0], cell), penalties), right_labels


def cell_guide(guide: Tensor, cell: int) -> Tensor:
    """(B, h, w) the middle band of a guide (B, C, H, W), at each cell's first pixel."""
    return guide[:, guide.shape[1] // 2, ::cell, ::cell]
