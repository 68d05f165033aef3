import numpy as np
import torch
from torch import Tensor

from hopmatch_kernels.assignment import (
    EXACT_SUMS,
    HUGE,
    INFEASIBLE,
    INVALID,
    OPTIMAL,
    ROUNDED,
    SHRINK,
    Task,
    dense,
    sparse,
)
from hopmatch_kernels.assignment.dense import Matching, Matrix, Scratch
from hopmatch_kernels.assignment.sparse import GROUPS, SLOTS, Memory
from hopmatch_kernels.numba_tools import Array, draw, helper, kernel, run_parallel
from hopmatch_kernels.numba_tools import vector as v
from hopmatch_kernels.numba_tools.vector import WORDS

_BIDS = 2  # Per row. Bidding settles most rows at one scan each, but its last ones would take very long.
_TILE = 16
_LARGE = 900  # From this many rows and columns on, the sparse search is tried.
_NO_SIZES, _NO_GATES = np.empty((0, 2), np.int64), np.empty((0, 0))


def solve(task: Task) -> tuple[Tensor, Tensor, Tensor]:
    sizes, gate = (None if own is None else np.ascontiguousarray(own.numpy()) for own in (task.sizes, task.gate))
    pairs, total, status = map(torch.from_numpy, solve_arrays(task.cost.numpy(), task.sign, sizes, gate))
    return pairs, total, status


def solve_arrays(cost: Array, sign: float, sizes: Array | None, gate: Array | None) -> tuple[Array, Array, Array]:
    """`gate` may also be (1, 1), for all rows of all items."""
    batch, rows, columns = cost.shape
    flipped = not cost.flags.c_contiguous and cost.transpose(0, 2, 1).flags.c_contiguous
    stored = np.ascontiguousarray(cost.transpose(0, 2, 1) if flipped else cost)
    options = _NO_SIZES if sizes is None else sizes, _NO_GATES if gate is None else gate
    results = np.empty((batch, rows), np.int64), np.empty(batch), np.empty(batch, np.int8)
    group = max(1, min(batch // 64, 50_000 // max(1, rows * columns)))
    run_parallel(_solve, -(-batch // group), 2 * cost.size, group, stored, flipped, sign, *options, *results)
    return results


@kernel
def _solve(
    queue: Array, group: int, stored: Array, flipped: bool, sign: float, sizes: Array, gate: Array, assignment: Array,
    total: Array, status: Array,
) -> None:  # fmt: skip
    n, m = assignment.shape[1], stored.shape[1 if flipped else 2]
    for item in draw(queue):
        for b in range(item * group, min((item + 1) * group, len(stored))):
            rows, columns = (min(max(sizes[b, 0], 0), n), min(max(sizes[b, 1], 0), m)) if len(sizes) else (n, m)
            gates = gate[b % len(gate)] if len(gate) else total[:0]
            total[b], status[b] = solve_one(stored[b], flipped, rows, columns, sign, gates, assignment[b])
            if len(sizes) and (rows != sizes[b, 0] or columns != sizes[b, 1]):
                status[b] = INVALID


@kernel
def solve_one(
    stored: Array, flipped: bool, rows: int, columns: int, sign: float, gates: Array, assignment: Array
) -> tuple[float, int]:
    """Fill `assignment` for one matrix, or its transpose if `flipped`, and return its total and status.

    `gates` has one value per row, one for all, or none.
    """
    swapped = rows > columns and not len(gates)  # Then the columns seek rows.
    n, m = (columns, rows) if swapped else (rows, columns)
    cost = stored
    if swapped != flipped:
        cost = np.empty((n, m), stored.dtype)
        _transpose(stored, cost)
    length = (max(n, m) + WORDS) // WORDS * WORDS
    floats, integers = np.empty((5, length)), np.empty((6, length), np.int32)
    gate, matching, scratch = floats[3], (floats[4], integers[3], integers[4], integers[5]), (floats, integers)

    large = n if min(n, m) >= _LARGE else 0
    lines = np.empty(2 * (length + GROUPS) if large else 0)
    memory = (
        np.empty((large, SLOTS), np.int32),
        np.empty((large, SLOTS)),
        lines[:length],
        lines[length : length + GROUPS],
        lines[length + GROUPS :],
    )

    smallest, largest, valid = _survey(cost, n, m, sign, floats[4])
    for i in range(n):
        gate[i] = gates[i % len(gates)] * sign if len(gates) else np.inf
        if not gate[i] > -np.inf:
            gate[i], valid = np.inf, False
    if not valid:
        cost, given = np.empty((n, m), stored.dtype), cost
        _forbid_invalid(given, sign, cost)
        smallest, largest, _ = _survey(cost, n, m, sign, floats[4])
    factor = sign * SHRINK if largest > HUGE else sign
    for i in range(n):
        gate[i] *= abs(factor)
    _lower_gates(gate[:n], largest * abs(factor))
    status = OPTIMAL if valid else INVALID
    matrix = cost, n, m, factor, gate
    # A bid against a huge stand-in for infinity would make a price so large that the true costs round away.
    most = 4 * m * smallest * abs(factor) if smallest < np.inf else 0.0
    if not _match(matrix, n == m and not len(gates) and largest <= HUGE, most, matching, scratch, memory):
        # With a gate above every possible saving, the optimum is the cheapest of the largest matchings.
        status, dearest = max(status, INFEASIBLE), largest * abs(factor)
        for i in range(n):
            dearest = max(dearest, abs(gate[i]) if gate[i] < np.inf else 0.0)
        for i in range(n):
            gate[i] = min(gate[i], (2 * n + 1) * dearest if dearest else 1.0)
        _match(matrix, np.bool_(False), most, matching, scratch, memory)
    if status == OPTIMAL and stored.dtype.type(0.5) == 0 and largest * n > EXACT_SUMS:
        status = ROUNDED

    total = 0.0
    for i in range(len(assignment)):
        k = assignment[i] = (matching[1][i] if swapped else matching[2][i]) if i < rows else -1
        if k >= 0:
            total += cost[k, i] if swapped else cost[i, k]
        elif i < rows and len(gates) and np.isfinite(gates[i % len(gates)]):
            total += gates[i % len(gates)]
    return total, status


@helper
def _match(matrix: Matrix, square: bool, most: float, matching: Matching, scratch: Scratch, memory: Memory) -> bool:
    """Solve from scratch. If `square`, every column will be taken, and the prices hold their least costs."""
    _, n, m, _, _ = matrix
    price, holder, column, free = matching
    for k in range(m):
        holder[k], price[k] = -1, price[k] if square and price[k] < np.inf else 0.0
    for k in range(m, len(price)):
        price[k] = -np.inf
    for block in range(len(price) // WORDS):
        free[block] = (1 << WORDS) - 1
    for i in range(n):
        column[i] = -1

    waiting, count, bids = scratch[1][2], 0, _BIDS * n
    for row in range(n):
        i = row
        while i >= 0:
            displaced = dense.bid(matrix, matching, i, most, scratch[0][0])
            bids -= 1
            if displaced == i or (displaced >= 0 and bids < n - row):
                waiting[count], count = displaced, count + 1
                break
            i = displaced
    sparse.forget(matching, memory)
    credit = 4.0 * len(memory[0])  # In whole rows. The sparse search goes on while it saves more than it costs.
    for at in range(count):
        if credit > 0:
            found, visited, whole = sparse.augment(matrix, matching, np.int64(waiting[at]), scratch, memory)
            credit += visited * max(0.0, 1 - 600 / m) - 2 * whole
        else:
            found = dense.augment(matrix, matching, np.int64(waiting[at]), scratch)
        if not found:
            return False
    return True


@helper
def _lower_gates(gate: Array, largest: float) -> None:
    """Gates far above every possible saving would round the costs away. Lowered together, they decide the same."""
    least, most = np.inf, -np.inf
    for value in gate:
        least, most = min(least, value), max(most, value if value < np.inf else -np.inf)
    enough = (2 * len(gate) + 1) * (largest + (most - least))
    for i in range(len(gate) if 0 < enough < least < np.inf else 0):
        gate[i] = gate[i] - least + enough


@helper
def _survey(cost: Array, n: int, m: int, sign: float, least: Array) -> tuple[float, float, bool]:
    """Fill `least` with each column's least cost.

    Returns the smallest magnitude above zero, the largest finite one, and whether all costs are valid.
    """
    for at in range(0, m, WORDS):
        v.store(least, at, v.splat(np.inf, WORDS))
    smallest, largest, invalid = v.splat(np.inf, WORDS), v.splat(0.0, WORDS), 0
    for i in range(n):
        row = cost[i, :m]
        for at in range(0, m, WORDS):
            value = dense.costs(row, at, sign)
            v.store(least, at, v.minimum(value, v.load(least, at, WORDS)))
            size = v.distance(value, 0)
            smallest = v.minimum(v.where(size > 0, size, np.inf), smallest)
            largest = v.maximum(v.where(value < np.inf, size, 0), largest)
            invalid |= v.bits(value != value)
    most = -v.lowest(0 - largest)
    return v.lowest(smallest), most, most < np.inf and not invalid


@helper
def _transpose(source: Array, target: Array) -> None:
    n, m = target.shape
    for first in range(0, m, _TILE):
        for i in range(n):
            for k in range(first, min(first + _TILE, m)):
                target[i, np.uint64(k)] = source[np.uint64(k), i]


@helper
def _forbid_invalid(source: Array, sign: float, target: Array) -> None:
    for i in range(len(target)):
        for k in range(target.shape[1]):
            target[i, k] = source[i, k]
            if not source[i, k] * sign > -np.inf:
                target[i, k] = sign * np.inf
