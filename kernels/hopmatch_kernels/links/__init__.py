"""A network whose neurons are candidate pairs: a few columns for each row, linked by how well they agree.

Take two neurons whose rows lie dx apart and whose columns lie dy apart. Each one's frame A predicts dy = A dx, and

    error = the mean over both frames of |dy - A dx|^2
    tolerance = noise^2 * (the sum of both columns' squared units) + strain^2 * |dy|^2
    agreement = (tolerance / (tolerance + error))^2

If both are on, they add `weight * (toll - agreement)` to the energy. No two that share a row or a column are on.
All numbers are float32. Where an axis called B, S or N is shorter than the batch, each entry serves a run of items.
"""

from typing import NamedTuple

from torch import Tensor

from hopmatch_kernels.backends import dispatch

SLOTS = 8  # Candidates per row: the float32 lanes of a 256-bit vector.
LEAST_GAIN = 1e-4  # Of a move. Costs are log odds, so rounding stays below this.


class Neurons(NamedTuple):
    """A batch of networks."""

    column: Tensor  # (S, n, SLOTS) int32, different within a row, or -1
    cost: Tensor  # (S, n, SLOTS) beside NULL, which costs 0. Infinite where the column is -1.
    frame: Tensor  # (S, n, D, D, SLOTS), or with S = 0 if all are the identity
    source: Tensor  # (B, n, D) where the rows lie
    neighbour: Tensor  # (B, n, L) int32: the rows that each is linked to, and that list it too. -1 and itself pad.
    target: Tensor  # (B, m, D) where the columns lie
    unit: Tensor  # (B, m) how uncertain their places are, relative to one another
    noise: Tensor  # (N,)


class Links(NamedTuple):
    """The constants of the links."""

    weight: float
    toll: float
    strain: float


def sweep(neurons: Neurons, links: Links, state: Tensor, sweeps: int) -> Tensor:
    """Let each row in turn take its best column or NULL, if that lowers the energy. The column's holder takes NULL.

    Columns are tried in the order of their fields, so none is taken whose field is higher than the row's present one.

    Args:
        neurons: The networks.
        links: Their constants.
        state: (N, n) int32 columns or -1, which is updated in place.
        sweeps: The most times to do so. It ends after a sweep without a move.

    Returns:
        (N,) bool: whether the last sweep made a move.
    """
    return dispatch(__name__, "sweep", state.device, neurons, links, state, sweeps)


def fields(neurons: Neurons, links: Links, state: Tensor) -> Tensor:
    """(N, n, SLOTS) each neuron's cost, plus its links to the winners of other rows and columns."""
    return dispatch(__name__, "fields", state.device, neurons, links, state)


def seeds(neurons: Neurons, links: Links, output: Tensor, count: int) -> Tensor:
    """Pick neurons that many others agree with, but that disagree with one another.

    A neuron's support is its graded `output` (S, n, SLOTS) times the sum, over all other rows, of the best product of
    output and agreement there. After each pick, every neuron keeps the share (1 - its agreement with the pick)^4 of it.

    Returns:
        (S, count) int32: row * SLOTS + slot.
    """
    return dispatch(__name__, "seeds", output.device, neurons, links, output, count)
