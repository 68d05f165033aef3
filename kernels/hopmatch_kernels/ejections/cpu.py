import numpy as np
import torch
from torch import Tensor

from hopmatch_kernels.chains import Chains, Segment
from hopmatch_kernels.chains.cpu import as_arrays
from hopmatch_kernels.ejections import of_flips, of_swaps
from hopmatch_kernels.flips import Network
from hopmatch_kernels.numba_tools import run_parallel
from hopmatch_kernels.swaps import Quadratic

_TRIALS = 128
_NANOSECONDS = 10  # Of a chain, per site of the problem.


def anneal(problem: Quadratic | Network, chains: Chains, segment: Segment) -> Chains:
    moves = of_swaps if isinstance(problem, Quadratic) else of_flips
    work = chains.state.numel() * (segment.sweeps + 1) * chains.state.shape[2] * _NANOSECONDS
    arrays = tuple(part.numpy() for part in problem)
    run_parallel(moves.anneal, chains.lowest.numel(), work, arrays, *as_arrays(chains, segment))
    return chains


def survey(problem: Quadratic | Network, state: Tensor) -> Tensor:
    moves = of_swaps if isinstance(problem, Quadratic) else of_flips
    changes = np.zeros((len(state), _TRIALS, 2))
    arrays = tuple(part.numpy() for part in problem)
    run_parallel(
        moves.survey, len(state), state.numel() * _TRIALS * _NANOSECONDS, arrays, state.numpy().copy(), changes
    )
    return torch.from_numpy(changes)
