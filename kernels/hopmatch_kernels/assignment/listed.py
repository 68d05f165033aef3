"""Solves one matrix that lists its entries: in float64, and again exactly if huge costs may have rounded small ones."""

import math

import numpy as np

from hopmatch_kernels.assignment import (
    EXACT_SUMS,
    HUGE,
    INFEASIBLE,
    INVALID,
    LARGE,
    OPTIMAL,
    SHRINK,
    TINY,
    WIDE,
    SparseTask,
)
from hopmatch_kernels.assignment.exact import exact_sum, solve_entries
from hopmatch_kernels.assignment.graph import Graph, match
from hopmatch_kernels.assignment.magnitudes import has_gap
from hopmatch_kernels.numba_tools import Array, kernel
from hopmatch_kernels.numba_tools.interrupts import run_interruptibly

_NANOSECONDS = 10  # To relax an edge. At worst, each row's search relaxes them all.


def solve_sparse(task: SparseTask) -> tuple[Array, float, int]:
    results = []
    worst = _NANOSECONDS * len(task.costs) * (len(task.starts) - 1)
    run_interruptibly(lambda stop: results.append(_solve(task, stop)), worst)
    return results[0]


def _solve(task: SparseTask, stop: Array) -> tuple[Array, float, int]:
    n = len(task.starts) - 1
    given_gates = np.full(n, task.sign * np.inf) if task.gate is None else task.gate
    values = np.concatenate([task.costs, given_gates], dtype=np.float64)
    costs = values[: len(task.costs)]
    gate = values[len(task.costs) :]
    smallest, largest, is_valid, is_whole = _survey(values, task.sign)
    status = OPTIMAL if is_valid else INVALID
    shrink = SHRINK if largest > HUGE else 1.0
    if shrink < 1:
        values *= shrink

    # A bid against a huge cost would make a price so large that the others round away.
    most = min(4 * task.width * smallest, 2 * largest) * shrink
    takes_all_columns = n == task.width and task.gate is None
    graph = task.starts, task.columns, costs, gate
    is_feasible, column, price = match(graph, task.width, most, is_whole, takes_all_columns, stop)
    if not is_feasible:
        status = max(status, INFEASIBLE)
        if task.strict:
            return column, math.nan, status
        # With a gate above every possible saving, the optimum is the cheapest of the largest matchings.
        graph = *graph[:3], gate.clip(max=(2 * n + 1) * (largest * shrink) or 1.0)
        _, column, price = match(graph, task.width, most, is_whole, False, stop)

    chosen = _chosen(graph, column)
    paid = values[chosen]
    paid = paid[paid < np.inf]
    reach = float(max(abs(price).max(initial=0), abs(paid).max(initial=0))) / shrink
    top = min(reach, largest)
    if is_whole:
        is_in_doubt = reach > EXACT_SUMS
    else:
        is_wide = top >= LARGE and top > smallest * WIDE
        is_in_doubt = is_wide and (top > EXACT_SUMS or has_gap(values, top * shrink))
    if is_in_doubt or (shrink < 1 and smallest < TINY):
        return *_solve_exactly(task, is_feasible, stop), status
    return column, (float(paid.sum()) if top < LARGE else exact_sum(paid)) / shrink * task.sign, status


def _solve_exactly(task: SparseTask, is_feasible: bool, stop: Array) -> tuple[Array, float]:
    def search(whole: Array, gate: Array, most: float) -> tuple[Array, Array]:
        # An auction has no bound on its prices, which exactness needs.
        return match((task.starts, task.columns, whole, gate), task.width, most, True, False, stop)[1:]

    n = len(task.starts) - 1
    rows = np.arange(n, dtype=np.int32).repeat(np.diff(task.starts))
    shape = n, task.width
    return solve_entries(rows, task.columns, task.costs, shape, task.sign, task.gate, is_feasible, search, stop)


@kernel
def _survey(values: Array, sign: float) -> tuple[float, float, bool, bool]:
    """Apply `sign`, and forbid what is invalid.

    Returns the smallest magnitude above zero, the largest finite one, whether all were valid, and if all are whole.
    """
    smallest = np.inf
    largest = 0.0
    is_valid = True
    is_whole = True
    for at in range(len(values)):
        value = values[at] * sign
        is_valid &= value > -np.inf
        is_whole &= not value > np.floor(value)
        values[at] = value if value > -np.inf else np.inf
        if 0 < abs(value) < np.inf:
            smallest = min(smallest, abs(value))
            largest = max(largest, abs(value))
    return smallest, largest, is_valid, is_whole


@kernel
def _chosen(graph: Graph, column: Array) -> Array:
    """Each row's place among the costs, which the gates follow."""
    starts, columns, costs, _ = graph
    chosen = np.empty(len(column), np.int64)
    for i, k in enumerate(column):
        chosen[i] = len(costs) + i
        for edge in range(starts[i], starts[i + 1]):
            if columns[edge] == k:
                chosen[i] = edge
    return chosen
