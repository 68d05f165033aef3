from itertools import product
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from hopmatch_kernels.planes import COST_STEPS, MOMENTS, OUTSIDE, Measured, Pooling, Prices, algebra
from hopmatch_kernels.superpixels import NOBODY, Superpixels
from hopmatch_kernels.superpixels.reference import cells_of


def moments(superpixels: Superpixels, measured: Measured, tolerance: float) -> Tensor:
    _, members, centres = superpixels
    row, column = cells_of(members)
    cells = _items(members), row, column
    origin = centres[:, :3].floor().unbind(1)
    position = measured.position[cells]
    is_near = (position - centres[:, 2, ..., None]).abs() < tolerance
    weight = measured.weight[cells] * (is_near & (members != NOBODY))
    x, y, z = (values - start[..., None] for values, start in zip((column, row, position), origin, strict=True))
    sums = [(weight * term).float().sum(3) for term in (1, x, y, z, x * x, x * y, y * y, x * z, y * z)]
    return torch.stack(algebra.about_means(sums, origin, torch.clamp_min, _over), 1)


def refit(planes: Tensor, moments: Tensor, centres: Tensor, pooling: Pooling) -> Tensor:
    rows, columns = planes.shape[2:]
    plane = planes.unbind(1)
    colour = centres[:, 3:].unbind(1)
    origin = centres[:, :3].unbind(1)
    reach = pooling.radius * pooling.stride
    padded = pad(torch.cat([moments, centres[:, 3:]], 1), (reach,) * 4)
    sums = (torch.zeros_like(plane[0]),) * MOMENTS
    for dy, dx in product(range(-reach, reach + 1, pooling.stride), repeat=2):
        other = padded[:, :, reach + dy : reach + dy + rows, reach + dx : reach + dx + columns].unbind(1)
        tolerance = planes.new_full((), pooling.widening) * max(abs(dy), abs(dx)) + pooling.tolerance
        scales = tolerance, planes.new_full((), pooling.contrast)
        share = algebra.say(other, plane, colour, other[MOMENTS:], scales, torch.clamp_min, _over)
        sums = algebra.pooled(sums, other, share, origin)
    total = algebra.about_means(sums, origin, torch.clamp_min, _over)
    return torch.stack(algebra.fitted(total, plane, pooling.ridge, torch.where, _over), 1)


def costs(planes: Tensor, members: Tensor, measured: Measured, prices: Prices) -> Tensor:
    a, b, c = planes.unbind(1)
    item = _items(members)
    width = measured.position.shape[2]
    total = torch.zeros_like(a, dtype=torch.int32)
    for member, y, x in zip(*(part.split(1, 3) for part in (members, *cells_of(members))), strict=True):
        label = a * x + b * y + c
        inside = label.clamp(0, measured.labels - 1)
        position = measured.position[item, y, x]
        read = (label - (position - (position + 0.5).floor())).clamp(0, measured.labels - 1)
        below = read.long()
        first, second = (
            measured.cost[item, y, x, z].float() for z in (below, (below + 1).clamp(max=measured.labels - 1))
        )
        matching = first + (second - first) * (read - below)
        landing = (2 * x - measured.low - (inside + 0.5).long() + 1) >> 1
        right = measured.right[item, y, landing.clamp(0, width - 1)]
        right = right.masked_fill((landing < 0) | (landing >= width), OUTSIDE)
        cell = position, measured.weight[item, y, x].float(), right
        paid = algebra.price(label, inside, matching, cell, prices, torch.clamp_max, torch.clamp_min, torch.where)
        total += (paid * COST_STEPS).int() * (member != NOBODY)
    return total / COST_STEPS


def _items(members: Tensor) -> Tensor:
    return torch.arange(len(members), device=members.device)[:, None, None, None]


def _over(top: Tensor, bottom: Any) -> Tensor:
    """torch multiplies by the reciprocal of a divisor that has no axis, which rounds differently."""
    return top / bottom.expand_as(top).contiguous()
