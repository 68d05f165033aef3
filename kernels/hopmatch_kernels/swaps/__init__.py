"""Anneals permutations under a quadratic assignment energy, by swaps whose cost is read from a table of fields."""

from typing import NamedTuple

from torch import Tensor

from hopmatch_kernels.backends import dispatch
from hopmatch_kernels.chains import Chains, Segment

MOST_LANES = 256  # The largest problem that a GPU takes. Each of its hundreds of chains has a table of that side.


class Quadratic(NamedTuple):
    """sum unary[i, p_i] + sum flow[s, i, j] * distance[s, p_i, p_j] / 2, in float32 and with zero diagonals.

    There is one side s with both matrices symmetric, or two that are each other's transposes.
    """

    unary: Tensor  # (B, n, n)
    flow: Tensor  # (B, sides, n, n)
    distance: Tensor  # (B, sides, n, n)


def anneal(problem: Quadratic, chains: Chains, segment: Segment) -> Chains:
    """In a sweep, each row in turn swaps with one other or stays, with probabilities by the heat bath."""
    return dispatch(__name__, "anneal", chains.state.device, problem, chains, segment)
