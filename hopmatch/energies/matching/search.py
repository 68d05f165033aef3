"""Chooses the kernel that anneals a matching energy.

The rates and the lengths of an anneal are rough choices. The times are estimates, which only plan the effort.
"""

from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import pad

from hopmatch.energies.base import Search, or_one, per_item
from hopmatch.energies.ejections import with_ejections
from hopmatch.energies.matching.pairwise import Pairwise, Product
from hopmatch.energies.matching.scales import FIELD_ROUNDING
from hopmatch_kernels import exchange, swaps
from hopmatch_kernels.chains import gpu_chains

# Uphill moves per site and sweep, at the start and the end of an anneal. Rough choices.
_SWAP_RATES = 0.3, 0.03
_EXCHANGE_RATES = 0.13, 0.03


def matching_search(problem: exchange.Problem, pairwise: Pairwise | None, guess: Tensor) -> Search:
    """Permutations under two matrices have a kernel of their own. Everything else moves by exchanges."""
    if isinstance(pairwise, Product) and not problem.optional:
        return _by_swaps(problem.unary[..., :-1], pairwise, guess)
    return _by_exchanges(problem, guess)


def _by_exchanges(problem: exchange.Problem, guess: Tensor) -> Search:
    batch, rows, width = problem.unary.shape
    neurons = rows * width
    links: float  # That one move updates.
    if problem.listed is None:
        links = problem.edges.neighbour.shape[2] * width * 2
    else:
        entries = len(problem.listed.partner) or neurons**2 / 16  # Dense entries go about 16 times as fast.
        links = entries / max(1, neurons)
    field_size = problem.tolerance * (1 / FIELD_ROUNDING)
    return Search(
        advance=partial(exchange.anneal, problem),
        state=guess,
        temperature=or_one(field_size / 4).expand(batch),
        sweeps=rows * 3 // 2 + 15,
        nanoseconds=rows * (30 + 2.5 * width + links),
        rates=_EXCHANGE_RATES,
        labels=width,
        gpu_chains=gpu_chains(guess.device, neurons, fits=max(rows, width) <= exchange.MOST_CHAIN_LANES),
    )


def _by_swaps(unary: Tensor, pairwise: Product, guess: Tensor) -> Search:
    """The shorter side is filled up with rows or columns that cost nothing."""
    batch, rows, columns = unary.shape
    size = max(rows, columns)

    def unit_of(sides: Tensor) -> Tensor:
        return or_one(sides.square().mean((1, 2, 3)).sqrt()).expand(batch)

    def filled(matrix: Tensor, unit: Tensor) -> Tensor:
        matrix = matrix.expand(batch, *matrix.shape[1:])
        padding = 0, size - matrix.shape[-1], 0, size - matrix.shape[-2]
        return pad(matrix / per_item(unit, matrix), padding).float().contiguous()

    def to_permutation(state: Tensor) -> Tensor:
        """The rows without a column get the spare ones, in order."""
        if rows == columns:
            return state
        state = pad(state, (0, size - rows), value=-1)
        is_taken = state.new_zeros((batch, size + 1)).scatter_(1, state.long() % (size + 1), 1)[:, :size]
        spare_first = is_taken.argsort(dim=1, stable=True)
        turn = ((state < 0).cumsum(1) - 1).clamp(min=0)
        return torch.where(state < 0, spare_first.gather(1, turn).int(), state)

    def from_permutation(permutation: Tensor) -> Tensor:
        state = permutation[:, :rows]
        return state.masked_fill(state >= columns, -1).contiguous()

    flow, distance = (side.detach() for side in pairwise.sides)
    flow_unit, distance_unit = unit_of(flow), unit_of(distance)
    problem = swaps.Quadratic(
        filled(unary, flow_unit * distance_unit), filled(flow, flow_unit), filled(distance, distance_unit)
    )
    search = Search(
        advance=partial(swaps.anneal, problem),
        state=to_permutation(guess),
        temperature=torch.full_like(flow_unit, size**0.5),  # A field is a sum of `size` terms of unit size.
        sweeps=2 * size + 20,
        nanoseconds=size * (25 + size + flow.shape[1] * size**2 / 90),
        rates=_SWAP_RATES,
        labels=size,
        to_chain=to_permutation,
        from_chain=from_permutation,
        gpu_chains=gpu_chains(guess.device, size**2, fits=size <= swaps.MOST_LANES),
    )
    return with_ejections(search, problem)
