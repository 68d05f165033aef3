import torch
from torch import Tensor

from hopmatch_kernels.features import FLAT, GRADIENT_SHIFT, HOLE
from hopmatch_kernels.volume import Census


def volume(census: Census, cell: int) -> Tensor:
    batch, height, width = census.base.shape
    rows, columns = (torch.arange(0, size, cell, device=census.base.device) for size in (height, width))
    total = census.base.new_zeros((batch, len(rows), len(columns), census.labels), dtype=torch.uint8)
    for step in range(cell):
        y, x = (rows + step).clamp(max=height - 1), (columns + step).clamp(max=width - 1)
        base = census.base[:, y][:, :, x]
        other = census.other[:, y]
        for label in range(census.labels):
            total[..., label] += _cost(census, base, other, x + census.sign * (census.low + label))
    return total


def cost_at(census: Census, state: Tensor) -> Tensor:
    """The cost (B, H, W) of one label per pixel."""
    x = torch.arange(state.shape[2], device=state.device)
    return _cost(census, census.base, census.other, x + census.sign * (census.low + state.long()))


def landing(codes: Tensor, x: Tensor) -> Tensor:
    """The codes at columns `x` of each row, HOLE outside the image."""
    inside = x.clamp(0, codes.shape[2] - 1)
    return codes.gather(2, inside.expand(*codes.shape[:2], -1)).masked_fill(inside != x, HOLE)


def _cost(census: Census, base: Tensor, other: Tensor, x: Tensor) -> Tensor:
    other = landing(other, x)
    count = (base ^ other) & 0xFFFF
    for shift, mask in (1, 0x5555), (2, 0x3333), (4, 0x0F0F), (8, 0x00FF):
        count = (count & mask) + (count >> shift & mask)
    gradient = ((base >> GRADIENT_SHIFT) - (other >> GRADIENT_SHIFT)).abs().clamp(max=census.gradient_cap)
    is_blind = (base == HOLE) | (other == HOLE)
    return torch.where(is_blind, census.blind * (base != FLAT), count + gradient).to(torch.uint8)
