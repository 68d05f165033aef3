"""Updates neurons of state +-1 one at a time, under the energy -s.W.s / 2 - b.s."""

from typing import NamedTuple

from torch import Tensor

from hopmatch_kernels.backends import dispatch
from hopmatch_kernels.chains import Chains, Segment

MOST_LANES = 8192  # The most neurons whose fields fit a GPU's registers.


class Network(NamedTuple):
    """Symmetric weights with a zero diagonal, by rows, in float64. If `column` is empty, the rows are dense."""

    start: Tensor  # (n + 1,) int64: where each row begins
    column: Tensor  # (entries,) int32
    weight: Tensor  # (B or 1, entries)
    bias: Tensor  # (B, n)


def anneal(network: Network, chains: Chains, segment: Segment) -> Chains:
    """In a sweep, each neuron in turn flips by the Metropolis rule."""
    return dispatch(__name__, "anneal", chains.state.device, network, chains, segment)


def descend(network: Network, state: Tensor, potential: Tensor, step: float) -> tuple[Tensor, Tensor, Tensor]:
    """Each potential in turn moves by `step` towards its field. Its neuron takes its sign if that lowers the energy.

    Returns the state (B, n) int32 and the potentials (B, n), which may be the given ones overwritten, and (B,) whether
    any flip would have lowered the energy.
    """
    return dispatch(__name__, "descend", state.device, network, state.contiguous(), potential.contiguous(), step)
