from functools import partial

import numpy as np
import torch
from torch import Tensor

from hopmatch_kernels.assignment import EXACT_SUMS, HUGE, INFEASIBLE, INVALID, OPTIMAL, SHRINK, UNUSUAL, WIDE, Task
from hopmatch_kernels.assignment.exact import holders, solve_exactly
from hopmatch_kernels.assignment.listed import solve_sparse
from hopmatch_kernels.assignment.magnitudes import find_stand_in, may_be_rounded, substitute, survey
from hopmatch_kernels.assignment.search import COLUMN, GATE, HOLDER, PRICE, allocate, match
from hopmatch_kernels.numba_tools import Array, draw, helper, kernel, run_parallel
from hopmatch_kernels.numba_tools.interrupts import run_interruptibly

__all__ = ["holders", "solve", "solve_arrays", "solve_small", "solve_sparse"]

_TILE = 16
_IN_DOUBT = 4  # Added to the status of an item that must be solved again, exactly.
_EXACT_ROUNDS = 70  # At most: float64 spans 2,100 bits, and a round settles about 30.
_NO_SIZES = np.empty((0, 2), np.int64)
_NO_GATES = np.empty((0, 0))


def solve(task: Task) -> tuple[Tensor, Tensor, Tensor]:
    sizes, gate = (None if part is None else np.ascontiguousarray(part.numpy()) for part in (task.sizes, task.gate))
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

    def solve_all(stop: Array) -> None:
        arguments = group, stored, flipped, sign, *options, *results, stop
        run_parallel(_solve, -(-batch // group), 2 * cost.size, *arguments)

    worst = cost.size * (10 + min(rows, columns) / 4)  # Nanoseconds, as measured on cost[i, j] = i * j.
    run_interruptibly(solve_all, worst / max(1, min(batch, torch.get_num_threads())))
    if np.count_nonzero(results[2]) and results[2].max() >= _IN_DOUBT:
        run_interruptibly(partial(_settle_doubts, cost, sign, sizes, gate, *results), worst * _EXACT_ROUNDS)
    return results


def _settle_doubts(
    cost: Array, sign: float, sizes: Array | None, gate: Array | None, assignment: Array, total: Array, status: Array,
    stop: Array,
) -> None:  # fmt: skip
    for b in np.flatnonzero(status >= _IN_DOUBT):
        if stop[0]:
            return
        status[b] -= _IN_DOUBT
        rows, columns = cost.shape[1:] if sizes is None else sizes[b].clip(0, cost.shape[1:])
        gates = None if gate is None else gate[b % len(gate), :rows]
        is_feasible = bool(status[b] == OPTIMAL)
        assignment[b, :rows], total[b] = solve_exactly(cost[b, :rows, :columns], sign, gates, is_feasible, stop)


@kernel
def _solve(
    queue: Array, group: int, stored: Array, flipped: bool, sign: float, sizes: Array, gate: Array, assignment: Array,
    total: Array, status: Array, stop: Array,
) -> None:  # fmt: skip
    n, m = assignment.shape[1], stored.shape[1 if flipped else 2]
    for item in draw(queue):
        for b in range(item * group, min((item + 1) * group, len(stored))):
            if stop[0]:
                break
            rows, columns = (min(max(sizes[b, 0], 0), n), min(max(sizes[b, 1], 0), m)) if len(sizes) else (n, m)
            gates = gate[b % len(gate)] if len(gate) else total[:0]
            total[b], status[b] = _solve_one(stored[b], flipped, rows, columns, sign, gates, assignment[b], stop)
            if len(sizes) and (rows != sizes[b, 0] or columns != sizes[b, 1]):
                status[b] = INVALID + (status[b] & _IN_DOUBT)


@kernel
def solve_small(cost: Array, sign: float, gates: Array, assignment: Array) -> tuple[float, int]:
    """One matrix, with no way to stop. Unless the status is OPTIMAL, the answer must come from `solve_arrays`."""
    return _solve_one(cost, np.bool_(False), cost.shape[0], cost.shape[1], sign, gates, assignment, gates[:0])


@kernel
def _solve_one(
    stored: Array, flipped: bool, rows: int, columns: int, sign: float, gates: Array, assignment: Array, stop: Array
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
    workspace = allocate(n, m)
    gate = workspace[0][GATE, :n]
    price = workspace[0][PRICE]

    smallest, largest, valid = survey(cost, n, m, sign, price)
    if not valid:
        cost, given = np.empty((n, m), stored.dtype), cost
        _forbid_invalid(given, sign, cost)
        smallest, largest, _ = survey(cost, n, m, sign, price)
    smallest_cost = smallest
    for i in range(n):
        gate[i] = gates[i % len(gates)] * sign if len(gates) else np.inf
        if not gate[i] > -np.inf:
            gate[i] = np.inf
            valid = False
        if 0 < abs(gate[i]) < np.inf:
            smallest = min(smallest, abs(gate[i]))
            largest = max(largest, abs(gate[i]))

    searched = cost
    stand_in = largest
    others = largest
    if largest > smallest * min(WIDE, UNUSUAL * n * m):
        stand_in, others = find_stand_in(cost, n, m, gate, largest)
    if stand_in < largest:
        searched = np.empty((n, m), stored.dtype)
        substitute(cost, largest, stand_in, searched, gate, price)
    shrink = SHRINK if stand_in > HUGE else 1.0
    # A bid against a huge cost would make a price so large that the others round away.
    most = 4 * m * (min(smallest_cost, stand_in) * shrink)
    for i in range(n):
        gate[i] *= shrink

    status = OPTIMAL if valid else INVALID
    matrix = searched, n, m, sign * shrink, gate
    if not match(matrix, n == m and not len(gates) and shrink == 1, most, workspace, stop):
        # With a gate above every possible saving, the optimum is the cheapest of the largest matchings.
        status = max(status, INFEASIBLE)
        for i in range(n):
            gate[i] = min(gate[i], (2 * n + 1) * (stand_in * shrink) if stand_in else 1.0)
        match(matrix, np.bool_(False), most, workspace, stop)
    if largest > smallest * WIDE or stand_in * n > EXACT_SUMS:
        status += _IN_DOUBT * may_be_rounded(matrix, workspace, smallest, others, stand_in, largest)

    total = 0.0
    huge = 0.0  # The huge costs are counted apart, as they may cancel.
    for i in range(len(assignment)):
        k = assignment[i] = workspace[1][HOLDER if swapped else COLUMN, i] if i < rows else -1
        paid = 0.0
        if k >= 0:
            paid = np.float64(cost[k, i] if swapped else cost[i, k])
        elif i < rows and len(gates) and np.isfinite(gates[i % len(gates)]):
            paid = gates[i % len(gates)]
        if abs(paid) > others:
            huge += np.sign(paid)
        else:
            total += paid
    return total + huge * largest, status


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
