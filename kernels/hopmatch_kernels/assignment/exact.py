"""Assignment in exact arithmetic, by cost scaling, for the matrices whose small costs float64 would round away.

Each round moves the next bits of every cost into a matrix of whole numbers, so small that float64 solves it exactly.
Subtracting the dual variables makes room for the next round: what is still large then cannot be in an optimum.
Magnitudes at which no cost has a bit are skipped, so a matrix takes two or three rounds for each kind of value in it.
"""

import math
from collections.abc import Callable

import numpy as np

from hopmatch_kernels.assignment import HUGE, SHRINK
from hopmatch_kernels.assignment.search import COLUMN, GATE, PRICE, allocate, match
from hopmatch_kernels.numba_tools import Array, kernel

_LEAST_EXPONENT = -1074  # Every float64 is a multiple of this power of two.
# From the entries' costs, the gates and the most that a bid may lower a price: each row's column, and the prices.
Search = Callable[[Array, Array, float], tuple[Array, Array]]


def solve_exactly(cost: Array, sign: float, gates: Array | None, is_feasible: bool, stop: Array) -> tuple[Array, float]:
    """Each row's column or -1, and the total. If it is not feasible, the cheapest of the largest matchings."""
    swapped = cost.shape[0] > cost.shape[1] and gates is None  # Then the columns seek rows.
    cost = cost.T if swapped else cost
    n, m = cost.shape

    def search(whole: Array, gate: Array, most: float) -> tuple[Array, Array]:
        return _search_dense(whole.reshape(n, m), gate, most, stop)

    rows, columns = np.indices((n, m), np.int32).reshape(2, -1)
    column, total = solve_entries(rows, columns, cost.ravel(), (n, m), sign, gates, is_feasible, search, stop)
    return holders(column, m) if swapped else column, total


def solve_entries(
    rows: Array, columns: Array, costs: Array, shape: tuple[int, int], sign: float, gates: Array | None,
    is_feasible: bool, search: Search, stop: Array,
) -> tuple[Array, float]:  # fmt: skip
    """The same for a list of entries. An entry is worth `whole * unit + rest.sum(0)` throughout."""
    n, m = shape
    rows = np.append(rows, np.arange(n, dtype=rows.dtype))  # The gates follow, as column -1.
    columns = np.append(columns, np.full(n, -1, columns.dtype))
    parts = _split(costs, sign, gates, n)
    is_allowed = np.isfinite(parts[0])
    rest = np.where(is_allowed, parts, 0.0)
    whole = np.where(is_allowed, 0.0, np.inf)
    if not is_feasible:
        whole[len(costs) :].clip(max=1.0, out=whole[len(costs) :])  # A closed gate is the last resort.

    bits = 46 - 2 * math.frexp(n)[1]  # A path has 2 n steps of up to 16 n * 2**bits, and its length must be exact.
    barred = math.ldexp(8.0 * n, bits)  # No choice among the rests, of two parts each, can make up for this.
    largest = float(abs(rest).max(initial=0))
    unit = math.inf
    price = np.zeros(m + 1)
    while True:
        finer = math.ldexp(1.0, max(math.frexp(largest)[1] - bits, _LEAST_EXPONENT))
        _refine(whole, rest, columns, price, finer, min(unit / finer, barred), barred)
        unit = finer
        column, price[:m] = search(whole[: len(costs)], whole[len(costs) :], barred)
        largest = _reduce(whole, rest, rows, columns, price, column)
        if largest == 0 or stop[0]:
            return column, exact_sum(parts[:, (columns == column[rows]) & is_allowed]) * sign


def exact_sum(values: Array) -> float:
    """Rounded once, even if huge values cancel."""
    shrink = SHRINK if abs(values).max(initial=0) > HUGE else 1.0
    return math.fsum((values.ravel() * shrink).tolist()) / shrink


def holders(column: Array, m: int) -> Array:
    """Each column's row or -1, from each row's column or -1."""
    holder = np.full(m + 1, -1, np.int64)
    holder[column] = np.arange(len(column))
    return holder[:m]


def _split(costs: Array, sign: float, gates: Array | None, n: int) -> Array:
    """(1 or 2, entries + n) float64 parts whose sum is exactly the cost to minimise. The gates come last."""
    count = len(costs)
    parts = np.zeros((1 if costs.dtype.kind == "f" else 2, count + n))
    if len(parts) == 2:
        parts[1, :count] = low = costs & 0xFFFF
        costs = costs - low
    parts[0, :count] = costs
    parts[0, count:] = sign * np.inf if gates is None else gates
    parts *= sign
    return parts


@kernel
def _search_dense(whole: Array, gates: Array, most: float, stop: Array) -> tuple[Array, Array]:
    n, m = whole.shape
    workspace = allocate(n, m)
    gate = workspace[0][GATE]
    for i in range(n):
        gate[i] = gates[i]
    match((whole, n, m, 1.0, gate[:n]), np.bool_(False), most, workspace, stop)
    return workspace[1][COLUMN, :n], workspace[0][PRICE, :m]


@kernel
def _refine(whole: Array, rest: Array, columns: Array, price: Array, unit: float, growth: float, barred: float) -> None:
    """Count `whole` in a `unit` that is `growth` times finer, and move the multiples of it there from `rest`."""
    for entry, k in enumerate(columns):
        if whole[entry] < np.inf:
            idle = min(-price[k] * growth, barred)  # The cost of leaving the column free.
            whole[entry] = min(whole[entry] * growth, barred) - idle
            for part in range(len(rest)):
                digit = np.trunc(rest[part, entry] / unit)
                whole[entry] += digit
                rest[part, entry] -= digit * unit


@kernel
def _reduce(whole: Array, rest: Array, rows: Array, columns: Array, price: Array, column: Array) -> float:
    """Subtract the dual variables, forbid what no optimum uses, and return the largest magnitude left in `rest`."""
    dual = np.zeros(len(column))
    largest = 0.0
    for entry, k in enumerate(columns):
        if k == column[rows[entry]]:
            dual[rows[entry]] = whole[entry] - price[k]
    for entry, k in enumerate(columns):
        whole[entry] -= dual[rows[entry]] + price[k]
        if whole[entry] > 4 * len(column):  # Each row's rest lies within two units of zero.
            whole[entry] = np.inf
            continue
        for part in range(len(rest)):
            largest = max(largest, abs(rest[part, entry]))
    return largest
