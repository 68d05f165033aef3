from collections.abc import Iterator
from itertools import product

import torch
from torch import Tensor

from hopmatch_kernels.plane_links import SOURCE_BITS, UNREACHED, Links, algebra
from hopmatch_kernels.superpixels import AROUND


def sweep(planes: Tensor, cost: Tensor, links: Links, state: Tensor) -> Tensor:
    before = state.clone()
    for y, x in product(range(2), repeat=2):
        turn = slice(None), slice(y, None, 2), slice(x, None, 2)
        field = fields(planes, cost, links, winners(planes, state))[turn]
        least, best = field.min(3)
        state[turn] = best.where(least < field.gather(3, state[turn].long()[..., None])[..., 0], state[turn])
    return (state != before).flatten(1).any(1)


def winners(planes: Tensor, state: Tensor) -> Tensor:
    """(B, 3, H, W) the planes that `state` chooses."""
    return planes.gather(4, state.long()[:, None, ..., None].expand(-1, 3, -1, -1, 1))[..., 0]


def fields(planes: Tensor, cost: Tensor, links: Links, sent: Tensor) -> Tensor:
    """(B, H, W, K) each plane's cost plus its links to its neighbours' planes `sent` (B, 3, H, W)."""
    for term in link_terms(planes, links, sent):
        cost = cost + term
    return cost


def link_terms(planes: Tensor, links: Links, sent: Tensor) -> Iterator[Tensor]:
    """(B, H, W, K) for each neighbour in turn."""
    centres = links.centres[:, :2]
    for weight, offset in zip(links.weight.unbind(1), AROUND, strict=True):
        x, y = ((centres + beside(centres, offset)) * 0.5)[..., None].unbind(1)
        other = beside(sent, offset)[..., None].unbind(1)
        gap = algebra.squared_gap(planes.unbind(1), other, x, y, links.spread).double().sqrt().float()
        yield gap.clamp(max=links.truncation) * weight[..., None]


def beside(values: Tensor, offset: tuple[int, int]) -> Tensor:
    """The values (..., H, W) of the neighbour at `offset`. At the grid's edge, those of the opposite edge."""
    return values.roll((-offset[0], -offset[1]), (-2, -1))


def shorten(route: Tensor, start: Tensor, length: Tensor, steps: int) -> Tensor:
    is_closed = (length == UNREACHED) | (start != UNREACHED)[:, None]
    for _ in range(steps):
        offered = torch.stack([beside(route, offset) for offset in AROUND], 1) + (length.long() << SOURCE_BITS)
        route = route[:, None].where(is_closed, offered).amin(1).minimum(route)
    return route
