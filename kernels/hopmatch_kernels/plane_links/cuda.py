import torch
import triton
import triton.language as tl
from torch import Tensor

from hopmatch_kernels import plane_links as interface
from hopmatch_kernels.plane_links import Links, algebra
from hopmatch_kernels.planes.cuda import NEURONS, three
from hopmatch_kernels.superpixels.cuda import FEATURES
from hopmatch_kernels.triton_tools import jit_shared, kernel, launch, row_tile, value_at

UNREACHED = tl.constexpr(interface.UNREACHED)
SOURCE_BITS = tl.constexpr(interface.SOURCE_BITS)
_squared_gap = jit_shared(algebra.squared_gap)
_SITES = 16
_BLOCK = 128


def sweep(planes: Tensor, cost: Tensor, links: Links, state: Tensor) -> Tensor:
    batch, rows, columns = state.shape
    moved = state.new_zeros(batch, dtype=torch.bool)
    for turn in range(4):
        top, left = divmod(turn, 2)
        programs = batch * len(range(top, rows, 2)) * triton.cdiv(len(range(left, columns, 2)), _SITES)
        launch(_update, programs, planes, cost, *links, state, moved, top, left, rows, columns, SITES=_SITES)
    return moved


def shorten(route: Tensor, start: Tensor, length: Tensor, steps: int) -> Tensor:
    batch, rows, columns = route.shape
    routes = route, torch.empty_like(route)
    programs = batch * rows * triton.cdiv(columns, _BLOCK)
    for _ in range(steps):
        launch(_step, programs, *routes, start, length, rows, columns, BLOCK=_BLOCK)
        routes = routes[1], routes[0]
    return routes[0]


@triton.jit
def _towards(LINK: tl.constexpr, columns: tl.tensor) -> tl.tensor:
    """The difference in site number to the neighbour `superpixels.AROUND[LINK]`."""
    PLACE: tl.constexpr = LINK + LINK // 4  # Of the 3 x 3 sites, the middle one is skipped.
    return (PLACE // 3 - 1) * columns + (PLACE % 3 - 1)


@kernel
def _update(
    planes: tl.tensor, cost: tl.tensor, weights: tl.tensor, centres: tl.tensor, spread: float, truncation: float,
    state: tl.tensor, moved: tl.tensor, top: int, left: int, rows: int, columns: int, SITES: tl.constexpr,
) -> None:  # fmt: skip
    b, row, column = row_tile((rows + 1 - top) // 2, (columns + 1 - left) // 2, SITES)
    column = column[:, None] * 2 + left
    sites = rows * columns
    site = (row * 2 + top) * columns + column
    inside = column < columns
    neuron = tl.arange(0, NEURONS)[None, :]
    planes += (b * 3 * sites + site) * NEURONS
    centres += b * FEATURES * sites + site
    state += b * sites + site
    plane = three(planes + neuron, sites * NEURONS, inside)
    centre = three(centres, sites, inside)
    field = tl.load(cost + (b * sites + site) * NEURONS + neuron, mask=inside, other=0.0)
    for link in tl.static_range(8):
        step = _towards(link, columns)
        weight = tl.load(weights + (b * 8 + link) * sites + site, mask=inside, other=0.0)
        winner = tl.load(state + step, mask=weight > 0, other=0)
        other = three(planes + step * NEURONS + winner, sites * NEURONS, weight > 0)
        x, y, _ = three(centres + step, sites, weight > 0)
        gap = tl.sqrt_rn(_squared_gap(plane, other, (centre[0] + x) * 0.5, (centre[1] + y) * 0.5, spread))
        field += tl.minimum(gap, truncation) * weight
    least, best = tl.min(field, 1, return_indices=True)
    present = value_at(field, neuron == tl.load(state, mask=inside, other=0))
    tl.debug_barrier()  # Every thread of a site reads its winner before one of them writes it.
    moves = inside & (least < present)[:, None]
    tl.store(state, best[:, None], mask=moves)
    tl.store(moved + b, True, mask=tl.max(moves.to(tl.int32)) > 0)


@kernel
def _step(
    before: tl.tensor, after: tl.tensor, start: tl.tensor, lengths: tl.tensor, rows: int, columns: int,
    BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    b, row, column = row_tile(rows, columns, BLOCK)
    sites = rows * columns
    site = row * columns + column
    inside = column < columns
    route = tl.load(before + b * sites + site, mask=inside, other=0)
    is_waiting = tl.load(start + b * sites + site, mask=inside, other=0) == UNREACHED
    for link in tl.static_range(8):
        length = tl.load(lengths + (b * 8 + link) * sites + site, mask=is_waiting, other=UNREACHED)
        other = tl.load(before + b * sites + site + _towards(link, columns), mask=length != UNREACHED, other=0)
        route = tl.where(length != UNREACHED, tl.minimum(route, other + (length.to(tl.int64) << SOURCE_BITS)), route)
    tl.store(after + b * sites + site, route, mask=inside)
