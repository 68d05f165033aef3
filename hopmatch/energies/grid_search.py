"""Anneals a grid energy with its own winner sweep."""

from collections.abc import Callable

import torch
from torch import Tensor

from hopmatch.energies.base import per_item
from hopmatch_kernels.chains import Chains, Segment, gpu_chains
from hopmatch_kernels.sweep import Coupling, sweep

_MOST_REPLICAS = 16  # Each already spreads its pixels over the card, and is evaluated by itself.


def replicas_on_gpu(cost: Tensor) -> int:
    """How many volumes like those of `cost` (B, H, W, Z) a GPU anneals in one launch, or 0."""
    return min(_MOST_REPLICAS, gpu_chains(cost.device, cost[0].numel()))


def anneal_grid(
    cost: Tensor, coupling: Coupling, evaluate: Callable[[Tensor], Tensor], chains: Chains, segment: Segment
) -> Chains:
    """A winner sweep on costs less Gumbel noise samples each pixel from the heat bath."""
    random = torch.Generator(chains.state.device).manual_seed(segment.seed)
    replicas, together = chains.state.shape[1], max(1, replicas_on_gpu(cost) // len(cost))
    for first in range(0, replicas, together):
        # These replicas join the batch axis.
        part, count = slice(first, first + together), min(together, replicas - first)
        state = chains.state[:, part].short().reshape(-1, *cost.shape[1:3])
        temperature, held = chains.temperature[:, part].flatten(), segment.held[:, part].reshape(state.shape)
        smoothness, guide = (own.repeat_interleave(count, 0) for own in (coupling.smoothness, coupling.guide))
        links, rate = coupling._replace(smoothness=smoothness, guide=guide), segment.rate
        for _ in range(segment.sweeps):
            noise = (
                cost.new_empty((len(state), *cost.shape[1:])).exponential_(generator=random).clamp_(min=1e-30).log_()
            )
            noise.mul_(per_item(temperature, noise)).unflatten(0, (-1, count)).add_(cost[:, None])
            before = state.clone()
            noise.scatter_add_(-1, state.long()[..., None], held[..., None] * -1e30)
            sweep(noise, links, state, None, 1.0, 0)
            made = (state != before).sum((1, 2)) / (rate * (~held).sum((1, 2)) + 1)
            temperature = temperature * (made + 0.01).pow(-0.2).clamp(0.5, 2)
            rate *= segment.decay
        chains.temperature[:, part] = temperature.view(-1, count)
        for replica, own in enumerate(state.unflatten(0, (-1, count)).unbind(1), first):
            chains.keep(replica, own.flatten(1), evaluate(own.contiguous()))
    return chains
