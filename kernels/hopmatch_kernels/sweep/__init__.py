"""One asynchronous update of the neurons of a volume, in which only winners travel between pixels."""

from functools import cache
from itertools import count
from typing import NamedTuple

from torch import Tensor

from hopmatch_kernels.backends import dispatch
from hopmatch_kernels.volume import Census

Offsets = tuple[tuple[int, int], ...]
CONTRAST_SHIFT = 3  # A link loses one unit of weight per 2**CONTRAST_SHIFT steps of contrast in the guide.


class Coupling(NamedTuple):
    """Two linked pixels with labels z and k add `smoothness * weight * min(|z - k|, truncation)` to the energy."""

    offsets: Offsets  # (dy, dx) of a pixel's neighbours, each with its opposite
    truncation: int
    smoothness: Tensor  # (B,) float32. A Census cost takes it as 1, and its fields must fit a byte.
    guide: Tensor  # (B, C, H, W) uint8. Contrast is the largest difference in any of the C bands; C may be 0.
    full_weight: int  # The weight where there is no contrast. It never falls below 1.


def sweep(
    cost: Tensor | Census, coupling: Coupling, state: Tensor, potential: Tensor | None, step: float, dissent: int
) -> Tensor:
    """Update `state`, and `potential` if there is one, in place. Pixels that update together are never linked.

    A pixel's field is its cost plus its links to its neighbours' winners. Its potentials move the fraction `step` of
    the way to the field; without `potential`, they are the field. The lowest one wins, but takes over only if its
    field is below the present winner's. So the energy never rises.

    Args:
        cost: (B, H, W, Z) float32, or a Census, which takes no `potential`.
        coupling: The links.
        state: (B, H, W) int16 winners.
        potential: (B, H, W, Z) float32.
        step: In (0, 1).
        dissent: Only pixels with this many neighbours that are more than one label away are updated.

    Returns:
        (B,) bool: whether a pixel that was updated had a lower field than its winner's.
    """
    return dispatch(__name__, "sweep", state.device, cost, coupling, state, potential, step, dissent)


@cache
def colour_period(offsets: Offsets) -> tuple[int, int]:
    """The smallest (rows, columns) such that pixels a multiple of them apart are never linked."""
    periods = ((size // columns, columns) for size in count(1) for columns in range(1, size + 1) if size % columns == 0)
    return next(period for period in periods if all(dy % period[0] or dx % period[1] for dy, dx in offsets))
