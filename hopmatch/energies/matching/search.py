"""Chooses the kernel that anneals a matching energy."""

from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import pad

from hopmatch.energies.base import Search, or_one, per_item
from hopmatch.energies.ejections import with_ejections
from hopmatch.energies.matching.pairwise import Pairwise, Product
from hopmatch_kernels import exchange, swaps
from hopmatch_kernels.chains import gpu_chains

_SWAP_RATES, _EXCHANGE_RATES = (0.3, 0.03), (0.13, 0.03)


def matching_search(problem: exchange.Problem, pairwise: Pairwise | None, guess: Tensor) -> Search:
    """Permutations under two matrices have a kernel of their own. Everything else moves by exchanges."""
    batch, rows, width = problem.unary.shape
    if isinstance(pairwise, Product) and not problem.optional:
        return _by_swaps(problem.unary[..., :-1], pairwise, guess)
    listed = problem.listed
    links = (
        problem.edges.neighbour.shape[2] * width * 2
        if listed is None
        else (len(listed.partner) or (rows * width) ** 2 / 16) / max(1, rows * width)
    )
    heat = or_one(problem.tolerance * 1e11 / 4).expand(batch)
    nanoseconds = rows * (30 + 2.5 * width + links)
    return Search(
        partial(exchange.anneal, problem), guess, heat, rows * 3 // 2 + 15, nanoseconds, _EXCHANGE_RATES, width,
        gpu_chains=gpu_chains(guess.device, rows * width, fits=max(rows, width) <= exchange.MOST_CHAIN_LANES),
    )  # fmt: skip


def _by_swaps(unary: Tensor, pairwise: Product, guess: Tensor) -> Search:
    """The shorter side is filled up with rows or columns that cost nothing."""
    batch, rows, columns = unary.shape
    size = max(rows, columns)

    def filled(matrix: Tensor, unit: Tensor) -> Tensor:
        matrix = matrix.expand(batch, *matrix.shape[1:])
        return (
            pad(matrix / per_item(unit, matrix), (0, size - matrix.shape[-1], 0, size - matrix.shape[-2]))
            .float()
            .contiguous()
        )

    def to_chain(state: Tensor) -> Tensor:
        if rows == columns:
            return state
        state = pad(state, (0, size - rows), value=-1)
        taken = state.new_zeros((batch, size + 1)).scatter_(1, state.long() % (size + 1), 1)[:, :size]
        spare = taken.argsort(dim=1, stable=True).gather(1, ((state < 0).cumsum(1) - 1).clamp(min=0))
        return torch.where(state < 0, spare.int(), state)

    flow, distance = (side.detach() for side in pairwise.sides)
    units = [or_one(side.square().mean((1, 2, 3)).sqrt()).expand(batch) for side in (flow, distance)]
    problem = swaps.Quadratic(filled(unary, units[0] * units[1]), filled(flow, units[0]), filled(distance, units[1]))
    search = Search(
        partial(swaps.anneal, problem), to_chain(guess), torch.full_like(units[0], size**0.5), 2 * size + 20,
        size * (25 + size + flow.shape[1] * size**2 / 90), _SWAP_RATES, size, to_chain,
        lambda state: state[:, :rows].masked_fill(state[:, :rows] >= columns, -1).contiguous(),
        gpu_chains(guess.device, size**2, fits=size <= swaps.MOST_LANES),
    )  # fmt: skip
    return with_ejections(search, problem)
