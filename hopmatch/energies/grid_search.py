"""Anneals a grid energy with its own winner sweep."""

from collections.abc import Callable

import torch
from torch import Tensor

from hopmatch.energies.base import per_item
from hopmatch_kernels.chains import Chains, Segment
from hopmatch_kernels.sweep import Coupling, sweep


def anneal_grid(
    cost: Tensor, coupling: Coupling, evaluate: Callable[[Tensor], Tensor], chains: Chains, segment: Segment
) -> Chains:
    """A winner sweep on costs less Gumbel noise samples each pixel from the heat bath."""
    random = torch.Generator(chains.state.device).manual_seed(segment.seed)
    for replica in range(chains.state.shape[1]):
        state, rate = chains.state[:, replica].short().unflatten(1, cost.shape[1:3]), segment.rate
        temperature, held = chains.temperature[:, replica], segment.held[:, replica].view_as(state)
        for _ in range(segment.sweeps):
            noise = torch.empty_like(cost).exponential_(generator=random).clamp_(min=1e-30).log_()
            noise.mul_(per_item(temperature, noise)).add_(cost)
            before = state.clone()
            noise.scatter_add_(-1, state.long()[..., None], held[..., None] * -1e30)
            sweep(noise, coupling, state, None, 1.0, 0)
            made = (state != before).sum((1, 2)) / (rate * (~held).sum((1, 2)) + 1)
            temperature *= (made + 0.01).pow(-0.2).clamp(0.5, 2)
            rate *= segment.decay
        chains.keep(replica, state.flatten(1), evaluate(state))
    return chains
