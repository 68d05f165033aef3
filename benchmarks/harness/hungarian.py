"""The ablation of the spatial tasks: the same candidates and fits, with the Hungarian method in the network's place."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from benchmarks.harness.model import Contender, Score, ready
from hopmatch.energies.base import Energy
from hopmatch.energies.matching.candidates import CandidateEnergy
from hopmatch.solvers.base import Clock, Network, Solver
from hopmatch.solvers.hopfield import Hopfield, TwoOutputs

_FORCED = -1e6  # A cost below any sum of real ones.


@dataclass(frozen=True)
class Hungarian(Solver):
    """Minimises the candidates' own costs exactly, and ignores the links. Pass it as `solver=`.

    It keeps the seeds from which the networks would start, so that its hypotheses differ as theirs do.
    """

    def run(self, energy: Energy, start: Tensor | None, seed: int, clock: Clock) -> Iterator[Network]:
        if not isinstance(energy, CandidateEnergy):
            raise TypeError(f"Hungarian cannot minimise a {type(energy).__name__}.")
        cost = energy.cost if start is None else energy.cost.masked_fill(energy.is_on(start), _FORCED)
        states = np.array(list(map(_assign, energy.column.numpy(force=True), cost.numpy(force=True))))
        state = torch.from_numpy(states).to(cost.device)
        yield TwoOutputs(energy, state, Hopfield.gain, state.new_ones(len(state), dtype=torch.bool))


def ablation(solve: Callable[..., Any], score: Score) -> Contender:
    """The same `solve` with the Hungarian method."""
    call = partial(solve, solver=Hungarian(), device="cpu")
    return Contender("Hungarian in the network's place", "stage", ready(call), score)


def _assign(column: NDArray[Any], cost: NDArray[Any]) -> NDArray[np.int32]:
    """(n,) the best column of each row, or -1, from its candidates (n, SLOTS). No partner costs 0."""
    pays = cost < 0
    rows, row_at = np.unique(pays.nonzero()[0], return_inverse=True)
    columns, column_at = np.unique(column[pays], return_inverse=True)
    table = np.zeros((len(rows), len(columns)))
    table[row_at, column_at] = cost[pays]
    chosen = linear_sum_assignment(table)
    state = np.full(len(column), -1, np.int32)
    state[rows[chosen[0]]] = np.where(table[chosen] < 0, columns[chosen[1]], -1)
    return state
