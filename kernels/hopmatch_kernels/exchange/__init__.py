"""One asynchronous update of a rows x columns array that stays one-to-one. All numbers are float64."""

from typing import NamedTuple

from torch import Tensor

from hopmatch_kernels.backends import dispatch
from hopmatch_kernels.chains import Chains, Segment

FAR = 25.0  # exp(-FAR) counts as zero.
MOST_CHAIN_LANES = 2048  # The longest side that a GPU anneals. Beyond it, few tables of fields would fit.
LIMIT = 8.0  # Temperatures. A swap that costs more before its own listed term is never looked up.


class Edges(NamedTuple):
    """Pair terms between a graph on the rows and one on the columns. The (nm)^2 array is never built.

    Slot e of row i is an edge to the row j = neighbour[i, e] with the feature a. If row i takes column k and row j
    takes l, the column edge has the feature g = table[side, k, :, l] - anchor[k], where `side` tells which of the equal
    parts of the slots e lies in. The pair then adds `a . g`, or `-weight * exp(-sharpness * |a - g|^2)` if `gaussian`.
    Both rows list the edge, and must give it the same value. A batch axis of length 1 serves all items.
    """

    neighbour: Tensor  # (B, n, slots) int32, -1 in unused slots
    feature: Tensor  # (B, n, slots, F)
    weight: Tensor  # (B, n, slots)
    sharpness: Tensor  # (B, n, slots)
    table: Tensor  # (B, sides, m or 1, F, m), infinite where a Gaussian graph has no edge
    anchor: Tensor  # (B, m, F)
    gaussian: bool


class Listed(NamedTuple):
    """Pair terms one by one. Neuron (i, k) has the number i * (m + 1) + k, and both neurons of a pair list it."""

    start: Tensor  # (n * (m + 1) + 1,) int64: where each neuron's entries begin
    partner: Tensor  # (entries,) int32, never in the same row or column. Empty if each neuron lists all, in order.
    cost: Tensor  # (B or 1, entries)


class Problem(NamedTuple):
    """A batch of matching energies."""

    unary: Tensor  # (B, n, m + 1). The last column is the cost of NULL; +inf forbids.
    edges: Edges
    listed: Listed | None
    optional: bool  # Whether the number of pairs may change.
    tolerance: Tensor  # (B,) a move must gain more than this, which rounding cannot.


def exchange(
    problem: Problem, state: Tensor, potential: Tensor | None, step: float, frozen: bool
) -> tuple[Tensor, Tensor | None, Tensor]:
    """Let each row in turn take the column, or NULL, with the lowest potential, if that lowers the energy.

    The field of neuron (i, k) is the change in energy if row i took column k, whose holder then takes row i's old
    column or, where that is allowed and better, NULL. Potentials move the fraction `step` of the way to the field.

    Args:
        problem: The energies.
        state: (B, n) int32 columns, or -1.
        potential: (B, n, m + 1). Without it, the potentials are the fields.
        step: In (0, 1].
        frozen: Make no move, and only update the potentials.

    Returns:
        The state and the potentials, which may be the given tensors overwritten, and (B,) bool: whether any row had a
        move that lowers the energy.
    """
    return dispatch(__name__, "exchange", state.device, problem, state, potential, step, frozen)


def anneal(problem: Problem, chains: Chains, segment: Segment) -> Chains:
    """In a sweep, each row in turn makes one of the moves of `exchange` or stays, by the heat bath."""
    return dispatch(__name__, "anneal", chains.state.device, problem, chains, segment)
