from collections.abc import Iterator
from itertools import product

import torch
from torch import Tensor

from hopmatch_kernels.sweep import CONTRAST_SHIFT, Coupling, colour_period
from hopmatch_kernels.volume import Census
from hopmatch_kernels.volume.reference import volume

Pixels = tuple[slice, slice, slice]


def sweep(
    cost: Tensor | Census, coupling: Coupling, state: Tensor, potential: Tensor | None, step: float, dissent: int
) -> Tensor:
    costs = volume(cost, 1) if isinstance(cost, Census) else cost
    if isinstance(cost, Census):
        coupling = coupling._replace(smoothness=torch.ones_like(coupling.smoothness))
    rows, columns = colour_period(coupling.offsets)
    can_move = torch.zeros(len(state), dtype=torch.bool, device=state.device)
    for y, x in product(range(rows), range(columns)):
        colour = slice(None), slice(y, None, rows), slice(x, None, columns)
        dissenters = torch.zeros_like(state)
        for linked, other, _ in links(coupling):
            dissenters[linked] += (state[linked] - state[other]).abs() > 1
        active = dissenters[colour] >= dissent
        drive = inputs = field(costs, coupling, state, colour)
        if potential is not None:
            drive = torch.where(active[..., None], potential[colour] * (1 - step) + inputs * step, potential[colour])
            potential[colour] = drive
        present = inputs.gather(-1, state[colour].long()[..., None])
        best = drive.argmin(-1, keepdim=True)
        can_move |= (active & (inputs < present).any(-1)).flatten(1).any(1)
        state[colour] = torch.where(active & (inputs.gather(-1, best) < present)[..., 0], best[..., 0], state[colour])
    return can_move


def field(cost: Tensor, coupling: Coupling, state: Tensor, pixels: Pixels) -> Tensor:
    """The fields (B, h, w, Z) float32 of some pixels."""
    labels = torch.arange(cost.shape[-1], device=cost.device, dtype=torch.float32)
    pull = torch.zeros_like(cost[pixels], dtype=torch.float32)
    for linked, other, weight in links(coupling):
        weights = torch.zeros_like(state)
        winners = torch.zeros_like(state)
        weights[linked] = weight
        winners[linked] = state[other]
        apart = (labels - winners[pixels][..., None]).abs_().clamp_(max=coupling.truncation)
        pull += apart.mul_(weights[pixels][..., None])
    return cost[pixels] + pull * coupling.smoothness[:, None, None, None]


def links(coupling: Coupling) -> Iterator[tuple[Pixels, Pixels, Tensor]]:
    """For each offset: the pixels that have a neighbour there, those neighbours, and the links' weights (int16)."""
    batch, _, height, width = coupling.guide.shape

    def span(size: int, shift: int) -> slice:
        return slice(max(shift, 0), max(size + min(shift, 0), 0))

    for dy, dx in coupling.offsets:
        linked = slice(None), span(height, -dy), span(width, -dx)
        other = slice(None), span(height, dy), span(width, dx)
        shape = batch, max(height - abs(dy), 0), max(width - abs(dx), 0)
        contrast = coupling.guide.new_zeros(shape, dtype=torch.int16)
        for band in coupling.guide.unbind(1):
            contrast = contrast.maximum((band[linked].short() - band[other]).abs())
        yield linked, other, (coupling.full_weight - (contrast >> CONTRAST_SHIFT)).clamp(min=1)
