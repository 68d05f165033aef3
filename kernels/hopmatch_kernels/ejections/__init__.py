"""Anneals by ejection chains (Glover, 1996): one move is forced, others follow from it, and all stand or fall together.

They cross barriers that single moves cannot: clusters of rows that only fit as wholes, and penalties for constraints.
Each step depends on the one before and does little work, so they run on the CPU whatever the device.

In a sweep, each free site in turn descends by single moves and starts one chain, which the Metropolis rule judges.
"""

from torch import Tensor

from hopmatch_kernels.backends import dispatch
from hopmatch_kernels.chains import Chains, Segment
from hopmatch_kernels.flips import Network
from hopmatch_kernels.swaps import Quadratic


def anneal(problem: Quadratic | Network, chains: Chains, segment: Segment) -> Chains:
    """Advance the chains, whose energies are in the units of `swaps.anneal` or `flips.anneal`."""
    return dispatch(__name__, "anneal", chains.state.device, problem, chains, segment)


def survey(problem: Quadratic | Network, state: Tensor) -> Tensor:
    """Try some ejection chains at a local minimum near each state (B, n).

    Returns (B, trials, 2) float64: the highest change in energy along each, and the change at its end.
    """
    return dispatch(__name__, "survey", state.device, problem, state)
