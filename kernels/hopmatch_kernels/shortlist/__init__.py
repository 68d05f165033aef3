"""`exchange` for an array in which each row may take only a few columns, in time that is linear in the rows."""

from typing import NamedTuple

from torch import Tensor

from hopmatch_kernels.backends import dispatch
from hopmatch_kernels.proximity import FEW

LENGTH = FEW  # Of each row's list, which is what `nearest_few` gives.


class Shortlists(NamedTuple):
    """A batch of matching energies in float64, in which NULL costs 0. Columns are points in space.

    If row i takes column k and its neighbour in slot e takes l, the two add
    `-exp(-sharpness[i, e] * |position[l] - position[k] - offset[i, e]|^2)`. Both rows list the link.
    """

    column: Tensor  # (B, n, LENGTH) int32, all different where their costs are finite
    cost: Tensor  # (B, n, LENGTH), +inf forbids
    neighbour: Tensor  # (n, slots) int32, with -1 in the unused slots at the end
    offset: Tensor  # (B, n, slots, D)
    sharpness: Tensor  # (B, n, slots)
    position: Tensor  # (B, m, D)


def sweep(lists: Shortlists, state: Tensor, tolerance: float) -> tuple[Tensor, Tensor]:
    """What `exchange` does without potentials, from a `state` (B, n) int32 whose costs are finite.

    Returns the state, which may be the given one overwritten, and (B,) whether any row moved.
    """
    return dispatch(__name__, "sweep", state.device, lists, state, tolerance)
