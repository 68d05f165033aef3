import numpy as np
import torch
from torch import Tensor

from hopmatch_kernels.features import HOLE_GRADIENT, ZERO_GRADIENT
from hopmatch_kernels.numba_tools import Array, draw, helper, kernel, run_parallel
from hopmatch_kernels.numba_tools import vector as v
from hopmatch_kernels.numba_tools.vector import BYTES
from hopmatch_kernels.patches import CAP, COLUMNS, ROW_STEP, ROWS, WORST

_RUN = 128  # Patches per work item.


def search(base: Tensor, other: Tensor, rows: Tensor, columns: Tensor, first: int, last: int) -> Tensor:
    found = np.empty((3, len(rows)), np.int32)
    padded = np.append(other.numpy(), np.zeros(BYTES, np.uint8))  # The last vector may run over the end.
    arguments = base.numpy(), padded, rows.numpy(), columns.numpy(), first, last, found
    run_parallel(_search, -(-len(rows) // _RUN), len(rows) * (last - first + BYTES) / 8, *arguments)
    return torch.from_numpy(found)


@kernel
def _search(
    queue: Array, base: Array, other: Array, rows: Array, columns: Array, first: int, last: int, found: Array
) -> None:
    costs = np.empty(base.shape[1] + BYTES, np.uint8)
    for item in draw(queue):
        for patch in range(item * _RUN, min((item + 1) * _RUN, len(rows))):
            y, x = rows[patch], columns[patch]
            start = max(x + first, 0)
            count = min(x + last, base.shape[1] - COLUMNS) - start + 1
            _compare(base, other, y, x, start, count, costs)
            best, cost = _lowest(costs, count)
            found[0, patch] = start + best - x
            found[1, patch] = cost
            found[2, patch] = _texture(base, y, x)


@helper
def _compare(base: Array, other: Array, y: int, x: int, start: int, count: int, costs: Array) -> None:
    """Set `costs` for `count` columns from `start`, followed by a vector of WORST."""
    for at in range(0, count, BYTES):
        total = v.splat(np.uint8(0), BYTES)
        for row in range(ROWS):
            line = y + row * ROW_STEP
            for column in range(COLUMNS):
                seen = v.load(other, line * base.shape[1] + start + at + column, BYTES)
                total += v.minimum(v.distance(seen, base[np.uint64(line), np.uint64(x + column)]), CAP)
        v.store(costs, at, total)
    v.store(costs, max(count, 0), v.splat(np.uint8(WORST), BYTES))


@helper
def _lowest(costs: Array, count: int) -> tuple[int, int]:
    """The first place of the least cost, and that cost."""
    lanes = v.splat(np.uint8(WORST), BYTES)
    for at in range(0, count, BYTES):
        lanes = v.minimum(lanes, v.load(costs, at, BYTES))
    least = v.lowest(lanes)
    for at in range(0, count, BYTES):
        places = v.bits(v.load(costs, at, BYTES) == least)
        if places:
            return at + v.first_bit(places), least
    return 0, least


@helper
def _texture(base: Array, y: int, x: int) -> int:
    total = highest = 0
    for row in range(ROWS):
        for column in range(COLUMNS):
            gradient = np.int64(base[np.uint64(y + row * ROW_STEP), np.uint64(x + column)])
            total += np.minimum(abs(gradient - ZERO_GRADIENT), CAP)
            highest = np.maximum(highest, gradient)
    return 0 if highest == HOLE_GRADIENT else total
