"""Anneals a grid energy with its own winner sweep."""

from collections.abc import Callable

import torch
from torch import Tensor

from hopmatch.energies.base import per_item
from hopmatch_kernels.chains import Chains, Segment, gpu_chains
from hopmatch_kernels.sweep import Coupling, sweep

RATES = 0.1, 0.003  # Changed sites per site and sweep, when an anneal begins and when it ends. Rough choices.
NANOSECONDS_PER_NEURON = 15.0  # Of a sweep with noise, roughly.
_HOLDING = -1e30  # Added to the cost of a held site's winner, which no noise then overcomes.
_STEERING = 0.2  # The temperature follows the miss in the rate to this power: gently, so that it does not swing.
_MOST_REPLICAS = 16  # Each already spreads its pixels over the card, and is evaluated by itself.


def replicas_on_gpu(cost: Tensor) -> int:
    """How many volumes like those of `cost` (B, H, W, Z) a GPU anneals in one launch, or 0."""
    return min(_MOST_REPLICAS, gpu_chains(cost.device, cost[0].numel()))


def anneal_grid(
    cost: Tensor, coupling: Coupling, evaluate: Callable[[Tensor], Tensor], chains: Chains, segment: Segment
) -> Chains:
    """`anneal_sweeps` on the pixels of a volume."""

    def descend(noisy: Tensor, state: Tensor) -> Tensor:
        count = len(state) // len(cost)
        smoothness = coupling.smoothness.repeat_interleave(count, 0)
        guide = coupling.guide.repeat_interleave(count, 0)
        return sweep(noisy, coupling._replace(smoothness=smoothness, guide=guide), state, None, 1.0, 0)

    together = max(1, replicas_on_gpu(cost) // len(cost))
    return anneal_sweeps(cost, descend, evaluate, torch.int16, together, chains, segment)


def anneal_sweeps(
    cost: Tensor,
    descend: Callable[[Tensor, Tensor], Tensor],
    evaluate: Callable[[Tensor], Tensor],
    dtype: torch.dtype,
    together: int,
    chains: Chains,
    segment: Segment,
) -> Chains:
    """A winner sweep `descend(cost, state)` on costs less Gumbel noise samples each site from the heat bath.

    States have that `dtype`. So many replicas of each item are swept `together`, as consecutive items of a batch.
    """
    random = torch.Generator(chains.state.device).manual_seed(segment.seed)
    replicas = chains.state.shape[1]
    for first in range(0, replicas, together):
        # These replicas join the batch axis.
        part = slice(first, first + together)
        count = min(together, replicas - first)
        state = chains.state[:, part].to(dtype, copy=True).reshape(-1, *cost.shape[1:3])
        temperature = chains.temperature[:, part].flatten()
        held = segment.held[:, part].reshape(state.shape)
        rate = segment.rate
        for _ in range(segment.sweeps):
            noisy = cost.new_empty((len(state), *cost.shape[1:])).exponential_(generator=random)
            noisy.clamp_(min=1e-30).log_()  # Minus a Gumbel variate, kept finite.
            noisy.mul_(per_item(temperature, noisy))
            noisy.unflatten(0, (-1, count)).add_(cost[:, None])
            noisy.scatter_add_(-1, state.long()[..., None], held[..., None] * _HOLDING)
            before = state.clone()
            descend(noisy, state)
            wanted = rate * (~held).sum((1, 2)) + 1
            made = (state != before).sum((1, 2))
            temperature = temperature * (made / wanted + 0.01).pow(-_STEERING).clamp(0.5, 2)
            rate *= segment.decay
        chains.temperature[:, part] = temperature.view(-1, count)
        for replica, reached in enumerate(state.unflatten(0, (-1, count)).unbind(1), first):
            chains.keep(replica, reached.flatten(1), evaluate(reached.contiguous()))
    return chains
