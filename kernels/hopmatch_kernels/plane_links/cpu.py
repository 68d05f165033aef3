import numpy as np
import torch
from torch import Tensor

from hopmatch_kernels.numba_tools import Array, draw, helper, inline, kernel, run_parallel
from hopmatch_kernels.numba_tools import vector as v
from hopmatch_kernels.plane_links import SOURCE_BITS, UNREACHED, Links, algebra
from hopmatch_kernels.planes import NEURONS
from hopmatch_kernels.superpixels import AROUND

_squared_gap = inline(algebra.squared_gap)
Joints = tuple[Array, Array, float, float]  # The fields of Links, for one item.


def sweep(planes: Tensor, cost: Tensor, links: Links, state: Tensor) -> Tensor:
    batch, rows, _ = state.shape
    moved = np.zeros((batch, rows), bool)
    joints = links.weight.numpy(), links.centres.numpy(), np.float32(links.spread), np.float32(links.truncation)
    arguments = planes.numpy(), cost.numpy(), joints, state.numpy(), moved
    for parity in range(2):
        run_parallel(_sweep, batch * len(range(parity, rows, 2)), 30 * state.numel(), parity, *arguments)
    return torch.from_numpy(moved.any(1))


def shorten(route: Tensor, start: Tensor, length: Tensor, steps: int) -> Tensor:
    run_parallel(_shorten, len(route), 3 * steps * route.numel(), route.numpy(), start.numpy(), length.numpy(), steps)
    return route


@kernel
def _sweep(queue: Array, parity: int, planes: Array, cost: Array, joints: Joints, state: Array, moved: Array) -> None:
    rows, columns = state.shape[1:]
    turns = (rows + 1 - parity) // 2
    for item in draw(queue):
        b, row = item // turns, item % turns * 2 + parity
        item_joints = joints[0][b], joints[1][b], joints[2], joints[3]
        for first in range(2):
            for column in range(first, columns, 2):
                moved[b, row] |= _update(planes[b], cost[b], item_joints, state[b], row, column)


@inline
def _update(planes: Array, cost: Array, joints: Joints, state: Array, row: int, column: int) -> bool:
    weights, centres, spread, truncation = joints
    plane = (
        v.load(planes[0, row, column], 0, NEURONS),
        v.load(planes[1, row, column], 0, NEURONS),
        v.load(planes[2, row, column], 0, NEURONS),
    )
    field = v.load(cost[row, column], 0, NEURONS)
    for link, (dy, dx) in enumerate(AROUND):
        weight = weights[link, row, column]
        if weight > 0:
            y, x = row + dy, column + dx
            winner = state[y, x]
            other = planes[0, y, x, winner], planes[1, y, x, winner], planes[2, y, x, winner]
            middle_x = (centres[0, row, column] + centres[0, y, x]) * np.float32(0.5)
            middle_y = (centres[1, row, column] + centres[1, y, x]) * np.float32(0.5)
            field += v.minimum(v.sqrt(_squared_gap(plane, other, middle_x, middle_y, spread)), truncation) * weight
    best = v.bits(field == v.lowest(field))
    if best == 0 or best >> state[row, column] & 1:
        return False
    state[row, column] = v.first_bit(best)
    return True


@kernel
def _shorten(queue: Array, route: Array, start: Array, length: Array, steps: int) -> None:
    for b in draw(queue):
        before = route[b].copy()
        waiting = np.flatnonzero(start[b] == UNREACHED)
        for _ in range(steps):
            if not _step(route[b].ravel(), before.ravel(), length[b].reshape(8, -1), waiting, route.shape[2]):
                break


@helper
def _step(route: Array, before: Array, length: Array, waiting: Array, columns: int) -> bool:
    """Offer each waiting site the routes `before`, bring those up to date, and say whether any changed."""
    for site in waiting:
        for link, (dy, dx) in enumerate(AROUND):
            if length[link, site] != UNREACHED:
                offered = before[site + dy * columns + dx] + (np.int64(length[link, site]) << SOURCE_BITS)
                route[site] = min(route[site], offered)
    changed = False
    for site in waiting:
        changed |= before[site] != route[site]
        before[site] = route[site]
    return changed
