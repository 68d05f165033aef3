"""Assignment in exact arithmetic, by cost scaling, for the matrices whose small costs float64 would round away.

Each round moves the next bits of every cost into a matrix of whole numbers, so small that float64 solves it exactly.
Subtracting the dual variables makes room for the next round: what is still large then cannot be in an optimum.
Magnitudes at which no cost has a bit are skipped, so a matrix takes two or three rounds for each kind of value in it.
"""

import math

import numpy as np

from hopmatch_kernels.assignment import HUGE, SHRINK
from hopmatch_kernels.assignment.search import COLUMN, GATE, HOLDER, PRICE, allocate, match
from hopmatch_kernels.numba_tools import Array, helper, kernel

_LEAST_EXPONENT = -1074  # Every float64 is a multiple of this power of two.


def solve_exactly(cost: Array, sign: float, gates: Array | None, is_feasible: bool, stop: Array) -> tuple[Array, float]:
    """Each row's column or -1, and the total. If it is not feasible, the cheapest of the largest matchings."""
    swapped = cost.shape[0] > cost.shape[1] and gates is None  # Then the columns seek rows.
    parts = _split(cost.T if swapped else cost, sign, gates)
    holder, column = _scale(parts.copy(), is_feasible, stop)
    chosen = parts[:, np.arange(len(column)), column]
    chosen = chosen[np.isfinite(chosen)]
    shrink = SHRINK if abs(chosen).max(initial=0) > HUGE else 1.0
    return holder if swapped else column, math.fsum(chosen * shrink) / shrink * sign


def _split(cost: Array, sign: float, gates: Array | None) -> Array:
    """(1 or 2, n, m + 1) float64 parts whose sum is exactly the cost to minimise. The last column has the gates."""
    n, m = cost.shape
    parts = np.zeros((1 if cost.dtype.kind == "f" else 2, n, m + 1))
    if len(parts) == 2:
        parts[1, :, :m] = low = cost & 0xFFFF
        cost = cost - low
    parts[0, :, :m] = cost
    parts[0, :, m] = sign * np.inf if gates is None else gates
    parts *= sign
    return parts


@kernel
def _scale(rest: Array, is_feasible: bool, stop: Array) -> tuple[Array, Array]:
    """Each column's row and each row's column. `rest` is used up: an entry is worth `whole * unit + rest.sum(0)`."""
    n, m = rest.shape[1], rest.shape[2] - 1
    workspace = allocate(n, m)
    gate, price = workspace[0][GATE], workspace[0][PRICE]
    holder, column = workspace[1][HOLDER], workspace[1][COLUMN]
    bits = 46 - 2 * math.frexp(n)[1]  # A path has 2 n steps of up to 16 n * 2**bits, and its length must be exact.
    barred = math.ldexp(8.0 * n, bits)  # No choice among the rests, of two parts each, can make up for this.
    whole = np.zeros((n, m + 1))
    largest = _start(whole, rest, is_feasible)
    price[:] = 0.0
    unit = np.inf
    while True:
        finer = math.ldexp(1.0, max(math.frexp(largest)[1] - bits, _LEAST_EXPONENT))
        _refine(whole, rest, price, finer, min(unit / finer, barred), barred)
        unit = finer
        for i in range(n):
            gate[i] = whole[i, m]
        match((whole, n, m, 1.0, gate), np.bool_(False), barred, workspace, stop)
        largest = _reduce(whole, rest, price, column)
        if largest == 0 or stop[0]:
            return holder[:m], column[:n]


@helper
def _start(whole: Array, rest: Array, is_feasible: bool) -> float:
    """Move what is forbidden or invalid into `whole`, and return the largest magnitude in `rest`."""
    largest = 0.0
    for i in range(len(whole)):
        for k in range(whole.shape[1]):
            if not np.isfinite(rest[0, i, k]):
                is_last_resort = k == whole.shape[1] - 1 and not is_feasible
                whole[i, k] = 1.0 if is_last_resort else np.inf
                rest[0, i, k] = 0.0
            for part in range(len(rest)):
                largest = max(largest, abs(rest[part, i, k]))
    return largest


@helper
def _refine(whole: Array, rest: Array, price: Array, unit: float, growth: float, barred: float) -> None:
    """Count `whole` in a `unit` that is `growth` times finer, and move the multiples of it there from `rest`."""
    m = whole.shape[1] - 1
    for i in range(len(whole)):
        for k in range(m + 1):
            if whole[i, k] < np.inf:
                idle = min(-price[k] * growth, barred) if k < m else 0.0  # The cost of leaving the column free.
                whole[i, k] = min(whole[i, k] * growth, barred) - idle
                for part in range(len(rest)):
                    digit = np.trunc(rest[part, i, k] / unit)
                    whole[i, k] += digit
                    rest[part, i, k] -= digit * unit


@helper
def _reduce(whole: Array, rest: Array, price: Array, column: Array) -> float:
    """Subtract the dual variables, forbid what no optimum uses, and return the largest magnitude left in `rest`."""
    n, m = len(whole), whole.shape[1] - 1
    largest = 0.0
    for i in range(n):
        dual = whole[i, column[i]] - price[column[i]] if column[i] >= 0 else whole[i, m]
        for k in range(m + 1):
            whole[i, k] -= dual + (price[k] if k < m else 0.0)
            if whole[i, k] > 4 * n:  # Each row's rest lies within two units of zero.
                whole[i, k] = np.inf
                continue
            for part in range(len(rest)):
                largest = max(largest, abs(rest[part, i, k]))
    return largest
