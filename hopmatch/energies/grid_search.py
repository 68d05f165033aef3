"""Anneals a grid energy with its own winner sweep."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from hopmatch.energies.base import per_item
from hopmatch_kernels.chains import Chains, Segment
from hopmatch_kernels.sweep import Coupling, sweep


def anneal_grid(
    cost: Tensor, coupling: Coupling, evaluate: Callable[[Tensor], Tensor], chains: Chains, segment: Segment
) -> Chains:
    """`anneal_sweeps` on the pixels of a volume."""
    descend = partial(sweep, coupling=coupling, potential=None, step=1.0, dissent=0)
    return anneal_sweeps(cost, lambda noisy, state: descend(noisy, state=state), evaluate, torch.int16, chains, segment)


def anneal_sweeps(
    cost: Tensor, descend: Callable[[Tensor, Tensor], Tensor], evaluate: Callable[[Tensor], Tensor], dtype: torch.dtype,
    chains: Chains, segment: Segment,
) -> Chains:  # fmt: skip
    """A winner sweep `descend(cost, state)` on costs less Gumbel noise samples each site from the heat bath."""
    random = torch.Generator(chains.state.device).manual_seed(segment.seed)
    for replica in range(chains.state.shape[1]):
        state, rate = chains.state[:, replica].to(dtype, copy=True).unflatten(1, cost.shape[1:3]), segment.rate
        temperature, held = chains.temperature[:, replica], segment.held[:, replica].view_as(state)
        for _ in range(segment.sweeps):
            noise = torch.empty_like(cost).exponential_(generator=random).clamp_(min=1e-30).log_()
            noise.mul_(per_item(temperature, noise)).add_(cost)
            before = state.clone()
            noise.scatter_add_(-1, state.long()[..., None], held[..., None] * -1e30)
            descend(noise, state)
            made = (state != before).sum((1, 2)) / (rate * (~held).sum((1, 2)) + 1)
            temperature *= (made + 0.01).pow(-0.2).clamp(0.5, 2)
            rate *= segment.decay
        chains.keep(replica, state.flatten(1), evaluate(state))
    return chains
